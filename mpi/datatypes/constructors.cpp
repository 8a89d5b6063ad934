// The calls that make datatypes. Each writes down its arguments as a recipe.

#include "implementations.hpp"
#include "mpi/datatypes/datatype.hpp"

namespace troupe::mpi {
namespace {

using role = recipe::role;

recipe::argument one(role is, MPI_Count value) {
  return {is, {value}};
}

recipe::argument many(role is, integers values, MPI_Count length) {
  recipe::argument all{is, std::vector<MPI_Count>(static_cast<std::size_t>(length))};
  for (MPI_Count index = 0; MPI_Count & each : all.values)
    each = values[index++];
  return all;
}

MPI_Datatype derive(int combiner, std::vector<recipe::argument> arguments, datatype& old,
                    bool is_large) {
  return hand_out(*build({combiner, std::move(arguments), {share(old)}, is_large}));
}

void require_dimensions(int count) {
  if (count <= 0)
    refuse(MPI_ERR_DIMS, "an array cannot have {} dimensions", count);
}

} // namespace

void type_contiguous(MPI_Count count, datatype& old, MPI_Datatype& made, bool is_large) {
  made = derive(MPI_COMBINER_CONTIGUOUS, {one(role::count, count)}, old, is_large);
}

void type_vector(MPI_Count count, MPI_Count length, MPI_Count stride, datatype& old,
                 MPI_Datatype& made, bool is_large) {
  made = derive(MPI_COMBINER_VECTOR,
                {one(role::count, count), one(role::count, length), one(role::count, stride)}, old,
                is_large);
}

void type_create_hvector(MPI_Count count, MPI_Count length, MPI_Aint stride, datatype& old,
                         MPI_Datatype& made, bool is_large) {
  made = derive(MPI_COMBINER_HVECTOR,
                {one(role::count, count), one(role::count, length), one(role::address, stride)},
                old, is_large);
}

void type_indexed(MPI_Count count, integers lengths, integers offsets, datatype& old,
                  MPI_Datatype& made, bool is_large) {
  made = derive(MPI_COMBINER_INDEXED,
                {one(role::count, count), many(role::count, lengths, count),
                 many(role::count, offsets, count)},
                old, is_large);
}

void type_create_hindexed(MPI_Count count, integers lengths, integers offsets, datatype& old,
                          MPI_Datatype& made, bool is_large) {
  made = derive(MPI_COMBINER_HINDEXED,
                {one(role::count, count), many(role::count, lengths, count),
                 many(role::address, offsets, count)},
                old, is_large);
}

void type_create_indexed_block(MPI_Count count, MPI_Count length, integers offsets, datatype& old,
                               MPI_Datatype& made, bool is_large) {
  made =
      derive(MPI_COMBINER_INDEXED_BLOCK,
             {one(role::count, count), one(role::count, length), many(role::count, offsets, count)},
             old, is_large);
}

void type_create_hindexed_block(MPI_Count count, MPI_Count length, integers offsets, datatype& old,
                                MPI_Datatype& made, bool is_large) {
  made = derive(
      MPI_COMBINER_HINDEXED_BLOCK,
      {one(role::count, count), one(role::count, length), many(role::address, offsets, count)}, old,
      is_large);
}

void type_create_struct(MPI_Count count, integers lengths, integers offsets,
                        const MPI_Datatype* types, MPI_Datatype& made, bool is_large) {
  recipe call{MPI_COMBINER_STRUCT,
              {one(role::count, count), many(role::count, lengths, count),
               many(role::address, offsets, count)},
              {},
              is_large};
  for (const MPI_Datatype each : array_of(types, count, "array_of_types"))
    call.types.push_back(share(find<datatype>(each)));
  made = hand_out(*build(std::move(call)));
}

void type_create_subarray(int dimensions, integers sizes, integers lengths, integers starts,
                          int order, datatype& old, MPI_Datatype& made, bool is_large) {
  require_dimensions(dimensions);
  made = derive(MPI_COMBINER_SUBARRAY,
                {one(role::integer, dimensions), many(role::count, sizes, dimensions),
                 many(role::count, lengths, dimensions), many(role::count, starts, dimensions),
                 one(role::integer, order)},
                old, is_large);
}

void type_create_darray(int size, int rank, int dimensions, integers sizes,
                        const int* distributions, const int* block_sizes, const int* processes,
                        int order, datatype& old, MPI_Datatype& made, bool is_large) {
  require_dimensions(dimensions);
  made =
      derive(MPI_COMBINER_DARRAY,
             {one(role::integer, size), one(role::integer, rank), one(role::integer, dimensions),
              many(role::count, sizes, dimensions), many(role::integer, distributions, dimensions),
              many(role::integer, block_sizes, dimensions),
              many(role::integer, processes, dimensions), one(role::integer, order)},
             old, is_large);
}

void type_create_resized(datatype& old, MPI_Aint lower, MPI_Aint extent, MPI_Datatype& made,
                         bool is_large) {
  made = derive(MPI_COMBINER_RESIZED, {one(role::address, lower), one(role::address, extent)}, old,
                is_large);
}

void type_dup(datatype& old, MPI_Datatype& made) {
  made = MPI_DATATYPE_NULL;
  const auto copy = build({MPI_COMBINER_DUP, {}, {share(old)}});
  copy_attributes(old, *copy);
  made = hand_out(*copy);
}

} // namespace troupe::mpi
