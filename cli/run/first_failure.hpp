#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace troupe::cli {

/// Finds the rank that failed first. The order in which processes end can mislead: a rank that
/// fails because its peer has gone may well be the quicker to exit. So they go by the moment at
/// which each began to close, or was first seen to have gone.
class first_failure {
public:
  using moment = std::chrono::steady_clock::time_point;

  struct failure {
    int rank;
    int status;       ///< For the launcher to exit with.
    std::string what; ///< "rank 1 exited with status 3".
    bool was_killed = false;
  };

  void add(failure failed, moment when = std::chrono::steady_clock::now()) {
    saw_gone(failed.rank, when);
    failures_.push_back(std::move(failed));
  }

  void saw_gone(int rank, moment when) {
    moment& earliest = gone_.try_emplace(rank, when).first->second;
    earliest = std::min(earliest, when);
  }

  /// Passes over the ranks that were killed from outside, as the others have done without them.
  void forgive_killed() {
    std::erase_if(failures_, [](const failure& each) { return each.was_killed; });
  }

  bool failed() const noexcept { return !failures_.empty(); }

  std::optional<failure> first() const {
    if (failures_.empty())
      return std::nullopt;
    return std::ranges::min(failures_, {},
                            [&](const failure& each) { return gone_.at(each.rank); });
  }

private:
  std::vector<failure> failures_;
  std::map<int, moment> gone_;
};

} // namespace troupe::cli
