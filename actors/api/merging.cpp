// Makes one group of two whose ranks may be of different jobs.
//
// Each root gathers its ranks' records, swaps them for the other side's, and broadcasts all. Then
// every rank links to each rank of another job, since no launcher would tell it of that one's end.
// Ranks may die at any step. So each takes part in all of its own side's collectives, whatever has
// failed, and a root that gives up tells the whole other side.

#include "actors/api/merging.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/api/derived_groups.hpp"
#include "actors/api/waiting.hpp"
#include "drivers/control/control_plane.hpp"
#include "protocols/codec.hpp"

namespace troupe::actors {
namespace {

using drivers::rank_record;

struct merge_side {
  std::vector<rank_record> ranks = {};
  int root = 0;
  peer fresh = drivers::fresh_identity(); ///< Makes the new group's name unlike any other.

  friend auto fields(merge_side& it) { return std::tie(it.ranks, it.root, it.fresh); }

  friend bool is_possible(const merge_side& it) noexcept {
    return it.root >= 0 && it.root < std::ssize(it.ranks);
  }
};

/// What a root tells its own side.
struct merge_terms {
  std::vector<merge_side> sides = {}; ///< Its own and the other; empty after a failure.
  errc code = errc::cannot_join;
  std::string why = {};

  friend auto fields(merge_terms& it) { return std::tie(it.sides, it.code, it.why); }
};

enum merge_tag : std::uint8_t { greeting, giving_up };

class merger {
public:
  merger(const group& own, int root, const root_exchange& swap)
      : own_{own}, node_{*detail::access::state_of(own)->owner}, root_{root}, swap_{swap} {}

  group run(bool is_first) {
    std::vector<merge_side> sides = exchange_records(false);
    if (!sides.empty() && !can_reach_each_other(sides))
      sides = exchange_records(true);
    if (!can_reach_each_other(sides)) {
      rethrow_failure();
      throw error{errc::cannot_join, "a rank cannot listen for the other side's calls"};
    }
    const merge_side& other = sides.back();
    const int other_first = is_first ? own_.size() : 0;
    group all = make_group(is_first ? sides.front() : other, is_first ? other : sides.front());
    const group setup = all.scope("merging");
    std::vector<request> steps;
    if (failure_ == nullptr)
      attempt([&] { link_to_other_jobs(setup, other_first + other.root, steps); });
    if (failure_ == nullptr)
      return all;
    for (int rank = 0; own_.rank() == root_ && rank < std::ssize(other.ranks); ++rank)
      attempt([&] { setup.send(other_first + rank, giving_up, std::span<std::byte>{}).wait(); });
    setup.revoke();
    all.revoke();
    attempt([&] { wait_all(steps); });
    std::rethrow_exception(failure_);
  }

private:
  /// Keeps the first failure, and goes on.
  template <class Step>
  void attempt(Step step) {
    try {
      step();
    } catch (const error&) {
      failure_ = failure_ != nullptr ? failure_ : std::current_exception();
    } catch (const std::exception& thrown) {
      if (failure_ == nullptr)
        failure_ = std::make_exception_ptr(error{errc::cannot_join, thrown.what()});
    }
  }

  void rethrow_failure() const {
    if (failure_ != nullptr)
      std::rethrow_exception(failure_);
  }

  static bool can_reach_each_other(const std::vector<merge_side>& sides) {
    bool share_host = true;
    bool are_on_network = true;
    for (const merge_side& side : sides) {
      for (const rank_record& each : side.ranks) {
        share_host =
            share_host && each.at.host == sides.front().ranks.front().at.host && each.id != peer{};
        are_on_network = are_on_network && !each.at.endpoints().empty();
      }
    }
    return sides.size() == 2 && (share_host || are_on_network);
  }

