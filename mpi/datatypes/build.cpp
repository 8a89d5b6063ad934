// Turns a recipe into a datatype: its type map, its bounds and its signature.

#include "mpi/datatypes/datatype.hpp"

namespace troupe::mpi {
namespace {

/// Joins blocks of items. As in MPICH, all parts' bounds count alike, whether they are natural or
/// come from a resize or a marker.
class block_list {
public:
  /// `count` blocks of `length` items, each `stride` bytes after the last.
  block_list& add(const typed_bytes& type, MPI_Aint offset, MPI_Count length, MPI_Count count = 1,
                  MPI_Aint stride = 0) {
    if (length < 0)
      refuse(MPI_ERR_ARG, "a block's length is {}", length);
    if (length == 0 || count == 0)
      return *this;
    const MPI_Aint along = product_of(length - 1, type.extent);
    const MPI_Aint across = product_of(count - 1, stride);
    const MPI_Aint start = sum_of(offset, type.lower);
    const MPI_Aint lower = sum_of(start, sum_of(std::min(along, 0L), std::min(across, 0L)));
    const MPI_Aint upper =
        sum_of(sum_of(start, type.extent), sum_of(std::max(along, 0L), std::max(across, 0L)));
    lower_ = parts_.empty() ? lower : std::min(lower_, lower);
    upper_ = parts_.empty() ? upper : std::max(upper_, upper);
    const auto items = static_cast<std::uint64_t>(length);
    if (count == 1)
      parts_.push_back({offset, type.map, items, type.extent});
    else
      parts_.push_back({offset, type.map.repeated(items, type.extent),
                        static_cast<std::uint64_t>(count), stride});
    return *this;
  }

  typed_bytes finish() const {
    return {type_map{parts_}, lower_, sum_of(upper_, product_of(lower_, -1))};
  }

  /// As one dimension of an array, with the extent of all `items` of `type`.
  typed_bytes spanning(MPI_Count items, const typed_bytes& type) const {
    return {type_map{parts_}, 0, product_of(items, type.extent)};
  }

private:
  std::vector<type_map::part> parts_;
  MPI_Aint lower_ = 0;
  MPI_Aint upper_ = 0;
};

/// Reads a recipe's arguments, which are in the order of its constructor's.
class recipe_reader {
public:
  explicit recipe_reader(const recipe& call) noexcept : call_{call} {}

  /// A single value stands for all indices, as the one block length of some constructors does.
  MPI_Count operator()(std::size_t argument, MPI_Count index = 0) const {
    const std::vector<MPI_Count>& values = call_.arguments[argument].values;
    return values[values.size() == 1 ? 0 : static_cast<std::size_t>(index)];
  }

