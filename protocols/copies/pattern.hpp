// Where the elements of a copy lie. Taken in order, they are the stream that its hops pass on.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <troupe/layout.hpp>

#include "protocols/copies/box.hpp"

namespace troupe::copies {

/// One end's elements. Offsets and strides count bytes, and the last dimension varies fastest.
struct pattern {
  std::uint64_t element = 1;
  std::uint64_t offset = 0;
  absl::InlinedVector<dimension, 3> dimensions = {};
  /// The positions in the first dimension, as many as its count. Null for 0, 1, 2 and so on.
  std::shared_ptr<const std::vector<std::uint64_t>> indices = {};

  std::uint64_t elements() const noexcept;
  std::uint64_t bytes() const noexcept { return elements() * element; }

  /// The offset that follows its last byte; nothing if that or its size overflows 63 bits.
  std::optional<std::uint64_t> reach() const noexcept;

  /// The same elements, one after another.
  pattern packed() const;

  bool has_shape_of(const pattern& other) const noexcept;
};

/// Entry n is how many pieces a channel must move if it takes n dimensions at once. Entry 0 is the
/// number of elements.
using fragment_counts = std::array<std::uint64_t, 4>;

fragment_counts fragments_of(const pattern& end);

/// Reorders the dimensions of both so that `favoured`, which is one of them, is walked from its low
/// addresses to its high ones. Returns whether anything has moved.
bool arrange_for(const pattern& favoured, pattern& from, pattern& to);

/// Cuts the stream between two patterns of one shape into boxes. It borrows their indices.
class traversal {
public:
  traversal() = default;
  traversal(const pattern& from, const pattern& to);

  /// The bytes that are contiguous at both ends.
  std::uint64_t run() const noexcept { return run_; }

  /// The largest box that starts at `begin` of the stream, and stays before `end`.
  box box_at(std::uint64_t begin, std::uint64_t end) const noexcept;

private:
  friend fragment_counts fragments_of(const pattern& end);

  std::uint64_t from_ = 0;
  std::uint64_t to_ = 0;
  std::uint64_t run_ = 1;
  absl::InlinedVector<box::axis, 3> axes_; ///< The innermost first.
};

} // namespace troupe::copies
