#include "mpi/datatypes/datatype.hpp"

#include "implementations.hpp"

namespace troupe::mpi {
namespace {

struct envelope {
  std::vector<MPI_Count> integers;
  std::vector<MPI_Count> addresses;
  std::vector<MPI_Count> large_counts;
};

envelope envelope_of(const recipe& call) {
  envelope all;
  for (const auto& [is, values] : call.arguments) {
    std::vector<MPI_Count>& usual = is == recipe::role::address ? all.addresses : all.integers;
    std::ranges::copy(values, std::back_inserter(call.is_large && is != recipe::role::integer
                                                     ? all.large_counts
                                                     : usual));
  }
  return all;
}

void require_small_form(const datatype& asked) {
  if (asked.made_by.is_large)
    refuse(MPI_ERR_TYPE,
           "the datatype was made with large counts, so use the call that ends in _c");
}

template <class T>
void give_contents(const std::vector<MPI_Count>& values, T* to, MPI_Count room, const char* name) {
  if (room < std::ssize(values))
    refuse(MPI_ERR_ARG, "{} has room for {}, but needs {}", name, room, values.size());
  std::ranges::transform(values, array_of(to, std::ssize(values), name).begin(),
                         [](MPI_Count each) { return static_cast<T>(each); });
}

} // namespace

MPI_Count sum_of(MPI_Count one, MPI_Count other) {
  MPI_Count result = 0;
  if (__builtin_add_overflow(one, other, &result))
    refuse(MPI_ERR_ARG, "a size or a displacement overflows, as the sum of {} and {}", one, other);
  return result;
}

MPI_Count product_of(MPI_Count one, MPI_Count other) {
  MPI_Count result = 0;
  if (__builtin_mul_overflow(one, other, &result))
    refuse(MPI_ERR_ARG, "a size or a displacement overflows, as {} times {}", one, other);
  return result;
}

type_map datatype::items(MPI_Count count) const {
  if (!is_committed)
    refuse(MPI_ERR_TYPE, "the datatype has not been committed; call MPI_Type_commit first");
  return map.repeated(static_cast<std::uint64_t>(counted(count, "a count")), extent);
}

layout data::any_memory() const {
  // Programs that have nothing to send often have no type for it either.
  if (count == 0 && type == MPI_DATATYPE_NULL)
    return {};
  const type_map all = find<datatype>(type).items(count);
  if (all.size() == 0)
    return {};
  if (is_in_place())
    refuse(MPI_ERR_BUFFER, "MPI_IN_PLACE cannot stand for this buffer");
  if (address == nullptr && all.lower() == 0)
    refuse(MPI_ERR_BUFFER, "the buffer of {} bytes is null", all.size());
  return wherever(all.at(address));
}

static constinit bool expects_device_pointers = false;

void expect_device_pointers() noexcept {
  expects_device_pointers = true;
  tables.plain_types = {1}; // No type matches its place now; see `quick_tables::place_of`.
}

bool takes_device_pointers() noexcept {
  return expects_device_pointers;
}

data data::part(MPI_Count first, MPI_Count length) const {
  if (length == 0 || is_in_place())
    return {address, length, type};
  return {moved(address, product_of(first, find<datatype>(type).extent)), length, type};
}

void type_commit(MPI_Datatype& handle) {
  // Threads may commit a predefined type at once.
  if (auto& found = find<datatype>(handle); !found.is_committed)
    found.is_committed = true;
}

void type_free(MPI_Datatype& handle) {
  free_holder<datatype>(handle);
}

void type_size(datatype& asked, MPI_Count& size) {
  size = asked.size();
}

void type_get_extent(datatype& asked, MPI_Aint& lower, MPI_Aint& extent) {
  lower = asked.lower;
  extent = asked.extent;
}

void type_get_true_extent(datatype& asked, MPI_Aint& lower, MPI_Aint& extent) {
  lower = asked.map.lower();
  extent = asked.map.upper() - lower;
}

void type_extent(datatype& asked, MPI_Aint& extent) {
  extent = asked.extent;
}

void type_lb(datatype& asked, MPI_Aint& lower) {
  lower = asked.lower;
}

void type_ub(datatype& asked, MPI_Aint& upper) {
  upper = asked.lower + asked.extent;
}

void type_get_envelope_c(datatype& asked, MPI_Count& integers, MPI_Count& addresses,
                         MPI_Count& large_counts, MPI_Count& types, int& combiner) {
  const envelope all = envelope_of(asked.made_by);
  integers = std::ssize(all.integers);
  addresses = std::ssize(all.addresses);
  large_counts = std::ssize(all.large_counts);
  types = std::ssize(asked.made_by.types);
  combiner = asked.made_by.combiner;
}

void type_get_envelope(datatype& asked, int& integers, int& addresses, int& types, int& combiner) {
  require_small_form(asked);
  MPI_Count none = 0;
  type_get_envelope_c(asked, widened(&integers, ""), widened(&addresses, ""), none,
                      widened(&types, ""), combiner);
}

void type_get_contents_c(datatype& asked, MPI_Count integer_room, MPI_Count address_room,
                         MPI_Count count_room, MPI_Count type_room, int* integers,
                         MPI_Aint* addresses, MPI_Count* large_counts, MPI_Datatype* types) {
  const recipe& call = asked.made_by;
  if (call.combiner == MPI_COMBINER_NAMED)
    refuse(MPI_ERR_TYPE, "{} is predefined, and so has no contents", asked.name);
  const envelope all = envelope_of(call);
  give_contents(all.integers, integers, integer_room, "array_of_integers");
  give_contents(all.addresses, addresses, address_room, "array_of_addresses");
  give_contents(all.large_counts, large_counts, count_room, "array_of_large_counts");
  give_contents(std::vector<MPI_Count>(call.types.size()), types, type_room, "array_of_datatypes");
  std::ranges::transform(call.types, types, [](const auto& each) { return hand_out(*each); });
}

void type_get_contents(datatype& asked, int integer_room, int address_room, int type_room,
                       int* integers, MPI_Aint* addresses, MPI_Datatype* types) {
  require_small_form(asked);
  type_get_contents_c(asked, integer_room, address_room, 0, type_room, integers, addresses, nullptr,
                      types);
}

void get_address(const void* location, MPI_Aint& address) {
  address = reinterpret_cast<MPI_Aint>(location);
}

MPI_Aint aint_add(MPI_Aint base, MPI_Aint offset) {
  return static_cast<MPI_Aint>(static_cast<std::uintptr_t>(base) +
                               static_cast<std::uintptr_t>(offset));
}

MPI_Aint aint_diff(MPI_Aint one, MPI_Aint other) {
  return static_cast<MPI_Aint>(static_cast<std::uintptr_t>(one) -
                               static_cast<std::uintptr_t>(other));
}

} // namespace troupe::mpi
