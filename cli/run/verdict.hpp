#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace troupe::cli {

/// Finds the rank that failed first. The order in which processes end can mislead: a rank that
/// fails because its peer has gone may well be the quicker to exit.
class verdict {
public:
  struct failure {
    int rank;
    int status;       ///< For the launcher to exit with.
    std::string what; ///< "exited with status 3".
    bool was_killed = false;
  };

  void add(failure failed) { failures_.push_back(std::move(failed)); }

  void saw_gone(int witness, int gone) { seen_[witness].push_back(gone); }

  /// Passes over the ranks that were killed, as the others have done without them.
  void forgive_killed() {
    std::erase_if(failures_, [](const failure& each) { return each.was_killed; });
  }

  bool failed() const noexcept { return !failures_.empty(); }

  std::optional<failure> first() const {
    if (failures_.empty())
      return std::nullopt;
    const failure* blamed = &failures_.front();
    std::set<int> passed{blamed->rank};
    while (const failure* const earlier = cause_of(*blamed, passed))
      passed.insert((blamed = earlier)->rank);
    return *blamed;
  }

private:
  /// The first failed rank that `later` saw go.
  const failure* cause_of(const failure& later, const std::set<int>& passed) const {
    if (const auto seen = seen_.find(later.rank); seen != seen_.end())
      for (const int gone : seen->second)
        if (const auto found = std::ranges::find(failures_, gone, &failure::rank);
            found != failures_.end() && !passed.contains(gone))
          return &*found;
    return nullptr;
  }

  std::vector<failure> failures_;
  std::map<int, std::vector<int>> seen_;
};

} // namespace troupe::cli
