#include "protocols/copies/view_checks.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include <fmt/format.h>

#include "protocols/copies/footprint.hpp"
#include "protocols/shape.hpp"

namespace troupe::copies {
namespace {

bool has_aligned_elements(const pattern& form, std::uintptr_t base) {
  return (base + form.offset) % form.element == 0 &&
         std::ranges::all_of(form.dimensions, [&](const dimension& each) {
           return each.stride % form.element == 0;
         });
}

} // namespace

std::optional<wire_fault> check_view(const end& view, const detail::placement& memory, bool reduces,
                                     peer at) {
  const detail::backing* const behind = detail::backing_of(memory);
  const bool has_objects = behind != nullptr && behind->objects;
  if (!detail::is_one_block(memory))
    return wire_fault{
        errc::invalid_argument, at,
        "has a region that is not one block; expose all of the memory, and stride the view"};
  if (view.form.reach().value_or(UINT64_MAX) > memory.size)
    return wire_fault{errc::out_of_bounds, at,
                      fmt::format("has {} bytes there, but the view reaches {}", memory.size,
                                  *view.form.reach())};
  if (has_objects != view.has_objects ||
      (has_objects &&
       (behind->objects->object_size != view.form.element || !has_aligned_elements(view.form, 0))))
    return wire_fault{errc::mismatch, at, "has a region of another type than the view's"};
  if (reduces && !has_aligned_elements(view.form, reinterpret_cast<std::uintptr_t>(memory.base)))
    return wire_fault{errc::misaligned, at,
                      "has elements there that are not aligned, as a reduction needs"};
  return std::nullopt;
}

bool ends_overlap(const order& copy, const detail::placement& from, const detail::placement& to) {
  const auto shift =
      reinterpret_cast<std::intptr_t>(from.base) - reinterpret_cast<std::intptr_t>(to.base);
  if (std::cmp_greater_equal(shift, to.size) || std::cmp_greater_equal(-shift, from.size))
    return false;
  const footprint written{copy.to.form};
  return !written.is_nested() || written.meets(copy.from->form, shift);
}

} // namespace troupe::copies
