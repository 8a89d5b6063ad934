#pragma once

#include <optional>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "collectives/call_history.hpp"
#include "protocols/peer.hpp"

namespace troupe::collectives {

/// Decides which of a rank's collective calls fail, and which rank each failure blames.
///
/// Messages of calls that disagree never match. The ranks find out from the header that leads each
/// message, or from the question of a rank that has stalled.
class failure_tracker {
public:
  /// How far this rank has got with the call that another rank's header names.
  struct own_call {
    enum class progress : std::uint8_t { not_started, running, finished };

    progress is;
    protocols::signature sign = {}; ///< Set, like the two ranks, only for a running call.
    int rank = 0;
    int speaker = 0; ///< The rank that has sent the header.
    /// Why a running call is already failing, or why a call that has not started is bound to.
    shared_failure failure = {};
    bool is_closing = false;
  };

  /// What to do about another rank's header.
  struct reaction {
    shared_failure fails = {}; ///< If set, fail the running call with this.
    /// Nothing more will come from the speaker, so the call fails if it waits for that rank.
    std::optional<fault> gives_up = {};
    bool discards = false; ///< Discard the message that follows the header.
    std::optional<protocols::collective_header> answer = {};
    std::string cause = {};        ///< The text that follows `answer`.
    shared_failure unnoticed = {}; ///< The call has finished here, but should have failed.
    bool fails_next = false;       ///< Fail the next call, or `unnoticed` may go unreported.
  };

  /// What is known against a call as it starts.
  struct objection {
    shared_failure why;
    std::optional<protocols::signature> discards; ///< Discard the messages with this signature.
  };

  /// Whether a call that starts needs nothing but `note`, if no member of its group has crashed.
  bool is_clear() const noexcept { return for_next_call_.empty() && !history_.expects_any(); }

  /// How many peers have ever crashed.
  std::size_t crashes() const noexcept { return crashes_; }

  void note(const protocols::call_id& id, const protocols::signature& sign, int rank) noexcept {
    history_.note(id, sign, rank);
  }

  /// Whether a header only repeats what this rank has said of its last call.
  bool agrees(const protocols::call_id& id,
              const protocols::collective_header& header) const noexcept {
    return header.what == protocols::collective_header::purpose::data &&
           history_.is_latest(id, header.sign);
  }

  /// Compares a starting call with the headers that have come early. For a call that `has_failed`
  /// anyway, only finds what to discard. A call that `may_stand_in` takes over the failure of an
  /// earlier call that was found too late.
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

  /// The peer is in no group any more. A service would otherwise keep every client that crashed.
  void forget(peer id);

  /// A member that has crashed, which fails every call.
  std::optional<fault> crash_among(const protocols::membership& members) const;

  /// A rank often closes because it has seen another one die. The death is then the cause.
  fault true_cause(fault why, const protocols::membership& members) const;

  const call_history::record* recall(const protocols::call_id& id) noexcept {
    return history_.recall(id);
  }

  /// Whom `rank` tells of a failed call: the ranks 2^k above it. A rank that the news misses asks
  /// once it stalls.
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
  std::size_t crashes_ = 0;
  losses crashed_;
  losses vanished_; ///< The job's ranks that have gone without closing.
};

/// The header that tells others of `why`, whose cause follows it.
protocols::collective_header word_of(const protocols::signature& sign, const fault& why) noexcept;

} // namespace troupe::collectives
