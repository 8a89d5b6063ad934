#include "mpi/files/representation.hpp"

#include <strings.h>

#include <map>

#include "implementations.hpp"
#include "mpi/datatypes/packing.hpp"

namespace troupe::mpi {
namespace {

/// Programs spell the names of representations in either case.
struct by_letters {
  bool operator()(const std::string& one, const std::string& other) const noexcept {
    return ::strcasecmp(one.c_str(), other.c_str()) < 0;
  }
};

using representations = std::map<std::string, std::shared_ptr<const representation>, by_letters>;

representation external32() {
  return {std::mem_fn(&datatype::external_size),
          [](const data& memory, std::span<std::byte> stored) {
            to_external32(find<datatype>(memory.type), packed(memory.memory()), stored.data());
          },
          [](const data& memory, std::span<std::byte> stored) {
            const layout into = memory.memory();
            buffer native{into.size()};
            from_external32(find<datatype>(memory.type), stored.data(), native);
            into.scatter(0, native);
          }};
}

/// Under `objects_mutex`.
representations& known_representations() {
  static representations& all =
      *new representations{{"native", nullptr},
                           {"internal", nullptr},
                           {"external32", std::make_shared<const representation>(external32())}};
  return all;
}

template <class Count>
representation::conversion users_conversion(int (*function)(void*, MPI_Datatype, Count, void*,
                                                            MPI_Offset, void*),
                                            void* state) {
  if (function == nullptr)
    return {};
  return [=](const data& memory, std::span<std::byte> stored) {
    const MPI_Count elements = memory.count * find<datatype>(memory.type).basic_elements;
    if (!std::in_range<Count>(elements) ||
        function(memory.address, memory.type, static_cast<Count>(elements), stored.data(), 0,
                 state) != MPI_SUCCESS)
      refuse(MPI_ERR_CONVERSION, "the conversion of {} elements has failed", elements);
  };
}

template <class Conversion>
void add_representation(std::string_view name, Conversion* read, Conversion* write,
                        MPI_Datarep_extent_function* extent, void* state) {
  out(extent, "dtype_file_extent_fn");
  if (name.empty() || name.size() >= MPI_MAX_DATAREP_STRING)
    refuse(MPI_ERR_ARG, "its name has {} characters", name.size());
  const auto size_of = [=](const datatype& type) {
    MPI_Aint bytes = 0;
    if (extent(type.handle, &bytes, state) != MPI_SUCCESS || bytes < 0)
      refuse(MPI_ERR_CONVERSION, "the extent function has failed for {}", type.name);
    return bytes;
  };
  const auto made = std::make_shared<const representation>(
      representation{size_of, users_conversion(write, state), users_conversion(read, state)});
  const std::lock_guard lock{objects_mutex()};
  if (!known_representations().emplace(name, made).second)
    refuse(MPI_ERR_DUP_DATAREP, "there is a representation {:?} already", name);
}

} // namespace

std::shared_ptr<const representation> find_representation(std::string_view name) {
  const std::lock_guard lock{objects_mutex()};
  const auto found = known_representations().find(std::string{name});
  if (found == known_representations().end())
    refuse(MPI_ERR_UNSUPPORTED_DATAREP, "there is no representation {:?}", name);
  return found->second;
}

std::shared_ptr<datatype> as_stored(datatype& type, const representation* how) {
  if (how == nullptr || type.is == family::marker)
    return share(type);
  recipe call = type.made_by;
  if (type.is_predefined)
    call = {MPI_COMBINER_CONTIGUOUS,
            {{recipe::role::count, {how->size_of(*type.element)}}},
            {share(find<datatype>(MPI_BYTE))}};
  else
    for (std::shared_ptr<datatype>& each : call.types)
      each = as_stored(*each, how);
  return build(std::move(call));
}

void register_datarep(std::string_view name, MPI_Datarep_conversion_function* read,
                      MPI_Datarep_conversion_function* write, MPI_Datarep_extent_function* extent,
                      void* state) {
  add_representation(name, read, write, extent, state);
}

void register_datarep_c(std::string_view name, MPI_Datarep_conversion_function_c* read,
                        MPI_Datarep_conversion_function_c* write,
                        MPI_Datarep_extent_function* extent, void* state) {
  add_representation(name, read, write, extent, state);
}

} // namespace troupe::mpi