  /// Both sides, as far as this rank has heard of them, even if something has failed.
  std::vector<merge_side> exchange_records(bool is_on_network) {
    rank_record mine{};
    attempt([&] {
      if (is_on_network)
        node_.reach_other_hosts(true);
      mine = node_.control().open_to_other_jobs(is_on_network, node_.settings());
    });
    const bool is_root = own_.rank() == root_;
    merge_side side{std::vector<rank_record>(is_root ? static_cast<std::size_t>(own_.size()) : 0),
                    root_};
    attempt([&] { own_.gather(root_, value(mine), side.ranks).wait(); });
    merge_terms terms = is_root ? ask_other_root(side) : merge_terms{};
    std::vector<std::byte> bytes = protocols::encode(terms);
    std::uint64_t length = bytes.size();
    attempt([&] { own_.broadcast(root_, value(length)).wait(); });
    attempt([&] {
      bytes.resize(length);
      own_.broadcast(root_, bytes).wait();
      terms = protocols::decode<merge_terms>(bytes);
      if (terms.sides.empty())
        throw error{terms.code, terms.why};
    });
    return std::move(terms.sides);
  }

  merge_terms ask_other_root(const merge_side& side) {
    merge_terms terms;
    attempt([&] {
      const std::vector<std::byte> theirs =
          swap_(failure_ == nullptr ? protocols::encode(side) : std::vector<std::byte>{});
      rethrow_failure();
      if (theirs.empty())
        throw error{errc::cannot_join, "the other side has failed"};
      terms.sides = {side, protocols::decode<merge_side>(theirs)};
    });
    try {
      rethrow_failure();
    } catch (const error& thrown) {
      terms = {{}, static_cast<errc>(thrown.code().value()), thrown.what()};
    }
    return terms;
  }

  group make_group(const merge_side& first, const merge_side& second) {
    std::vector<peer> peers;
    for (const merge_side* const side : {&first, &second}) {
      for (const rank_record& each : side->ranks) {
        node_.control().meet_rank(each);
        peers.push_back(each.id);
      }
    }
    const std::string name = fmt::format("a merged group of {}", peers.size());
    return group_of_peers(node_, std::move(peers), to_string(first.fresh) + to_string(second.fresh))
        .one_off()
        .named(name);
  }

  void link_to_other_jobs(const group& setup, int other_root, std::vector<request>& steps) {
    request entered = setup.barrier();
    request given_up = setup.recv(other_root, giving_up, std::span<std::byte>{});
    request damage = own_.damage(1);
    for (int rank = 0; rank < setup.size(); ++rank) {
      if (node_.known().universe.contains(setup.peer_of(rank)))
        continue;
      steps.push_back(setup.recv(rank, greeting, std::span<std::byte>{}));
      steps.push_back(setup.send(rank, greeting, std::span<std::byte>{}));
    }
    request& barrier = steps.emplace_back(std::move(entered));
    std::optional<error> failed;
    for (auto next = steps.begin(); next != steps.end() && !failed;) {
      if (next->has_finished()) {
        failed = next->failure();
        ++next;
        continue;
      }
      failed = barrier.failure();
      if (given_up.has_succeeded() || damage.has_finished())
        failed.emplace(errc::cannot_join, "the other side has given up");
      if (!failed)
        wait_any(std::span<request* const>{
            std::array<request*, 4>{&*next, &barrier, &given_up, &damage}});
    }
    // The other root may have finished, and closed its node.
    std::ignore = given_up.failure();
    if (!failed)
      return;
    // The ranks that `failed` names are those of a group that the caller never gets.
    throw error_for(own_.damage().take())
        .value_or(error{errc::cannot_join,
                        fmt::format("the two sides cannot be merged: {}", failed->what())});
  }

  const group& own_;
  detail::engine& node_;
  int root_;
  const root_exchange& swap_;
  std::exception_ptr failure_;
};

} // namespace

std::optional<error> error_for(const damage_report& damage) {
  if (damage.is_revoked)
    return error{errc::revoked, "the group has been revoked"};
  if (damage.lost.empty())
    return std::nullopt;
  return error{errc::peer_lost,
               fmt::format("rank {} has been lost", damage.lost.front()),
               {damage.lost.front()}};
}

group merge_groups(const group& own, int root, const root_exchange& swap, bool is_first) {
  detail::require_may_wait("merging with another job", "call it from another thread");
  own.peer_of(root);
  const environment& known = *detail::access::state_of(own)->known;
  if (known.is_member || known.key != protocols::lane_key::main)
    throw error{errc::invalid_argument,
                "only a job's group, on the main lane, can be merged with another job's"};
  return merger{own, root, swap}.run(is_first);
}

} // namespace troupe::actors
