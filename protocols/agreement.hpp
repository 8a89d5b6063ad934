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

  /// Adds the collectives from `first` up to `last`. Beyond `most` gaps, the two oldest become one.
  void add(std::uint64_t first, std::uint64_t last);

  /// One more than the number of the last collective that has succeeded. The calls that were never
  /// made must have been added, as a gap that is `endless`.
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
  struct message {
    enum class purpose : std::uint8_t { poll, report, decision } what;
    std::set<int> lost = {};
    gaps failed = {};
    std::uint64_t flags = 0;
    std::set<int> closing = {}; ///< Of the lost, those whose links must be left to end in order.
  };

  /// `own` is this rank's report.
  agreement(int rank, int size, message own);

  void lose(int rank);

  /// Goes on without a rank that is closing its node.
  void lose_closing(int rank);

  void receive(int from, const message& received);

  /// What must be sent, and to whom.
  std::vector<std::pair<int, message>> take_outgoing() noexcept {
    return std::exchange(outgoing_, {});
  }

  /// The ranks that have gone on without this one, to which it must end its links.
  std::vector<int> take_suspects() noexcept { return std::exchange(suspects_, {}); }

  /// The ranks whose messages this rank needs, until there is a decision.
  std::set<int> awaited() const { return leader_ == rank_ ? awaited_ : std::set{leader_}; }

  const std::set<int>& lost() const noexcept { return own_.lost; }
  const std::optional<message>& decision() const noexcept { return decision_; }

private:
  void step();
  message decide() const;
  void accept(message decision);

  int rank_;
  int size_;
  message own_;
  int leader_ = -1; ///< The rank that collects the reports, which may be this one.
  std::map<int, message> reports_;
  std::set<int> requesters_; ///< The ranks that must be sent the decision.
  std::set<int> awaited_;    ///< The ranks whose reports a leader still lacks.
  std::optional<message> decision_;
  std::vector<std::pair<int, message>> outgoing_;
  std::vector<int> suspects_;
};

inline auto fields(agreement::message& it) {
  return std::tie(it.what, it.lost, it.failed, it.flags, it.closing);
}

bool is_possible(const agreement::message& it) noexcept;

/// A group's context, and 0 for its shrink. Its calls of `agree` count from 1.
using agreement_key = std::pair<std::uint64_t, std::uint64_t>;

/// A control message about one agreement.
struct agreement_message {
  agreement_key which;
  /// Nothing if its sender is closing, and takes no part.
  std::optional<agreement::message> body = {};
  bool precedes_shrink = false; ///< Its sender's shrink may be waiting for this `agree`.
};

inline auto fields(agreement_message& it) {
  return std::tie(it.which, it.body, it.precedes_shrink);
}

} // namespace troupe::protocols
