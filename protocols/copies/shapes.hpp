// Turns the shapes of a caller's views into patterns that go together. What cannot is refused by
// throwing `troupe::error`.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <troupe/error.hpp>
#include <troupe/view.hpp>

#include "protocols/copies/control_message.hpp"
#include "protocols/copies/pattern.hpp"
#include "protocols/shape.hpp"

namespace troupe::copies {

template <class... Values>
[[noreturn]] void refuse_copy(errc code, fmt::format_string<Values...> text, Values&&... values) {
  throw error{code, fmt::format(text, std::forward<Values>(values)...)};
}

/// The memory that a view lies in.
struct viewed_memory {
  std::uint64_t bytes = 0;
  std::string_view name = "its memory";           ///< For errors.
  const detail::given_strides* strides = nullptr; ///< If the view was made of a `strided` layout.
};

/// Where a view's elements lie, which must be inside `memory`. Errors call the view `name`.
pattern lay_out(const detail::array& given, const viewed_memory& memory, std::string_view name);

/// Drops the dimensions of size 1. An empty pattern becomes one dimension of size 0.
void simplify(pattern& form);

/// Gives two simplified ends one shape. An end with one dimension takes the other's.
void agree_on_shape(end& from, end& to);

/// Refuses a destination that may be written twice, unless by a reduction's repeated index.
void check_destination(const pattern& form, bool reduces);

} // namespace troupe::copies
