#pragma once

#include <vector>

#include <troupe/device.hpp>
#include <troupe/type_map.hpp>

#include "mpi/objects/attributes.hpp"
#include "mpi/point_to_point/quick_tables.hpp"

namespace troupe::mpi {

struct datatype;

/// How a predefined type is reduced and converted.
enum class family : std::uint8_t {
  derived,
  marker, ///< `MPI_LB` and `MPI_UB`.
  byte,
  logical,
  signed_integer,
  unsigned_integer,
  real,     ///< IEEE's formats, of any size.
  extended, ///< `long double`.
  brain_float,
  pair, ///< A value and an index.
};

/// A type's bytes, and the bounds by which its items follow one another.
struct typed_bytes {
  type_map map;
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
};

/// The call that has made a type, as `MPI_Type_get_contents` returns it.
struct recipe {
  /// Which array a value goes into. With `is_large`, counts and addresses go into the large counts.
  enum class role : std::uint8_t { integer, count, address };

  struct argument {
    role is;
    std::vector<MPI_Count> values;
  };

  int combiner = MPI_COMBINER_NAMED;
  std::vector<argument> arguments = {};
  std::vector<std::shared_ptr<datatype>> types = {};
  bool is_large = false;
};

struct datatype : attribute_holder, typed_bytes {
  static constexpr handle_kind kind{MPI_DATATYPE_NULL, MPI_ERR_TYPE, "datatype"};

  MPI_Count size() const noexcept { return static_cast<MPI_Count>(map.size()); }

  /// The bytes of `count` items. Refuses a type that has not been committed.
  type_map items(MPI_Count count) const;

  recipe made_by;
  /// The types of its bytes in their order, each with a count. Empty for a basic type.
  std::vector<std::pair<const datatype*, MPI_Count>> signature;
  const datatype* element = nullptr; ///< The predefined type of all its bytes, if there is one.
  MPI_Count basic_elements = 0;
  MPI_Aint alignment = 1;
  family is = family::derived;
  bool is_complex = false;
  MPI_Count external_size = 0; ///< In external32.
  bool is_committed = false;
};

/// Checks the arguments in `call`, and makes a type, which keeps `call`.
std::shared_ptr<datatype> build(recipe call);

/// Turns off the paths for plain buffers, so that every buffer is checked for being on a GPU. Call
/// it before any buffer is used.
void expect_device_pointers() noexcept;
bool takes_device_pointers() noexcept;

/// `memory`, as a GPU's if it lies on one and the program may pass such pointers.
inline layout wherever(const layout& memory) {
  return takes_device_pointers() ? locate(memory) : memory;
}

/// A buffer, a count and a datatype as a call has given them. They may be wrong.
struct data {
  data(const void* first, MPI_Count items, MPI_Datatype handle) noexcept
      : address{static_cast<std::byte*>(const_cast<void*>(first))}, count{items}, type{handle} {}

  /// Whether it is an ordinary array of a predefined type, so that `bytes` will do.
  bool is_plain() const noexcept {
    constexpr auto longest = MPI_Count{1} << 31;
    return tables.plain_types[quick_tables::place_of(type)] == type &&
           reinterpret_cast<std::intptr_t>(address) > 0 && count >= 0 && count < longest;
  }

  /// The ABI has the size of such a type in its handle.
  std::span<std::byte> bytes() const noexcept {
    return {address, static_cast<std::size_t>(count) * (static_cast<unsigned>(type) >> 8 & 0xff)};
  }

  /// Checks the buffer, the count and the datatype.
  layout memory() const { return is_plain() ? layout{bytes()} : any_memory(); }

  bool is_in_place() const noexcept { return reinterpret_cast<std::intptr_t>(address) == -1; }

  /// `length` items from the item `first` on.
  data part(MPI_Count first, MPI_Count length) const;

  std::byte* address;
  MPI_Count count;
  MPI_Datatype type;

private:
  layout any_memory() const;
};

/// Refuses a sum or a product that overflows.
MPI_Count sum_of(MPI_Count one, MPI_Count other);
MPI_Count product_of(MPI_Count one, MPI_Count other);

/// `address` moved by `offset`. It may be `MPI_BOTTOM`.
inline std::byte* moved(const void* address, MPI_Aint offset) noexcept {
  return std::bit_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) +
                                   static_cast<std::uintptr_t>(offset));
}

} // namespace troupe::mpi
