#include "mpi/collectives/blocks.hpp"

namespace troupe::mpi {

data blocks::at(int index) const {
  if (is_regular)
    return all.part(product_of(index, all.count), all.count);
  if (!has_types)
    return all.part(starts[index], lengths[index]);
  if (lengths[index] == 0)
    return {nullptr, 0, MPI_BYTE};
  return {all.is_in_place() ? all.address : moved(all.address, starts[index]), lengths[index],
          (&out(types, "an array of datatypes"))[index]};
}

std::optional<data> blocks::adjoining(int count) const {
  if (is_regular || has_types || !all.is_plain())
    return std::nullopt;
  const MPI_Count first = starts[0];
  MPI_Count next = first;
  for (int index = 0; index < count; ++index) {
    const MPI_Count length = lengths[index];
    if (length < 0 || (length != 0 && starts[index] != next))
      return std::nullopt;
    next = sum_of(next, length);
  }
  return all.part(first, next - first);
}

std::pair<layout, counts> blocks::joined(int count) const {
  std::vector<std::int64_t> sizes(static_cast<std::size_t>(count));
  if (const std::optional<data> whole = adjoining(count)) {
    const auto item = std::ssize(data{all.address, 1, all.type}.bytes());
    for (int index = 0; std::int64_t & size : sizes)
      size = lengths[index++] * item;
    return {whole->memory(), sizes};
  }
  std::vector<type_map::part> parts;
  for (int index = 0; std::int64_t & size : sizes) {
    const data block = at(index++);
    if (block.count == 0)
      continue;
    const auto& type = find<datatype>(block.type);
    // Checks the block as a whole, which costs no memory if it is contiguous.
    size = static_cast<std::int64_t>(block.memory().size());
    parts.push_back({reinterpret_cast<std::int64_t>(block.address), type.map,
                     static_cast<std::uint64_t>(block.count), type.extent});
  }
  return {wherever(type_map{parts}.at(static_cast<void*>(nullptr))), sizes};
}

} // namespace troupe::mpi
