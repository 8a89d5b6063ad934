#include "protocols/copies/shapes.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "protocols/copies/footprint.hpp"

namespace troupe::copies {
namespace {

void take_view_dimensions(pattern& form, const detail::array& given, const viewed_memory& memory,
                          std::string_view name) {
  const std::uint64_t element = given.element_size;
  if (memory.strides != nullptr && (given.dimensions || memory.strides->element_size != element))
    refuse_copy(errc::invalid_argument,
                "the {} is strided twice, or in another type; make the view of the whole range",
                name);
  const std::vector<dimension>* const listed =
      memory.strides != nullptr ? &memory.strides->dimensions
                                : (given.dimensions ? &*given.dimensions : nullptr);
  form.element = element;
  if (listed == nullptr) {
    if (memory.bytes % element != 0)
      refuse_copy(errc::mismatch, "{} has {} bytes, which are not whole elements of {} for the {}",
                  memory.name, memory.bytes, element, name);
    return form.dimensions.push_back({memory.bytes / element, element});
  }
  if (listed->size() > max_dimensions)
    refuse_copy(errc::limit_exceeded, "the {} has {} dimensions; the limit is {}", name,
                listed->size(), max_dimensions);
  // An overflow saturates, so that `reach` rejects it.
  const auto in_bytes = [&](std::uint64_t count) {
    return __builtin_mul_overflow(count, element, &count) ? ~std::uint64_t{0} : count;
  };
  form.offset = in_bytes(given.first);
  for (const auto [count, stride] : *listed)
    form.dimensions.push_back({count, in_bytes(stride)});
}

void take_view_indices(pattern& form, const detail::array& given, std::string_view name) {
  const std::vector<std::uint64_t>& indices = *given.indices;
  if (indices.size() > max_indices)
    refuse_copy(errc::limit_exceeded, "the {} has {} indices; the limit is {}", name,
                indices.size(), max_indices);
  if (form.dimensions.empty())
    refuse_copy(errc::invalid_argument, "the {} has indices, but no dimension", name);
  const std::uint64_t count = std::exchange(form.dimensions[0].count, indices.size());
  const auto outside =
      std::ranges::find_if(indices, [&](std::uint64_t each) { return each >= count; });
  if (outside != indices.end())
    refuse_copy(
        errc::out_of_bounds,
        "the {}'s index {}, at position {} of its list, is outside its first dimension of {}", name,
        *outside, outside - indices.begin(), count);
  form.indices = given.indices;
}

std::string describe_shape(const pattern& form) {
  std::vector<std::uint64_t> counts(std::max<std::size_t>(form.dimensions.size(), 1), 1);
  std::ranges::transform(form.dimensions, counts.begin(), &dimension::count);
  return fmt::to_string(fmt::join(counts, " x "));
}

/// Gives a one-dimensional pattern the shape of `other`, if they have equally many elements.
void fold_into(pattern& flat, const pattern& other) {
  if (flat.dimensions.size() != 1 || flat.indices != nullptr || flat.elements() != other.elements())
    return;
  flat.dimensions = pattern{flat.dimensions[0].stride, 0, other.dimensions}.packed().dimensions;
}

} // namespace

pattern lay_out(const detail::array& given, const viewed_memory& memory, std::string_view name) {
  pattern form;
  take_view_dimensions(form, given, memory, name);
  if (given.indices != nullptr)
    take_view_indices(form, given, name);
  const auto reach = form.reach();
  if (!reach)
    refuse_copy(errc::invalid_argument, "the {}'s dimensions overflow 63 bits", name);
  if (*reach > memory.bytes)
    refuse_copy(errc::out_of_bounds, "the {} reaches byte {}, but {} has only {}", name, *reach,
                memory.name, memory.bytes);
  return form;
}

void simplify(pattern& form) {
  if (form.elements() == 0)
    form = {form.element, 0, {{0, form.element}}};
  if (form.indices != nullptr && form.indices->size() == 1)
    form.offset += std::exchange(form.indices, nullptr)->front() * form.dimensions[0].stride;
  form.dimensions.erase(std::remove_if(form.dimensions.begin(), form.dimensions.end(),
                                       [](dimension each) { return each.count == 1; }),
                        form.dimensions.end());
}

void agree_on_shape(end& from, end& to) {
  if (from.has_objects != to.has_objects)
    refuse_copy(errc::mismatch, "only its {} has objects with a serializer",
                from.has_objects ? "source" : "destination");
  if (!from.form.has_shape_of(to.form)) {
    fold_into(from.form, to.form);
    fold_into(to.form, from.form);
  }
  if (!from.form.has_shape_of(to.form))
    refuse_copy(errc::mismatch, "the source has {} elements, but the destination has {}",
                describe_shape(from.form), describe_shape(to.form));
}

void check_destination(const pattern& form, bool reduces) {
  const bool is_one_line = form.dimensions.size() == 1 && form.indices == nullptr;
  if (is_one_line && form.dimensions[0].stride != 0)
    return;
  const footprint written{form};
  if (!written.is_nested())
    refuse_copy(errc::invalid_argument, "the destination's dimensions overlap or interleave; each "
                                        "stride must clear those below it");
  if (const auto twice = written.repeated_index(); twice && !reduces)
    refuse_copy(
        errc::invalid_argument,
        "the destination overlaps itself: it lists index {} twice, which only a reduction may",
        *twice);
}

} // namespace troupe::copies
