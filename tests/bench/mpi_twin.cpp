// The workloads of `troupe bench --plain`, over MPI: mpirun -n 2 --bind-to core mpi_twin

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include <mpi.h>

#include "cli/bench/workloads.hpp"

namespace {

int count_of(std::size_t size) {
  return static_cast<int>(size);
}

class mpi_pair {
public:
  using request = MPI_Request;

  explicit mpi_pair(int rank) : other_{1 - rank} {}

  int rank() const { return 1 - other_; }

  // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the caller waits for these.
  request start_send(std::span<char> data, unsigned tag) const {
    request started{};
    MPI_Isend(data.data(), count_of(data.size()), MPI_BYTE, other_, count_of(tag), MPI_COMM_WORLD,
              &started);
    return started;
  }

  request start_recv(std::span<char> data, unsigned tag) const {
    request started{};
    MPI_Irecv(data.data(), count_of(data.size()), MPI_BYTE, other_, count_of(tag), MPI_COMM_WORLD,
              &started);
    return started;
  }
  // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

  static void wait_all(std::vector<request>& requests) {
    MPI_Waitall(count_of(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  }

  void send(std::span<char> data) const {
    MPI_Send(data.data(), count_of(data.size()), MPI_BYTE, other_, 0, MPI_COMM_WORLD);
  }

  void recv(std::span<char> data) const {
    MPI_Recv(data.data(), count_of(data.size()), MPI_BYTE, other_, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
  }

  static void barrier() { MPI_Barrier(MPI_COMM_WORLD); }

  static void sum(const std::vector<double>& in, std::vector<double>& out) {
    MPI_Allreduce(in.data(), out.data(), count_of(in.size()), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }

  auto strided_exchange(std::span<double> from, std::span<double> to, std::size_t count,
                        std::size_t stride) const {
    const std::shared_ptr<MPI_Datatype> type{new MPI_Datatype, [](MPI_Datatype* freed) {
                                               MPI_Type_free(freed);
                                               delete freed;
                                             }};
    MPI_Type_vector(count_of(count), 1, count_of(stride), MPI_DOUBLE, type.get());
    MPI_Type_commit(type.get());
    return [from, to, type, other = other_] {
      MPI_Sendrecv(from.data(), 1, *type, other, 0, to.data(), 1, *type, other, 0, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE);
    };
  }

private:
  int other_;
};

} // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size == 2) {
    mpi_pair pair{rank};
    const int scale = argc > 1 ? std::max(1, std::atoi(argv[1])) : 1;
    troupe::cli::workloads{pair, scale}.run(troupe::cli::print_plain);
  } else if (rank == 0) {
    std::fprintf(stderr, "mpi_twin needs 2 ranks, not %d\n", size);
  }
  MPI_Finalize();
  return size == 2 ? 0 : 1;
}
