#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "drivers/nic/packet_pool.hpp"
#include "drivers/nic/post_queue.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers {

/// The tracks of one NIC's links: it lends packets, numbers them, and puts arrivals in order.
class packet_flow {
public:
  /// Starts every packet.
  struct header {
    std::uint64_t cookie;   ///< The receiver's secret for this link, since anyone can reach a port.
    std::uint32_t track;    ///< The receiver's index of it, perhaps with `probe_mark`.
    std::uint32_t sequence; ///< Counts the track's packets.
  };

  static constexpr std::uint32_t probe_mark = 1U << 31;

  /// A small track counts as busy for `busy_time` after a send, or until the next poll. A packet
  /// that is missing for `loss_timeout` is lost. A link has at most `depth` packets in flight, of
  /// at most `largest` bytes.
  packet_flow(packet_pool& pool, post_queue& queue, std::vector<driver_event>& events,
              std::chrono::nanoseconds busy_time, std::chrono::nanoseconds loss_timeout,
              std::size_t depth, std::size_t largest);

  /// Returns the header with which the peer starts.
  header offer(link_id link);

  void connect(link_id link, const header& theirs);

  /// One end sends its probe, and the other answers, since some providers lose packets if both
  /// ends dial at once.
  void probe(link_id link);

  /// The link's packets that are in flight no longer name it, so that it can be offered again.
  void disconnect(link_id link) noexcept;

  /// Posts `count` more receives. Throws `std::system_error`.
  void add_receives(std::size_t count);

  send_window lend(track_id track) noexcept;
  void send(track_id track, std::size_t bytes) noexcept;

  /// Takes a packet that has been sent or received, or has failed.
  void complete(const completion& done);

  /// Posts again the packets of past events, once there are enough to share the cost.
  void recycle();

  /// Ends each track's busy time, and tells those that wait for a packet.
  void end_poll();

  /// Whether a poll has something to do, even if the NIC has not.
  bool has_work() const noexcept;

  /// Whether a packet is missing on any link, while later ones have come.
  bool has_gaps() const noexcept { return !gaps_.empty(); }

  /// A link whose missing packet has taken longer than `loss_timeout`.
  std::optional<link_id> overdue() const noexcept;

private:
  using clock = std::chrono::steady_clock;

  struct track_state {
    header next_out{};
    std::uint32_t next_in = 0;
    work* lent = nullptr;
    std::map<std::uint32_t, std::vector<std::byte>> early;
  };

  struct link_state {
    std::uint64_t cookie;
    bool connected = false;
    bool probes_first = false;
    bool is_probing = false;
    bool has_heard_probe = false;
    std::size_t in_flight = 0;
    std::uint64_t sent_in_poll = 0;
    clock::time_point sent_at = {};
    std::array<track_state, 2> tracks = {};
  };

  link_state* find(link_id link) const noexcept;
  bool can_lend(const link_state& link) const noexcept;
  std::size_t probe_bytes() const noexcept;
  void send_probes();
  void hear_probe(link_id link, std::span<const std::byte> body);
  void report_probe(link_id link);
  bool needs_refill() const noexcept;
  void receive(std::span<const std::byte> packet);

  packet_pool& pool_;
  post_queue& queue_;
  std::vector<driver_event>& events_;
  std::chrono::nanoseconds busy_time_;
  std::chrono::nanoseconds loss_timeout_;
  std::size_t most_in_flight_;
  std::size_t largest_;
  std::vector<std::unique_ptr<link_state>> links_;
  std::uint64_t polls_ = 1;
  std::vector<track_id> starved_;
  std::vector<link_id> to_probe_;
  std::optional<track_id> last_sender_;           ///< Since the last poll.
  std::vector<work*> received_;                   ///< Lent to events, or spent.
  std::vector<std::vector<std::byte>> reordered_; ///< Also lent to events.
  std::map<std::pair<link_id, track_kind>, clock::time_point> gaps_;
};

} // namespace troupe::drivers
