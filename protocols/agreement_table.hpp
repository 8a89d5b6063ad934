#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "protocols/agreement.hpp"
#include "protocols/peer.hpp"

namespace troupe::protocols {

/// One node's instances of agreement: each group's shrink, and its calls of `agree`. It keeps the
/// last decision of each kind, for the ranks that ask after this node's caller has gone on.
class agreement_table {
public:
  /// How many agreements a peer may have begun before this node does.
  static constexpr std::size_t max_early = 4096;

  struct action {
    enum class kind : std::uint8_t {
      send,       ///< Send `content` to the peer.
      suspect,    ///< Cut the peer off, since the group has gone on with only one of the two.
      break_link, ///< The peer has gone past `max_early`.
      deliver,    ///< `content` has an instance's decision, for its callers. This may repeat.
      settle,     ///< Every survivor has called the shrink that `content` names.
    };

    kind what;
    peer with = {};
    agreement_message content = {};
  };

  explicit agreement_table(peer self) noexcept : self_{self} {}

  /// Enters the group's next `agree`, which starts once the one before has its decision.
  agreement_key agree(std::uint64_t group, const membership& members, std::uint64_t flags);

  /// Enters the group's only shrink, which waits for `retire`. A later call joins the first.
  agreement_key shrink(std::uint64_t group, const membership& members);

  /// The group's collectives have ended, so its shrink can report which of them have failed.
  void retire(std::uint64_t group, gaps failed);

  void receive(peer from, agreement_message received);

  void lose(peer id);
  /// Goes on without a peer that is closing its node.
  void lose_closing(peer id);
  void forget(peer id) noexcept { lost_.erase(id); }

  /// The close may take long, so peers are told to do without this node in every instance that it
  /// has not started. The others go on.
  void close();

  /// The ranks whose messages an instance needs. Nothing until it has started.
  std::optional<std::set<int>> awaited(agreement_key which) const;

  std::vector<action> take_actions() noexcept { return std::exchange(actions_, {}); }

private:
  using message = agreement::message;

  struct instance {
    membership members;
    message own; ///< This node's report, until the instance starts.
    std::optional<agreement> running = {};
    bool precedes_shrink = false; ///< Of an `agree`: a shrink may be waiting for its callers.
  };

  message report_for(const membership& members, std::uint64_t flags) const;
  std::uint64_t latest_of(std::uint64_t group) const;
  agreement_key enter_agree(std::uint64_t group, instance made);
  void stand_in(std::uint64_t group);
  void start(agreement_key which, instance& held);
  void receive_body(peer from, agreement_key which, message body, bool precedes_shrink);
  static void pass(instance& held, peer from, message body);
  void leave_out(peer id, bool is_closing);
  void advance(agreement_key which, instance& held);

  peer self_;
  std::map<agreement_key, instance> instances_;
  /// By sender, the messages for instances that have not started here.
  std::map<peer, std::multimap<agreement_key, message>> early_;
  std::set<agreement_key> owed_; ///< The early instances that precede their callers' shrink.
  std::set<peer> lost_;
  std::set<peer> closing_;
  bool is_closed_ = false;
  std::vector<action> actions_;
};

} // namespace troupe::protocols
