#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace troupe::protocols {

/// The collectives of a group, by number, that have not succeeded at some rank.
class gaps {
public:
  static constexpr std::uint64_t endless = std::numeric_limits<std::uint64_t>::max();

  /// Adds those from `first` up to `last`. Beyond `most` gaps, the two oldest become one.
  void add(std::uint64_t first, std::uint64_t last);

  /// One more than the last that has succeeded. Those that were never made must have been added.
  std::uint64_t completed() const noexcept { return all_.empty() ? 0 : all_.rbegin()->first; }

  const std::map<std::uint64_t, std::uint64_t>& all() const noexcept { return all_; }

  friend auto fields(gaps& it) { return std::tie(it.all_); }
  friend bool is_possible(const gaps& it) noexcept;

private:
  static constexpr std::size_t most = 64;

  std::map<std::uint64_t, std::uint64_t> all_; ///< No two touch.
};

/// One rank's part in agreeing on who has survived, and on the AND of their flags.
///
/// The lowest rank that is not lost collects a report from each, and sends a decision. If it is
/// lost meanwhile, the next asks everybody, and takes over any decision that one of them has.
class agreement {
public:
  struct word {
    enum class purpose : std::uint8_t { poll, report, decision } what;
    std::set<int> lost = {};
    gaps failed = {};
    std::uint64_t flags = 0;
    std::set<int> closing = {}; ///< Of the lost, those whose links must be left to end in order.
  };

  /// `own` is this rank's report.
  agreement(int rank, int size, word own);

  void lose(int rank);

  /// Goes on without a rank that is closing its node.
  void excuse(int rank);

  void hear(int from, const word& said);

  /// What must be sent, and to whom.
  std::vector<std::pair<int, word>> take_words() noexcept { return std::exchange(words_, {}); }

  /// The ranks that have gone on without this one, to which it must end its links.
  std::vector<int> take_estranged() noexcept { return std::exchange(estranged_, {}); }

  /// Whose word it needs, until there is a decision.
  std::set<int> awaited() const { return leader_ == rank_ ? awaited_ : std::set{leader_}; }

  const std::set<int>& lost() const noexcept { return own_.lost; }
  const std::optional<word>& decision() const noexcept { return decision_; }

private:
  void step();
  word judge() const;
  void accept(word decision);

  int rank_;
  int size_;
  word own_;
  int leader_ = -1; ///< That it has reported to, or is.
  std::map<int, word> reports_;
  std::set<int> askers_;
  std::set<int> awaited_; ///< By a leader.
  std::optional<word> decision_;
  std::vector<std::pair<int, word>> words_;
  std::vector<int> estranged_;
};

inline auto fields(agreement::word& it) {
  return std::tie(it.what, it.lost, it.failed, it.flags, it.closing);
}

bool is_possible(const agreement::word& it) noexcept;

/// A control message about one agreement.
struct agreement_message {
  /// A group's context, and 0 for its shrink. Its calls of `agree` count from 1.
  std::pair<std::uint64_t, std::uint64_t> which;
  std::optional<agreement::word> said =
      {};                       ///< Nothing if its sender is closing, and takes no part.
  bool precedes_shrink = false; ///< Its sender's shrink may be waiting for this `agree`.
};

inline auto fields(agreement_message& it) {
  return std::tie(it.which, it.said, it.precedes_shrink);
}

} // namespace troupe::protocols
