// Serialised objects as a stream: each is its length in four bytes, and then its bytes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <troupe/objects.hpp>

#include "protocols/copies/pattern.hpp"

namespace troupe::copies {

/// One end of such a stream. What a serializer throws passes through, and its own complaints are
/// `std::length_error`s.
class object_stream {
public:
  object_stream(std::byte* base, const pattern& form, const detail::erased_serializer& how)
      : base_{base}, way_{form, form}, count_{form.elements()}, how_{&how} {}

  /// Fills `out`, or less at the end of the stream, and returns the length.
  std::size_t write(std::span<std::byte> out);

  /// Takes the next part of the stream, which may be the `last`.
  void read(std::span<const std::byte> in, bool last);

private:
  std::byte* next_object() noexcept;

  std::byte* base_;
  traversal way_;
  std::uint64_t count_;
  const detail::erased_serializer* how_;
  std::uint64_t next_ = 0;
  std::vector<std::byte> record_; ///< The object that is partly written, or partly read.
  std::size_t written_ = 0;
};

} // namespace troupe::copies
