#pragma once

#include <troupe/reduction.hpp>

#include "mpi/datatypes/datatype.hpp"

namespace troupe::mpi {

struct reduce_op : object {
  static constexpr handle_kind kind{MPI_OP_NULL, MPI_ERR_OP, "operator"};

  /// MPICH's C++ bindings call their functions through this.
  using proxy = void(void* in, void* inout, int count, MPI_Datatype type,
                     MPI_User_function* function);

  // One that a user has made has one of these two.
  MPI_User_function* function = nullptr;
  MPI_User_function_c* large_function = nullptr;
  proxy* through = nullptr;
  bool commutes = true;
};

/// How `how` combines the packed bytes of items of `type`. Refuses if it is not defined for them.
byte_operator operator_on(reduce_op& how, datatype& type);

/// One of the engine's own operators.
struct builtin_reduction {
  element_type type;
  reduction how;

  byte_operator on_bytes() const noexcept { return {type, how}; }
};

/// The same as `operator_on` for a predefined type, if the engine has it.
std::optional<builtin_reduction> builtin_for(MPI_Op how, const datatype& element) noexcept;

/// Makes `memory` the reduction of `operand`, on the left, with itself. Neither need be aligned.
void combine_into(const layout& memory, const byte_operator& how,
                  std::span<const std::byte> operand);

} // namespace troupe::mpi
