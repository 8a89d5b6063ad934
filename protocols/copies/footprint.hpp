#pragma once

#include <cstdint>
#include <vector>

#include "protocols/copies/pattern.hpp"

namespace troupe::copies {

/// The bytes that a copy's destination covers. The destination must not be empty.
class footprint {
public:
  explicit footprint(const pattern& written);

  /// Whether no dimension steps into the span of those with shorter strides. Only then are the
  /// elements sure to be apart, and does `meets` work.
  bool is_nested() const noexcept { return is_nested_; }

  /// An index that is listed twice, if any is.
  std::optional<std::uint64_t> repeated_index() const noexcept { return repeated_; }

  /// Whether the destination shares a byte with `other`, whose memory starts `shift` bytes later.
  bool meets(const pattern& other, std::int64_t shift) const;

private:
  struct level {
    std::int64_t count;
    std::int64_t stride;
    bool is_indexed;
    std::int64_t span = 0; ///< From the first byte of one position to the end of that position.
  };

  bool meets(std::size_t depth, std::int64_t begin, std::int64_t end) const noexcept;

  std::int64_t start_;
  std::int64_t span_;
  absl::InlinedVector<level, 3> levels_; ///< By rising stride.
  std::vector<std::int64_t> positions_;  ///< The indices, sorted and less the lowest.
  std::optional<std::uint64_t> repeated_;
  bool is_nested_ = true;
};

} // namespace troupe::copies