  const datatype& type(MPI_Count index = 0) const {
    return *call_.types[static_cast<std::size_t>(index)];
  }

private:
  const recipe& call_;
};

typed_bytes indexed_bytes(const recipe_reader& given, MPI_Aint unit) {
  block_list blocks;
  for (MPI_Count index = 0; index < given(0); ++index)
    blocks.add(given.type(), product_of(given(2, index), unit), given(1, index));
  return blocks.finish();
}

typed_bytes struct_bytes(const recipe_reader& given, MPI_Aint alignment) {
  block_list blocks;
  std::optional<MPI_Aint> marked_lower;
  std::optional<MPI_Aint> marked_upper;
  for (MPI_Count index = 0; index < given(0); ++index) {
    const MPI_Aint offset = given(2, index);
    if (given.type(index).is != family::marker)
      blocks.add(given.type(index), offset, given(1, index));
    else if (given.type(index).handle == MPI_LB && given(1, index) != 0)
      marked_lower = std::min(marked_lower.value_or(offset), offset);
    else if (given(1, index) != 0)
      marked_upper = std::max(marked_upper.value_or(offset), offset);
  }
  typed_bytes made = blocks.finish();
  const MPI_Aint upper = made.lower + made.extent;
  made.lower = marked_lower.value_or(made.lower);
  made.extent = sum_of(marked_upper.value_or(upper), product_of(made.lower, -1));
  if (!marked_upper && made.extent > 0)
    made.extent = sum_of(made.extent, alignment - 1) / alignment * alignment;
  return made;
}

/// The dimension at `step`, counting from the dimension that varies quickest.
MPI_Count dimension_at(MPI_Count step, MPI_Count dimensions, MPI_Count order) {
  if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
    refuse(MPI_ERR_ARG, "the order is {}, and not MPI_ORDER_C or MPI_ORDER_FORTRAN", order);
  return order == MPI_ORDER_C ? dimensions - 1 - step : step;
}

typed_bytes subarray_bytes(const recipe_reader& given) {
  typed_bytes made = given.type();
  for (MPI_Count step = 0; step < given(0); ++step) {
    const MPI_Count dimension = dimension_at(step, given(0), given(4));
    const MPI_Count size = given(1, dimension);
    const MPI_Count length = given(2, dimension);
    const MPI_Count start = given(3, dimension);
    if (size < 0 || length < 0 || start < 0 || start > size - length)
      refuse(MPI_ERR_ARG, "dimension {} has {} elements, and so not {} from {} on", dimension, size,
             length, start);
    made = block_list{}.add(made, product_of(start, made.extent), length).spanning(size, made);
  }
  return made;
}

/// The block size of a distribution: how many consecutive elements a process gets at a time.
MPI_Count distribution_block(MPI_Count how, MPI_Count wanted, MPI_Count size, MPI_Count processes) {
  const MPI_Count even = std::max(size / processes + (size % processes != 0 ? 1 : 0), 1L);
  if (how == MPI_DISTRIBUTE_NONE)
    return even;
  if (how != MPI_DISTRIBUTE_BLOCK && how != MPI_DISTRIBUTE_CYCLIC)
    refuse(MPI_ERR_ARG, "there is no distribution {}", how);
  const MPI_Count least = how == MPI_DISTRIBUTE_BLOCK ? even : 1;
  if (wanted != MPI_DISTRIBUTE_DFLT_DARG && wanted < least)
    refuse(MPI_ERR_ARG, "blocks of {} cannot distribute {} elements among {} processes", wanted,
           size, processes);
  return wanted != MPI_DISTRIBUTE_DFLT_DARG ? wanted : least;
}

typed_bytes darray_bytes(const recipe_reader& given) {
  // The grid of processes is in C's order, whatever the array's is.
  std::vector<MPI_Count> grid_strides{1};
  for (MPI_Count dimension = given(2) - 1; dimension >= 0; --dimension) {
    if (given(6, dimension) <= 0 || given(3, dimension) < 0)
      refuse(MPI_ERR_ARG, "dimension {} has {} elements and {} processes", dimension,
             given(3, dimension), given(6, dimension));
    grid_strides.push_back(product_of(grid_strides.back(), given(6, dimension)));
  }
  if (grid_strides.back() != given(0) || given(1) < 0 || given(1) >= given(0))
    refuse(MPI_ERR_ARG, "the grid has {} processes, but this is to be rank {} of {}",
           grid_strides.back(), given(1), given(0));
  typed_bytes made = given.type();
  for (MPI_Count step = 0; step < given(2); ++step) {
    const MPI_Count dimension = dimension_at(step, given(2), given(7));
    const MPI_Count size = given(3, dimension);
    const MPI_Count processes = given(6, dimension);
    const MPI_Count place =
        given(1) / grid_strides[static_cast<std::size_t>(given(2) - 1 - dimension)] % processes;
    const MPI_Count block =
        distribution_block(given(4, dimension), given(5, dimension), size, processes);
    const MPI_Count cycle = product_of(block, processes);
    const MPI_Count first = place * block;
    const MPI_Count whole = size - first >= block ? (size - first - block) / cycle + 1 : 0;
    const MPI_Count last = sum_of(first, product_of(whole, cycle));
    made =
        block_list{}
            .add(made, product_of(first, made.extent), block, whole, product_of(cycle, made.extent))
            .add(made, product_of(last, made.extent), std::max(size - last, 0L))
            .spanning(size, made);
  }
  return made;
}

typed_bytes bytes_made_by(const recipe& call, MPI_Aint alignment) {
  const recipe_reader given{call};
  switch (call.combiner) {
  case MPI_COMBINER_CONTIGUOUS:
    return block_list{}.add(given.type(), 0, given(0)).finish();
  case MPI_COMBINER_VECTOR:
    return block_list{}
        .add(given.type(), 0, given(1), given(0), product_of(given(2), given.type().extent))
        .finish();
  case MPI_COMBINER_HVECTOR:
    return block_list{}.add(given.type(), 0, given(1), given(0), given(2)).finish();
  case MPI_COMBINER_INDEXED:
  case MPI_COMBINER_INDEXED_BLOCK:
    return indexed_bytes(given, given.type().extent);
  case MPI_COMBINER_HINDEXED:
  case MPI_COMBINER_HINDEXED_BLOCK:
    return indexed_bytes(given, 1);
  case MPI_COMBINER_STRUCT:
    return struct_bytes(given, alignment);
  case MPI_COMBINER_SUBARRAY:
    return subarray_bytes(given);
  case MPI_COMBINER_DARRAY:
    return darray_bytes(given);
  case MPI_COMBINER_RESIZED:
    sum_of(given(0), given(1)); // Refuses an upper bound that overflows.
    return {given.type().map, given(0), given(1)};
  default:
    return given.type();
  }
}

void add_to_signature(datatype& made, const datatype& part, MPI_Count count) {
  if (count == 0 || part.size() == 0)
    return;
  made.element = made.signature.empty() || made.element == part.element ? part.element : nullptr;
  made.basic_elements += count * part.basic_elements;
  made.external_size += count * part.external_size;
  if (!made.signature.empty() && made.signature.back().first == &part)
    made.signature.back().second += count;
  else
    made.signature.emplace_back(&part, count);
}

} // namespace

std::shared_ptr<datatype> build(recipe call) {
  auto made = make<datatype>();
  const recipe_reader given{call};
  const bool is_struct = call.combiner == MPI_COMBINER_STRUCT;
  for (MPI_Count index = 0; index < std::ssize(call.types); ++index)
    if (!is_struct || given(1, index) != 0)
      made->alignment = std::max(made->alignment, given.type(index).alignment);
  static_cast<typed_bytes&>(*made) = bytes_made_by(call, made->alignment);
  for (MPI_Count index = 0; index < std::ssize(call.types); ++index)
    add_to_signature(*made, given.type(index),
                     is_struct ? given(1, index)
                               : made->size() / std::max(given.type().size(), 1L));
  made->is_committed = call.combiner == MPI_COMBINER_DUP && given.type().is_committed;
  made->made_by = std::move(call);
  return made;
}

} // namespace troupe::mpi
