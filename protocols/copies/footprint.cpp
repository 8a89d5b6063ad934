#include "protocols/copies/footprint.hpp"

#include <algorithm>

namespace troupe::copies {

footprint::footprint(const pattern& written)
    : start_{static_cast<std::int64_t>(written.offset)}, span_{static_cast<std::int64_t>(
                                                             written.element)} {
  for (const dimension& each : written.dimensions)
    levels_.push_back(
        {static_cast<std::int64_t>(each.count), static_cast<std::int64_t>(each.stride), false});
  if (written.indices != nullptr) {
    positions_.assign(written.indices->begin(), written.indices->end());
    std::ranges::sort(positions_);
    if (const auto twice = std::ranges::adjacent_find(positions_); twice != positions_.end())
      repeated_ = *twice;
    positions_.erase(std::unique(positions_.begin(), positions_.end()), positions_.end());
    const std::int64_t lowest = positions_.front();
    for (std::int64_t& each : positions_)
      each -= lowest;
    start_ += lowest * levels_.front().stride;
    levels_.front() = {std::ssize(positions_), levels_.front().stride, true};
  }
  levels_.erase(std::remove_if(levels_.begin(), levels_.end(),
                               [](const level& each) { return each.count == 1; }),
                levels_.end());
  std::ranges::sort(levels_, {}, &level::stride);
  for (level& each : levels_) {
    is_nested_ = is_nested_ && each.stride >= span_;
    each.span = span_;
    span_ += (each.is_indexed ? positions_.back() : each.count - 1) * each.stride;
  }
}

bool footprint::meets(const pattern& other, std::int64_t shift) const {
  shift -= start_;
  if (shift + static_cast<std::int64_t>(other.reach().value()) <= 0 ||
      shift + static_cast<std::int64_t>(other.offset) >= span_)
    return false;
  const traversal way{other, other};
  bool found = false;
  for (std::uint64_t at = 0, total = other.bytes(); at < total && !found;) {
    const box next = way.box_at(at, total);
    next.for_each_run([&](std::uint64_t offset, std::uint64_t /*same*/) {
      const std::int64_t begin = shift + static_cast<std::int64_t>(offset);
      const std::int64_t end = begin + static_cast<std::int64_t>(next.run);
      found = found || (end > 0 && begin < span_ && meets(levels_.size(), begin, end));
    });
    at += next.bytes();
  }
  return found;
}

/// The interval reaches into the span of the first `depth` levels, from whose start it counts.
bool footprint::meets(std::size_t depth, std::int64_t begin, std::int64_t end) const noexcept {
  if (depth == 0)
    return true;
  const level& outer = levels_[depth - 1];
  const auto start_of = [&](std::int64_t position) {
    return (outer.is_indexed ? positions_[static_cast<std::size_t>(position)] : position) *
           outer.stride;
  };
  // The first position that ends after `begin`. The next starts with a byte of the footprint.
  std::int64_t first = begin < outer.span ? 0 : (begin - outer.span) / outer.stride + 1;
  if (outer.is_indexed)
    first = std::ranges::lower_bound(positions_, first) - positions_.begin();
  if (first + 1 < outer.count && start_of(first + 1) < end)
    return true;
  return start_of(first) < end && meets(depth - 1, begin - start_of(first), end - start_of(first));
}

} // namespace troupe::copies
