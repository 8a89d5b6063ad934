#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>

#include "tests/simulation/timeline.hpp"

struct tcp_info;

namespace troupe::simulation {

class network;

struct socket_address {
  std::size_t host = 0;
  std::uint16_t port = 0;
};

/// As much of Linux's TCP as the control plane can tell: handshakes, acknowledgements, retries that
/// back off, keep-alive probes, closes and resets. Its buffers never fill.
class tcp_socket {
public:
  tcp_socket(network& wires, socket_address at, std::function<void()> wake)
      : wires_{wires}, near_{at}, wake_{std::move(wake)} {}

  socket_address near() const noexcept { return near_; }
  socket_address far() const noexcept { return far_; }
  bool is_listening() const noexcept { return stage_ == stage::listening; }
  bool is_connected() const noexcept { return stage_ == stage::connected; }

  /// Since when nothing more can come.
  std::optional<moment> ended_at() const noexcept { return ended_at_; }

  // These stand for the system calls. A negative result is an error's number.

  int bind(std::uint16_t port);
  void listen();
  tcp_socket* accept();
  void connect(socket_address to);
  long send(std::span<const char> bytes);
  long receive(std::span<char> into, bool peeks);
  void shut_down(bool reading, bool writing);
  void close();

  /// As poll(2) reports them.
  short events() const noexcept;
  std::size_t unread() const noexcept { return unread_.size(); }
  int take_error() noexcept;
  void describe(tcp_info& facts) const;
  void keep_alive(duration pause);
  void cap_back_off(duration most) noexcept { longest_pause_ = most; }

  /// Ends the connection, and tells nobody.
  void fail(int error);

  /// Ends it, and sends a reset.
  void abort();

private:
  enum class stage : std::uint8_t { fresh, listening, dialling, answering, connected, closed };

  /// Each has all the bytes that have not been acknowledged, so there are no gaps to fill.
  struct segment {
    std::uint64_t offset;
    std::string bytes;
    bool is_last;
    std::uint64_t acknowledges;
    bool acknowledges_last;
    bool wants_answer;
  };

  bool has_unacknowledged() const noexcept { return !unacknowledged_.empty() || owes_last_; }
  void dial();
  void hear_call();
  void transmit(bool with_bytes, bool wants_answer);
  void push(bool was_idle);
  void retry_later();
  void probe_when_idle();
  void send_reset();
  void hear(const segment& heard);
  void hear_acknowledgement(const segment& heard);

  network& wires_;
  socket_address near_;
  socket_address far_;
  std::function<void()> wake_;
  stage stage_ = stage::fresh;
  tcp_socket* other_ = nullptr;
  tcp_socket* listener_ = nullptr; ///< Null at the end that has dialled.
  std::deque<tcp_socket*> backlog_;
  int error_ = 0;

  std::string unacknowledged_;
  std::uint64_t acknowledged_ = 0;
  bool writes_ = true;
  bool owes_last_ = false; ///< Its FIN has yet to be acknowledged.
  unsigned retries_ = 0;
  std::uint64_t timer_ = 0; ///< Only the last retry that was planned counts.
  duration longest_pause_ = 120s;

  std::string unread_;
  std::uint64_t received_ = 0;
  std::uint32_t segments_ = 0;
  bool reads_ = true;
  std::optional<moment> ended_at_;
  moment heard_at_;
  duration keep_alive_{};
  bool is_probing_ = false;
};

} // namespace troupe::simulation
