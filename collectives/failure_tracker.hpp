#pragma once

#include <optional>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "collectives/call_history.hpp"
#include "protocols/peer.hpp"

namespace troupe::collectives {

/// Decides which of a rank's collective calls fail, and whom that blames.
///
/// Messages of calls that disagree never match. The ranks find out from the header that leads each
/// message, or from the question of a rank that has stalled.
class failure_tracker {
public:
  /// How far this rank has got with a call that another has spoken of.
  struct own_call {
    enum class progress : std::uint8_t { not_started, running, finished };

    progress is;
    protocols::signature sign = {}; ///< These three are of one that is running.
    int rank = 0;
    int speaker = 0;
    /// Why one that is running fails already; or why one that has not started will, if it is made.
    shared_failure failure = {};
    bool is_closing = false;
  };

  /// What to do about another rank's header.
  struct reaction {
    shared_failure fails = {}; ///< The call that is running.
    /// Nothing more will come from the speaker, so the call fails if it waits for that rank.
    std::optional<fault> gives_up = {};
    bool discards = false; ///< The message that follows the header.
    std::optional<protocols::collective_header> answer = {};
    std::string cause = {};        ///< For that answer.
    shared_failure unnoticed = {}; ///< The call has finished here, but should have failed.
    bool fails_next = false;       ///< Perhaps no request has failed for that anywhere.
  };

  /// What is known against a call as it starts.
  struct objection {
    shared_failure why;
    std::optional<protocols::signature> discards; ///< The messages that have come under this one.
  };

  /// Whether a call that starts needs nothing but `note`, if no member of its group has crashed.
  bool is_clear() const noexcept { return for_next_call_.empty() && !history_.expects_any(); }

  std::size_t crashes() const noexcept { return crashed_.size(); }

  void note(const protocols::call_id& id, const protocols::signature& sign, int rank) noexcept {
    history_.note(id, sign, rank);
  }

  /// Whether a header only repeats what this rank has said of its last call.
  bool agrees(const protocols::call_id& id,
              const protocols::collective_header& header) const noexcept {
    return header.what == protocols::collective_header::purpose::data &&
           history_.is_latest(id, header.sign);
  }

  /// Compares a call with what others have said of it. If it `has_failed` anyway, it only finds
  /// what to discard. One that `may_stand_in` can fail in place of one that has finished.
  objection check(const call_history::record& own, bool has_failed, bool may_stand_in);

  reaction hear(const call_history::record& heard, const protocols::collective_header& header,
                const own_call& here);

  /// Keeps the failure of an own call, for those who ask later.
  void note_failure(const call_history::record& own) noexcept {
    history_.note(own.id, own.sign, own.rank).failure = own.failure;
  }

  void fail_next_call(std::uint64_t stream, const shared_failure& why) {
    for_next_call_.emplace(stream, why);
  }
  void forget(std::uint64_t stream) noexcept { for_next_call_.erase(stream); }

  void lose(peer id, const protocols::loss& why, bool is_of_the_job);

  /// A member that has crashed, which fails every call.
  std::optional<fault> crash_among(const protocols::membership& members) const;

  /// A rank often closes because it has seen another one die. The death is then the cause.
  fault true_cause(fault why, const protocols::membership& members) const;

  const call_history::record* recall(const protocols::call_id& id) noexcept {
    return history_.recall(id);
  }

  /// The ranks that one which has failed tells: those 2^k above it. One that this misses asks.
  static std::vector<int> ranks_to_tell(int rank, int size);

private:
  using losses = std::vector<std::pair<peer, protocols::loss>>;

  static std::optional<fault> first_among(const losses& all, const protocols::membership& members);
  static shared_failure hear_running(const call_history::record& heard,
                                     const protocols::collective_header& header,
                                     const own_call& here, reaction& out);
  shared_failure hear_finished(const call_history::record& heard,
                               const protocols::collective_header& header, reaction& out);

  call_history history_;
  absl::flat_hash_map<std::uint64_t, shared_failure> for_next_call_; ///< By stream.
  losses crashed_;
  losses vanished_; ///< Of the job's ranks.
};

/// The header that tells others of `why`, whose cause follows it.
protocols::collective_header word_of(const protocols::signature& sign, const fault& why) noexcept;

} // namespace troupe::collectives
