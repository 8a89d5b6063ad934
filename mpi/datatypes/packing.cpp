#include "mpi/datatypes/packing.hpp"

#include <cstring>

#include "implementations.hpp"
#include "mpi/datatypes/quad.hpp"

namespace troupe::mpi {
namespace {

/// Calls `convert(basic, count)` for each run of one basic type in `items` of `type`.
template <class Convert>
void for_each_run(const datatype& type, MPI_Count items, Convert& convert) {
  if (type.element != nullptr && type.element->is != family::pair)
    return convert(*type.element, items * type.basic_elements);
  for (MPI_Count item = 0; item < items; ++item)
    for (const auto& [part, count] : type.signature)
      for_each_run(*part, count, convert);
}

/// Calls `convert(family, native bytes, external bytes)` for each number. A complex value counts
/// as two numbers.
template <class Convert>
void for_each_number(const datatype& type, std::size_t native_bytes, Convert convert) {
  auto numbers = [&](const datatype& basic, MPI_Count count) {
    const MPI_Count parts = basic.is_complex ? 2 : 1;
    for (MPI_Count left = count * parts; left != 0; --left)
      convert(basic.is, static_cast<std::size_t>(basic.size() / parts),
              static_cast<std::size_t>(basic.external_size / parts));
  };
  if (native_bytes != 0)
    for_each_run(type, static_cast<MPI_Count>(native_bytes) / type.size(), numbers);
}

using number_bytes = std::array<std::byte, 16>;

template <class From, class To>
void change_format(number_bytes& number) noexcept {
  From old{};
  std::memcpy(&old, number.data(), sizeof old);
  const auto changed = static_cast<To>(old);
  std::memcpy(number.data(), &changed, sizeof changed);
}

/// The `bytes` of a packed buffer of `size` from `position` on. Moves `position` past them.
layout take_room(const void* all, MPI_Count size, MPI_Count& position, MPI_Count bytes) {
  if (position < 0 || position > size || bytes > size - position)
    refuse(position < 0 ? MPI_ERR_ARG : MPI_ERR_TRUNCATE,
           "the packed buffer has {} bytes, and so not {} from position {} on", size, bytes,
           position);
  if (all == nullptr && bytes != 0)
    refuse(MPI_ERR_BUFFER, "the packed buffer is null");
  return wherever(std::span{moved(all, std::exchange(position, position + bytes)),
                            static_cast<std::size_t>(bytes)});
}

const datatype& external_type(std::string_view representation, MPI_Datatype type) {
  if (representation != "external32")
    refuse(MPI_ERR_UNSUPPORTED_DATAREP, "it takes only \"external32\", and not {:?}",
           representation);
  return find<datatype>(type);
}

} // namespace

buffer packed(const const_layout& memory) {
  buffer copy{memory.size()};
  if (!copy.empty())
    memory.gather(0, copy);
  return copy;
}

void copy_between(const const_layout& from, const layout& to, std::uint64_t bytes) {
  if (bytes == 0)
    return;
  if (to.contiguous())
    return from.gather(0, to.block_at(0).first(bytes));
  if (from.memory() != address_space::host ||
      (to.memory() != address_space::host && !from.contiguous()))
    return to.scatter(0, packed(from.part(0, bytes)));
  for (std::uint64_t done = 0; done < bytes;) {
    const auto block = from.block_at(done);
    to.scatter(done, block.first(std::min(block.size(), bytes - done)));
    done += block.size();
  }
}

// Numbers are little-endian here, and big-endian in external32, where some are also shorter.

void to_external32(const datatype& type, std::span<const std::byte> native, std::byte* external) {
  const std::byte* next = native.data();
  for_each_number(type, native.size(), [&](family is, std::size_t own, std::size_t theirs) {
    number_bytes number{};
    std::copy_n(std::exchange(next, next + own), own, number.begin());
    if (is == family::extended)
      change_format<long double, quad>(number);
    external = std::reverse_copy(number.data(), number.data() + theirs, external);
  });
}

void from_external32(const datatype& type, const std::byte* external, std::span<std::byte> native) {
  std::byte* next = native.data();
  for_each_number(type, native.size(), [&](family is, std::size_t own, std::size_t theirs) {
    number_bytes number{};
    if (is == family::signed_integer && *external >= std::byte{0x80})
      number.fill(std::byte{0xff});
    std::reverse_copy(external, external + theirs, number.begin());
    external += theirs;
    if (is == family::extended)
      change_format<quad, long double>(number);
    next = std::copy_n(number.begin(), own, next);
  });
}

void pack(const data& from, void* to, MPI_Count size, MPI_Count& position,
          communicator& /*ranks*/) {
  const layout memory = from.memory();
  copy_between(memory, take_room(to, size, position, static_cast<MPI_Count>(memory.size())),
               memory.size());
}

void unpack(const void* from, MPI_Count size, MPI_Count& position, const data& to,
            communicator& /*ranks*/) {
  const layout memory = to.memory();
  copy_between(take_room(from, size, position, static_cast<MPI_Count>(memory.size())), memory,
               memory.size());
}

void pack_size(MPI_Count count, datatype& type, communicator& /*ranks*/, MPI_Count& size) {
  size = product_of(count, type.size());
}

void pack_external(std::string_view representation, const data& from, void* to, MPI_Aint size,
                   MPI_Aint& position) {
  const datatype& type = external_type(representation, from.type);
  const buffer native = packed(from.memory());
  const layout room = take_room(to, size, position, from.count * type.external_size);
  buffer external{room.size()};
  to_external32(type, native, external.data());
  copy_between(external, room, room.size());
}

void unpack_external(std::string_view representation, const void* from, MPI_Aint size,
                     MPI_Aint& position, const data& to) {
  const datatype& type = external_type(representation, to.type);
  const layout memory = to.memory();
  buffer native{memory.size()};
  from_external32(
      type, packed(take_room(from, size, position, to.count * type.external_size)).data(), native);
  if (!native.empty())
    memory.scatter(0, native);
}

void pack_external_size(std::string_view representation, MPI_Count count, datatype& type,
                        MPI_Aint& size) {
  size = product_of(count, external_type(representation, type.handle).external_size);
}

} // namespace troupe::mpi
