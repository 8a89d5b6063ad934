#pragma once

#include <poll.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "drivers/control/card.hpp"
#include "drivers/control/job.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers {

/// One control socket between two nodes. Each end proves that it holds the job's key, and then
/// other frames may pass.
///
///   caller    hello ->                proof ->
///   callee             <- challenge
class connection {
public:
  using clock = std::chrono::steady_clock;

  /// Calls `peer` on a socket that has been dialled.
  connection(const ticket& pass, descriptor socket, protocols::peer_id peer) noexcept;

  /// Whose calls are answered: those of the job's ranks, or of all who hold the key.
  enum class callers : std::uint8_t { ranks, any };

  /// Answers a call.
  connection(const ticket& pass, descriptor socket, callers welcome = callers::ranks) noexcept;

  const channel& line() const noexcept { return line_; }

  /// What `serve` waits for.
  pollfd awaited() const noexcept;

  clock::time_point began() const noexcept { return began_; }

  /// Who is at the other end, or claims to be.
  std::optional<protocols::peer_id> peer() const noexcept {
    return has_peer_ ? std::optional{peer_} : std::nullopt;
  }

  /// The identity by which a caller knows this end.
  protocols::peer_id called_as() const noexcept { return transcript_.opening.callee; }

  bool is_outgoing() const noexcept { return transcript_.opening.caller == pass_.self(); }
  bool has_had_card() const noexcept { return has_had_card_; }
  bool dialling() const noexcept { return stage_ == stage::dialling; }
  bool trusted() const noexcept { return stage_ == stage::trusted; }

  /// Whether the end of this socket says anything about the peer. A stranger's does not.
  bool speaks_for_peer() const noexcept { return trusted() || stage_ == stage::needs_challenge; }

  /// Handles what is waiting.
  void serve();

  /// The oldest of the peer's cards, one for each lane, that has come whole.
  std::optional<card> take_card() noexcept;

  /// The other frames that have come from a trusted peer.
  std::vector<frame> take_frames() noexcept { return std::exchange(frames_, {}); }

  /// Why the connection has ended, if it has.
  const std::optional<protocols::loss>& ended() const noexcept { return ended_; }

  /// Whether it has ended by the death of a trusted peer, or by the silence of its host.
  bool was_cut() const noexcept { return was_cut_; }
  bool fell_silent() const noexcept { return fell_silent_; }

  /// Whether a frame has come since the last call.
  bool take_sign_of_life() noexcept { return std::exchange(has_heard_, false); }

  /// Whether the other end said why it ended the connection.
  bool explained() const noexcept { return explained_; }

  /// Why one end has refused the other, unless that was plainly no node at all; otherwise empty.
  const std::string& mismatch() const noexcept { return mismatch_; }

  /// Sends a card on a trusted connection.
  void send(const card& mine);

  /// Tells the other end `why` it is being dropped.
  void refuse(const std::string& why) const noexcept;

  /// Refuses, and ends the connection.
  void end(const std::string& why);

private:
  enum class stage { dialling, needs_hello, needs_challenge, needs_proof, trusted };

  using nonce = std::array<unsigned char, 32>;
  using signature = std::array<unsigned char, 32>;

  struct hello {
    std::uint64_t version;
    protocols::peer_id caller;
    protocols::peer_id callee;
    nonce fresh;
  };

  struct challenge {
    nonce fresh;
    signature proof;
  };

  /// What both ends sign. The kind of frame keeps one's signature from serving as the other's.
  struct transcript {
    hello opening;
    nonce answer;
    std::uint64_t signed_in;
  };

  void say_hello() noexcept;
  void finish_dialling();
  void handle(frame& received);
  void on_hello(const frame& received);
  void on_challenge(const frame& received);
  signature sign(frame_kind kind) noexcept;
  void verify(frame_kind kind, const signature& theirs);

  ticket pass_;
  callers welcome_ = callers::ranks;
  channel line_;
  stage stage_;
  clock::time_point began_ = clock::now();
  // Not an optional: g++ compares the value of an empty one, which valgrind reports.
  protocols::peer_id peer_{};
  bool has_peer_ = false;
  transcript transcript_{};
  card theirs_;
  std::vector<card> cards_;
  std::vector<frame> frames_;
  bool explained_ = false;
  bool has_had_card_ = false;
  bool was_cut_ = false;
  bool fell_silent_ = false;
  bool has_heard_ = false;
  std::string mismatch_;
  std::optional<protocols::loss> ended_;
};

} // namespace troupe::drivers
