#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <absl/container/flat_hash_map.h>

namespace troupe::protocols {

/// The calls that a service has made and that await their answers. Each has a number, which goes
/// with the question and comes back with the answer. No number is used twice, so an answer that
/// comes after its call was given up finds nothing.
template <class Call>
class pending_calls {
public:
  /// The first call gets the number after `last`.
  explicit pending_calls(std::uint64_t last = 0) noexcept : last_{last} {}

  bool empty() const noexcept { return all_.empty(); }
  std::size_t size() const noexcept { return all_.size(); }

  /// Returns the call's number. References to the other calls become invalid.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved.
  std::uint64_t add(Call call) {
    all_.emplace(last_ + 1, std::move(call));
    return ++last_;
  }

  Call& at(std::uint64_t number) { return all_.at(number); }

  Call* find(std::uint64_t number) noexcept {
    const auto found = all_.find(number);
    return found != all_.end() ? &found->second : nullptr;
  }

  /// Removes a call that is pending.
  Call take(std::uint64_t number) { return std::move(all_.extract(number).mapped()); }

  template <class Test>
  bool any_of(Test is_wanted) const {
    return std::ranges::any_of(all_, [&](const auto& each) { return is_wanted(each.second); });
  }

  /// Calls `visit` with the number and the state of each call, the oldest first, so that a loss
  /// ends them in an order that repeats. It may take any of them, and add others, which are not
  /// visited.
  template <class Visit>
  void for_each(Visit visit) {
    std::vector<std::uint64_t> numbers;
    numbers.reserve(all_.size());
    for (const auto& each : all_)
      numbers.push_back(each.first);
    std::ranges::sort(numbers, {}, [&](std::uint64_t number) { return number - last_ - 1; });
    for (const std::uint64_t number : numbers)
      if (Call* const call = find(number))
        visit(number, *call);
  }

private:
  absl::flat_hash_map<std::uint64_t, Call> all_;
  std::uint64_t last_;
};

} // namespace troupe::protocols
