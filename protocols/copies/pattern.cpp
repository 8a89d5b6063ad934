#include "protocols/copies/pattern.hpp"

#include <algorithm>
#include <numeric>

namespace troupe::copies {

std::uint64_t pattern::elements() const noexcept {
  std::uint64_t count = 1;
  for (const dimension& each : dimensions)
    count *= each.count;
  return count;
}

std::optional<std::uint64_t> pattern::reach() const noexcept {
  if (std::ranges::count(dimensions, 0U, &dimension::count) != 0)
    return 0;
  std::int64_t size = 0;
  std::int64_t end = 0;
  if (__builtin_add_overflow(element, 0, &size) || __builtin_add_overflow(offset, element, &end))
    return std::nullopt;
  for (const dimension& each : dimensions) {
    const bool is_indexed = indices != nullptr && &each == dimensions.data();
    const std::uint64_t last = is_indexed ? std::ranges::max(*indices) : each.count - 1;
    if (std::int64_t extent = 0; __builtin_mul_overflow(size, each.count, &size) ||
                                 __builtin_mul_overflow(last, each.stride, &extent) ||
                                 __builtin_add_overflow(end, extent, &end))
      return std::nullopt;
  }
  return end;
}

pattern pattern::packed() const {
  pattern dense{element, 0, dimensions};
  std::uint64_t stride = element;
  for (std::size_t i = dimensions.size(); i-- > 0; stride *= dimensions[i].count)
    dense.dimensions[i].stride = stride;
  return dense;
}

bool pattern::has_shape_of(const pattern& other) const noexcept {
  return std::ranges::equal(dimensions, other.dimensions, {}, &dimension::count, &dimension::count);
}

fragment_counts fragments_of(const pattern& end) {
  const traversal way{end, end};
  fragment_counts counts{end.elements(), way.run_ != 0 ? end.bytes() / way.run_ : 0};
  for (std::size_t taken = 2; taken < counts.size(); ++taken) {
    const box::axis next = taken - 2 < way.axes_.size() ? way.axes_[taken - 2] : box::axis{};
    counts.at(taken) =
        counts.at(taken - 1) / (next.is_indexed() || next.count == 0 ? 1 : next.count);
  }
  return counts;
}

bool arrange_for(const pattern& favoured, pattern& from, pattern& to) {
  if (favoured.dimensions.size() < 2)
    return false;
  const auto is_wider = [&](std::size_t left, std::size_t right) {
    return favoured.dimensions[left].stride > favoured.dimensions[right].stride;
  };
  absl::InlinedVector<std::size_t, max_dimensions> order(favoured.dimensions.size());
  std::iota(order.begin(), order.end(), 0);
  auto* const first = order.begin() + (from.indices != nullptr || to.indices != nullptr ? 1 : 0);
  if (std::is_sorted(first, order.end(), is_wider))
    return false;
  std::stable_sort(first, order.end(), is_wider);
  for (pattern* const end : {&from, &to}) {
    const auto before = end->dimensions;
    for (std::size_t i = 0; i < order.size(); ++i)
      end->dimensions[i] = before[order[i]];
  }
  return true;
}

traversal::traversal(const pattern& from, const pattern& to)
    : from_{from.offset}, to_{to.offset}, run_{from.element} {
  for (std::size_t i = from.dimensions.size(); i-- > 0;) {
    const auto listed = [&](const pattern& end) {
      return i == 0 && end.indices != nullptr ? end.indices->data() : nullptr;
    };
    const box::axis next{from.dimensions[i].count, from.dimensions[i].stride,
                         to.dimensions[i].stride, listed(from), listed(to)};
    box::axis* const last = axes_.empty() ? nullptr : &axes_.back();
    const bool continues =
        !next.is_indexed() &&
        (next.count == 1 ||
         (next.from_stride == (last != nullptr ? last->count * last->from_stride : run_) &&
          next.to_stride == (last != nullptr ? last->count * last->to_stride : run_)));
    if (continues)
      (last != nullptr ? last->count : run_) *= next.count;
    else
      axes_.push_back(next);
  }
}

box traversal::box_at(std::uint64_t begin, std::uint64_t end) const noexcept {
  const std::uint64_t within = begin % run_;
  box made{from_ + within, to_ + within, std::min(run_ - within, end - begin)};
  bool is_whole = made.run == run_;
  std::uint64_t position = begin / run_;
  for (std::size_t level = 0; level < axes_.size(); ++level) {
    box::axis along = axes_[level];
    const std::uint64_t at = position % along.count;
    position /= along.count;
    const std::uint64_t taken =
        is_whole && level < 2 ? std::min(along.count - at, (end - begin) / made.bytes()) : 1;
    is_whole = is_whole && taken == along.count;
    if (taken == 1) {
      made.from += along.from_at(at);
      made.to += along.to_at(at);
      continue;
    }
    along.count = taken;
    if (along.from_indices != nullptr)
      along.from_indices += at;
    else
      made.from += along.from_at(at);
    if (along.to_indices != nullptr)
      along.to_indices += at;
    else
      made.to += along.to_at(at);
    (level == 0 ? made.rows : made.planes) = along;
  }
  return made;
}

} // namespace troupe::copies
