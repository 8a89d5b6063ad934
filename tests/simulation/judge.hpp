#pragma once

#include <list>
#include <string>

#include "tests/simulation/cluster.hpp"

namespace troupe::simulation {

/// Follows the requests of a run, and holds their ends against the guarantees.
class judge {
public:
  explicit judge(cluster& nodes) noexcept : nodes_{nodes} {}

  /// What a request is for.
  struct claim {
    std::string what;
    int rank;
    std::vector<int> involved; ///< The request may fail only once two of these have parted.
    bool may_be_cancelled = false;
    bool may_be_revoked = false;
  };

  /// Calls `then` with the request, once that has succeeded; or `otherwise`.
  template <class Request, class Then>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it is kept.
  void follow(claim about, Request pending, Then then, std::function<void()> otherwise = {}) {
    const auto kept = std::make_shared<Request>(std::move(pending));
    open_.push_back(
        {std::move(about), kept, [kept, then]() mutable { then(*kept); }, std::move(otherwise)});
  }

  void follow(claim about, request pending) {
    follow(std::move(about), std::move(pending), [](request& /*done*/) {});
  }

  /// Runs `action` within `most`.
  void later(duration most, std::function<void()> action);

  /// Counts something that must come to an end, until the result is dropped.
  std::shared_ptr<void> await(const std::string& what);

  bool is_excused(const claim& about) const;
  void require(bool holds, const std::string& violation);

  /// Judges the requests that have finished. Returns whether nothing is left to wait for.
  bool review();

  /// Records a violation for everything that has not finished.
  void report_unfinished();

  const std::vector<std::string>& violations() const noexcept { return violations_; }
  std::uint64_t successes() const noexcept { return successes_; }
  std::uint64_t failures() const noexcept { return failures_; }

private:
  struct followed {
    claim about;
    std::shared_ptr<request> pending;
    std::function<void()> then;
    std::function<void()> otherwise;
  };

  cluster& nodes_;
  std::multiset<std::string> awaited_;
  std::list<followed> open_;
  std::size_t planned_ = 0;
  std::vector<std::string> violations_;
  std::uint64_t successes_ = 0;
  std::uint64_t failures_ = 0;
};

} // namespace troupe::simulation
