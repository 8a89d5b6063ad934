// The tree of a multicast. The root has place 0, and the recipients follow in the order given.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>

#include "protocols/cost_model.hpp"
#include "protocols/wire.hpp"

namespace troupe::collectives {

struct multicast_tree {
  enum class shape : std::uint8_t { flat, binomial, chain };

  static std::optional<shape> shape_called(std::string_view typed) {
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(std::string{typed}));
    if (name == "flat")
      return shape::flat;
    if (name == "binomial")
      return shape::binomial;
    return name == "chain" ? std::optional{shape::chain} : std::nullopt;
  }

  static std::uint32_t segments_for(std::uint64_t bytes) noexcept {
    constexpr std::uint64_t shortest = 256 << 10;
    return static_cast<std::uint32_t>(
        std::clamp<std::uint64_t>(bytes / shortest, 1, protocols::relay_order::max_segments));
  }

  /// A relay needs an offer to each recipient, which costs as much as sending a short message.
  static shape best_for(std::size_t recipients, std::uint64_t bytes) noexcept {
    if (recipients <= 2 || bytes <= protocols::least_eager)
      return shape::flat;
    // The times in segments: a chain fills once, but a tree's root sends all to each child.
    const std::size_t segments = segments_for(bytes);
    return recipients + segments - 1 < std::bit_width(recipients) * segments ? shape::chain
                                                                             : shape::binomial;
  }

  std::size_t parent_of(std::size_t place) const noexcept {
    return place - (form == shape::chain ? 1 : std::bit_floor(place));
  }

  std::vector<std::size_t> children_of(std::size_t place) const {
    if (form == shape::chain)
      return place < recipients ? std::vector{place + 1} : std::vector<std::size_t>{};
    std::vector<std::size_t> children;
    for (std::size_t step = std::bit_ceil(place + 1); place + step <= recipients; step *= 2)
      children.push_back(place + step);
    return children;
  }

  shape form; ///< Not flat, which needs no tree.
  std::size_t recipients;
};

} // namespace troupe::collectives
