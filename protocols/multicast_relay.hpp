#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "protocols/peer.hpp"
#include "protocols/wire.hpp"

namespace troupe::protocols {

/// One node's part in others' multicasts. It receives each one's segments from its parent, passes
/// them on to its children, and keeps the payload until a receive has claimed it. A segment that
/// cannot come is passed on as a failure, so that nobody below waits for it.
class multicast_relay {
public:
  struct failure {
    errc code;
    peer culprit;
  };

  struct action {
    enum class kind : std::uint8_t {
      prepare,        ///< Find memory for the payload, and then call `begin`.
      receive,        ///< This action and the next three concern one segment.
      send,           ///< If `why` is set, send that failure in place of the segment.
      cancel_receive, ///< `land` must still be called.
      cancel_send,    ///< `sent` must still be called.
      deliver,        ///< Finish the receive that has claimed it, perhaps with a failure.
      forget,
      query, ///< Ask a neighbour that is awaited whether it has a part in the multicast.
      deny,  ///< Answer a query: this node has no part in the multicast.
      watch, ///< Report by `lose` when the link to that peer has ended.
      closed,
    };

    kind what;
    std::uint64_t id = 0;
    peer with = {};
    std::uint32_t segment = 0;
    std::optional<failure> why = {};
  };

  /// An unclaimed payload is not fetched while that would take the total held above `memory`.
  explicit multicast_relay(std::uint64_t memory) noexcept : memory_{memory} {}

  std::size_t size() const noexcept { return transits_.size(); }
  const relay_order& order_of(std::uint64_t id) const { return transits_.at(id).order; }
  peer root_of(std::uint64_t id) const { return transits_.at(id).root; }

  void order(peer root, const relay_order& given);

  /// A receive has matched the multicast. Returns false if that is unknown, or already claimed.
  bool claim(std::uint64_t id);

  void begin(std::uint64_t id, std::optional<failure> why);

  /// Without a culprit, a failure is the parent's.
  void land(std::uint64_t id, std::uint32_t segment, std::optional<errc> why = {},
            std::optional<peer> culprit = {});
  void sent(std::uint64_t id, std::uint32_t segment, peer child);

  void lose(peer id, bool has_left);
  void forget(peer id) noexcept { lost_.erase(id); }

  /// Call at intervals, for as long as it returns true.
  bool tick();
  void hear_query(peer from, std::uint64_t id, peer root);
  void hear_denial(peer from, std::uint64_t id);

  /// Starts to close. Relaying goes on until the children have all that they were promised.
  void close();

  std::vector<action> take_actions() noexcept { return std::exchange(actions_, {}); }

private:
  static constexpr std::uint32_t ticks_per_query = 20;

  /// A multicast on its way through this node.
  struct transit {
    relay_order order;
    peer root;
    bool has_started = false;
    bool is_preparing = false;
    bool is_claimed = false;
    bool is_delivered = false;
    bool is_denied = false;               ///< The parent has said that it has no part in it.
    std::uint32_t age = 0;                ///< In ticks.
    std::set<std::uint32_t> landing = {}; ///< The segments that are being received.
    std::set<std::pair<peer, std::uint32_t>> leaving = {}; ///< The sends, by child and segment.
    std::optional<failure> why = {};

    peer parent() const noexcept { return peer{order.peers[0]}; }
    bool is_moving() const noexcept { return is_preparing || !landing.empty() || !leaving.empty(); }
    /// What it counts against `memory_`. The minimum stands for this record.
    std::uint64_t weight() const noexcept {
      return order.children == 0 ? 0 : std::max<std::uint64_t>(order.bytes, 4096);
    }
  };

  bool is_moving() const noexcept;
  void start_waiting();
  void start(transit& through);
  void cancel_receives(const transit& through);
  void settle(transit& through);
  void report_if_closed();

  std::uint64_t memory_;
  std::uint64_t held_ = 0;
  std::map<std::uint64_t, transit> transits_; ///< By id.
  std::list<std::uint64_t> waiting_;          ///< The multicasts that wait for memory.
  std::set<peer> lost_;
  enum class state : std::uint8_t { open, closing, closed } state_ = state::open;
  std::vector<action> actions_;
};

/// The cause of a receive's failure, when the relay at `rank` has reported `code`.
std::string failure_at_relay(errc code, int rank);

} // namespace troupe::protocols
