// Random arrays for copies, and what a plain loop makes of them.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

namespace troupe::test {

template <class T>
std::vector<T> counting(std::size_t count, T first = {}) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// Where the elements of a copy's source or destination lie, counted in elements.
struct arrangement {
  /// The dimensions lie in any order, with gaps. No two elements meet, unless it `repeats`.
  arrangement(const std::vector<std::uint64_t>& counts, std::mt19937& random, bool repeats = false)
      : first{random() % 5} {
    for (const std::uint64_t count : counts)
      dimensions.push_back({count, 0});
    if (random() % 4 == 0) {
      indices = counting<std::uint64_t>(dimensions[0].count += random() % 4);
      std::ranges::shuffle(*indices, random);
      indices->resize(counts[0]);
      if (repeats)
        indices->back() = indices->front();
    }
    auto order = counting<std::size_t>(counts.size());
    std::ranges::reverse(order);
    if (random() % 2 == 0)
      std::ranges::shuffle(order, random);
    size = random() % 4 == 0 ? 2 : 1;
    for (const std::size_t each : order) {
      dimensions[each].stride = size;
      size = size * dimensions[each].count + (random() % 2) * (random() % 9);
    }
    size += first;
  }

  /// Each element's offset, in the order in which a copy visits them.
  std::vector<std::uint64_t> offsets() const {
    std::vector<std::uint64_t> all{first};
    for (const dimension& each : dimensions) {
      const auto along =
          indices && &each == dimensions.data() ? *indices : counting<std::uint64_t>(each.count);
      std::vector<std::uint64_t> longer;
      longer.reserve(all.size() * along.size());
      for (const std::uint64_t start : all)
        for (const std::uint64_t position : along)
          longer.push_back(start + position * each.stride);
      all = std::move(longer);
    }
    return all;
  }

  template <class T>
  view<T> of(const view<T>& memory) const {
    const view<T> part = memory.strided(dimensions, first);
    return indices ? part.indexed(*indices) : part;
  }

  std::uint64_t first = 0;
  std::vector<dimension> dimensions;
  std::optional<std::vector<std::uint64_t>> indices;
  std::uint64_t size = 0; ///< The elements that the memory behind it needs.
};

/// One to four counts whose product is about `elements`.
inline std::vector<std::uint64_t> random_counts(std::mt19937& random, std::uint64_t elements) {
  std::vector<std::uint64_t> counts(1 + random() % 4);
  for (std::uint64_t& each : counts)
    elements /= each = 1 + random() % std::min<std::uint64_t>(elements, 12);
  counts[random() % counts.size()] *= elements;
  return counts;
}

/// A copy of 64-bit words, with its right result.
struct random_copy {
  using words = std::vector<std::uint64_t>;

  // NOLINTBEGIN(clang-analyzer-optin.cplusplus.UninitializedObject): arrangements set all fields.
  random_copy(std::mt19937& random, std::uint64_t elements)
      : sums{random() % 3 == 0}, counts{random_counts(random, elements)},
        from{counts, random, true}, to{counts, random, sums} {
    const words in = from.offsets();
    const words out = to.offsets();
    for (std::size_t i = 0; i < in.size(); ++i)
      expected[out[i]] = source[in[i]] + (sums ? expected[out[i]] : 0);
  }
  // NOLINTEND(clang-analyzer-optin.cplusplus.UninitializedObject)

  request start(const group& initiator, const view<std::uint64_t>& in,
                const view<std::uint64_t>& out) const {
    return sums ? initiator.copy(from.of(in), to.of(out), sum)
                : initiator.copy(from.of(in), to.of(out));
  }

  bool sums;
  words counts;
  arrangement from;
  arrangement to;
  words source = counting<std::uint64_t>(from.size, 1'000'000'000);
  words destination = counting<std::uint64_t>(to.size);
  words expected = destination;
};

/// A plan's hops as text, such as "memcpy copy, shm send".
inline std::string route_of(owning_request<copy_plan> planned) {
  std::vector<std::string> hops;
  for (const copy_hop& each : planned.take().hops)
    hops.push_back(each.channel == each.transfer
                       ? std::string{each.channel}
                       : fmt::format("{} {}", each.channel, each.transfer));
  return fmt::to_string(fmt::join(hops, ", "));
}

} // namespace troupe::test
