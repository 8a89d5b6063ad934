// The bindings of the commonest calls on a window. As those of messages do, each takes the
// arguments of a C call, and passes whatever is unusual or wrong to the `general` binding.
#pragma once

#include "mpi/one_sided/plain_accesses.hpp"
#include "mpi/point_to_point/quick.hpp"

namespace troupe::mpi::quick {

/// Returns `general()`, unless `attempt(window)` has done the call.
template <class Attempt, class General>
int on_window(const char* call, MPI_Win handle, Attempt attempt, General general) {
  // Threads that share the window would need its mutex, and a register for that.
  if (auto* const through = try_find<window>(handle);
      through != nullptr && !through->mutex.is_needed()) [[likely]] {
    try {
      if (attempt(*through)) [[likely]]
        return MPI_SUCCESS;
    } catch (...) {
      return report_current(call, handle);
    }
  }
  return general();
}

template <auto general, const char* const& call, class Count>
int put(const void* from, Count count, MPI_Datatype type, int rank, MPI_Aint place, Count its_count,
        MPI_Datatype its_type, MPI_Win handle) {
  return on_window(
      call, handle,
      [=](window& through) {
        return plain::put({from, count, type}, {rank, place, its_count, its_type}, through);
      },
      [=] { return general(from, count, type, rank, place, its_count, its_type, handle); });
}

template <auto general, const char* const& call, class Count>
int get(void* into, Count count, MPI_Datatype type, int rank, MPI_Aint place, Count its_count,
        MPI_Datatype its_type, MPI_Win handle) {
  return on_window(
      call, handle,
      [=](window& through) {
        return plain::get({into, count, type}, {rank, place, its_count, its_type}, through);
      },
      [=] { return general(into, count, type, rank, place, its_count, its_type, handle); });
}

template <auto general, const char* const& call, class Count>
int accumulate(const void* from, Count count, MPI_Datatype type, int rank, MPI_Aint place,
               Count its_count, MPI_Datatype its_type, MPI_Op how, MPI_Win handle) {
  return on_window(
      call, handle,
      [=](window& through) {
        return plain::accumulate({from, count, type}, nullptr, {rank, place, its_count, its_type},
                                 how, through);
      },
      [=] { return general(from, count, type, rank, place, its_count, its_type, how, handle); });
}

template <auto general, const char* const& call>
int fetch_and_op(const void* from, void* into, MPI_Datatype type, int rank, MPI_Aint place,
                 MPI_Op how, MPI_Win handle) {
  return on_window(
      call, handle,
      [=](window& through) {
        const data result{into, 1, type};
        return plain::accumulate({from, 1, type}, &result, {rank, place, 1, type}, how, through);
      },
      [=] { return general(from, into, type, rank, place, how, handle); });
}

template <auto general, const char* const& call>
int flush(int rank, MPI_Win handle) {
  return on_window(
      call, handle, [=](window& through) { return plain::flush(rank, through); },
      [=] { return general(rank, handle); });
}

} // namespace troupe::mpi::quick
