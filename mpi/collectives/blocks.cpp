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

std::optional<std::span<std::byte>> blocks::plain_at(int index) const {
  const MPI_Count length = lengths[index];
  if (length == 0)
    return std::span<std::byte>{};
  const MPI_Datatype type = has_types ? (&out(types, "an array of datatypes"))[index] : all.type;
  const data block{all.address, length, type};
  const MPI_Count unit = has_types ? 1 : std::ssize(data{all.address, 1, type}.bytes());
  MPI_Aint offset = 0;
  if (!block.is_plain() || __builtin_mul_overflow(starts[index], unit, &offset))
    return std::nullopt;
  return std::span{moved(all.address, offset), block.bytes().size()};
}

[[gnu::flatten]] std::optional<std::span<std::byte>> blocks::adjoining(int count,
                                                                       counts& sizes) const {
  if (is_regular)
    return std::nullopt;
  std::span<std::byte> whole;
  bool adjoin = true;
  sizes.assign(count, [&](int index) -> std::int64_t {
    const auto block = plain_at(index);
    adjoin = adjoin && block &&
             (whole.empty() || block->empty() || block->data() == whole.data() + whole.size());
    if (!adjoin)
      return 0;
    whole = {whole.empty() ? block->data() : whole.data(), whole.size() + block->size()};
    return std::ssize(*block);
  });
  return adjoin ? std::optional{whole} : std::nullopt;
}

layout blocks::joined(int count, counts& sizes) const {
  if (const auto whole = adjoining(count, sizes))
    return layout{*whole};
  std::vector<type_map::part> parts;
  sizes.assign(count, [&](int index) -> std::int64_t {
    const data block = at(index);
    if (block.count == 0)
      return 0;
    const auto& type = find<datatype>(block.type);
    // Checks the block as a whole, which costs no memory if it is contiguous.
    const auto size = static_cast<std::int64_t>(block.memory().size());
    parts.push_back({reinterpret_cast<std::int64_t>(block.address), type.map,
                     static_cast<std::uint64_t>(block.count), type.extent});
    return size;
  });
  return wherever(type_map{parts}.at(static_cast<void*>(nullptr)));
}

} // namespace troupe::mpi
