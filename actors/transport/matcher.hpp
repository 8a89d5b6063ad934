#pragma once

#include <memory>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "actors/transport/lane_actor.hpp"
#include "protocols/context_filter.hpp"
#include "protocols/credit.hpp"
#include "protocols/posted_table.hpp"
#include "protocols/unexpected_table.hpp"

namespace troupe::actors {

/// Pairs arrivals with receives. Owns unmatched messages and unmatched receives.
class matcher : public lane_actor<post_receive, arrival, cancel, discard, withdrawal, link_up,
                                  peer_down, offer_link, forget_link, add_queues, close_matcher,
                                  group_revoked, loss_seen, peer_finished, report_waits> {
public:
  matcher(caf::actor_config& config, const environment& known, node_actor* node)
      : lane_actor{config, known}, node_{node}, common_{known.settings.matching_engine_type ==
                                                        "queue"} {}

  bool on(const receive_now& receive) noexcept;
  bool on(const arrivals& messages) noexcept;
  bool on(const await_match& request) noexcept;
  void on(post_receive receive);
  void on(arrival message);
  void on(cancel request);
  [[gnu::noinline]] void on(discard request);
  [[gnu::noinline]] void on(withdrawal request);
  void on(link_up link);
  void on(peer_down link);
  void on(offer_link link);
  void on(forget_link link);
  void on(add_queues request);
  void on(close_matcher request);
  [[gnu::noinline]] void on(const group_revoked& group);
  [[gnu::noinline]] void on(loss_seen loss);
  [[gnu::noinline]] void on(peer_finished peer);
  void on(const report_waits& request);

private:
  struct source {
    const route* to = nullptr;
    protocols::credit_refund refund;
    std::uint64_t stored_notices = 0;
    absl::flat_hash_map<std::uint64_t, protocols::unexpected*> stored_rts; ///< By id.
    shared_loss lost;
  };

  source& source_of(link_id link) noexcept { return *sources_[protocols::index_of(link)]; }

  struct queues {
    explicit queues(bool linear) noexcept : receives{linear}, unexpected{linear}, probes{linear} {}

    protocols::posted_table& table_for(const operation& op) noexcept {
      return op.kind == operation::type::probe ? probes : receives;
    }

    protocols::posted_table receives;
    protocols::unexpected_table unexpected;
    protocols::posted_table probes;
  };

  queues& queues_of(std::uint64_t context) noexcept {
    return separate_.empty() ? common_ : find_queues(context);
  }

  [[gnu::noinline]] queues& find_queues(std::uint64_t context) noexcept;
  std::vector<queues*> all_queues();

  bool match(operation& op, const protocols::match_key& key, protocols::item_kind kind,
             std::span<const std::byte> body);
  [[gnu::noinline]] bool match_rare(operation& op, protocols::item_kind kind,
                                    std::span<const std::byte> body);
  [[gnu::noinline]] void expect(const operation& op);
  static bool make_room(operation& op);
  void refund(source& from, std::uint64_t bytes) {
    refund_cost(from, protocols::credit_cost(bytes));
  }
  void refund_cost(source& from, std::uint64_t cost);
  [[gnu::noinline]] bool take_stored(operation& op);
  [[gnu::noinline]] void store(const protocols::match_key& key, protocols::item_kind kind,
                               std::span<const std::byte> body);
  bool offer_stored(operation& op, protocols::unexpected& message);
  [[gnu::noinline]] protocols::unexpected& relocate(protocols::unexpected& message, queues& from,
                                                    std::uint64_t context);
  void forget(protocols::unexpected& message);
  void decline(const source& from, std::uint64_t id, errc why);
  void drop(protocols::unexpected& message, errc why);
  static std::uint64_t size_of(const protocols::unexpected& message);
  [[gnu::noinline]] std::optional<fault> why_unmatchable(const operation& op);
  void report_unreceived(stall_report& report,
                         const std::map<std::uint64_t, const detail::group_state*>& groups);
  void fail_unmatchable();

  node_actor* node_;
  queues common_;
  absl::flat_hash_map<std::uint64_t, std::unique_ptr<queues>> separate_; ///< By context.
  std::vector<std::shared_ptr<source>> sources_; ///< By link. Forgotten links share `forgotten_`.
  std::shared_ptr<source> forgotten_ = std::make_shared<source>();
  std::vector<link_id> vanished_; ///< Links whose peers have gone without closing.
  /// For each lost peer, the groups on which the application has been told. It is told only once.
  absl::flat_hash_map<protocols::peer_id, absl::flat_hash_set<std::uint64_t>> seen_losses_;
  absl::flat_hash_map<std::uint64_t, group_revoked> revoked_; ///< By context.
  bool may_refuse_ = false; ///< A link has ended, a group is revoked, or the node is closing.
  protocols::context_filter special_; ///< Contexts with separate queues; all if `may_refuse_`.
  bool closed_ = false;
};

} // namespace troupe::actors
