// The workloads of `troupe bench --plain`, over MPI: mpirun -n 2 --bind-to core mpi_twin
//
// The rows of threads need --threads, since MPI_THREAD_MULTIPLE slows all the others. With
// --collectives, any number of ranks run only those rows. --lanes, --streams and --sweep are as
// for `troupe bench`.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>

#include <mpi.h>

#include "cli/bench/blocks.hpp"
#include "cli/bench/lanes.hpp"
#include "cli/bench/workloads.hpp"

namespace {

int count_of(std::size_t size) {
  return static_cast<int>(size);
}

class mpi_ranks {
public:
  mpi_ranks() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  int rank() const { return rank_; }
  int size() const { return size_; }
  static void barrier() { MPI_Barrier(MPI_COMM_WORLD); }

  using values = std::span<double>;

  static void broadcast(int root, values data) {
    MPI_Bcast(data.data(), count_of(data.size()), MPI_DOUBLE, root, MPI_COMM_WORLD);
  }

  static void scatter(int root, values in, values out) {
    const int each = count_of(out.size());
    MPI_Scatter(in.data(), each, MPI_DOUBLE, out.data(), each, MPI_DOUBLE, root, MPI_COMM_WORLD);
  }

  static void gather(int root, values in, values out) {
    const int each = count_of(in.size());
    MPI_Gather(in.data(), each, MPI_DOUBLE, out.data(), each, MPI_DOUBLE, root, MPI_COMM_WORLD);
  }

  static void allgather(values in, values out) {
    const int each = count_of(in.size());
    MPI_Allgather(in.data(), each, MPI_DOUBLE, out.data(), each, MPI_DOUBLE, MPI_COMM_WORLD);
  }

  void alltoall(values in, values out) const {
    const int each = count_of(in.size()) / size_;
    MPI_Alltoall(in.data(), each, MPI_DOUBLE, out.data(), each, MPI_DOUBLE, MPI_COMM_WORLD);
  }

  static void reduce(int root, values in, values out) {
    MPI_Reduce(in.data(), out.data(), count_of(in.size()), MPI_DOUBLE, MPI_SUM, root,
               MPI_COMM_WORLD);
  }

  static void allreduce(values in, values out) {
    MPI_Allreduce(in.data(), out.data(), count_of(in.size()), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }

  static void reduce_scatter(values in, values out) {
    MPI_Reduce_scatter_block(in.data(), out.data(), count_of(out.size()), MPI_DOUBLE, MPI_SUM,
                             MPI_COMM_WORLD);
  }

  static void scan(values in, values out) {
    MPI_Scan(in.data(), out.data(), count_of(in.size()), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }

private:
  int rank_ = 0;
  int size_ = 0;
};

class mpi_pair : public mpi_ranks {
public:
  using request = MPI_Request;

  mpi_pair() {
    std::uint64_t* word = nullptr;
    MPI_Win_allocate(sizeof *word, sizeof *word, MPI_INFO_NULL, MPI_COMM_WORLD, &word, &window_);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window_);
    for (MPI_Comm& each : own_)
      MPI_Comm_dup(MPI_COMM_SELF, &each);
  }

  mpi_pair(const mpi_pair&) = delete;
  mpi_pair& operator=(const mpi_pair&) = delete;

  ~mpi_pair() {
    MPI_Win_unlock_all(window_);
    MPI_Win_free(&window_);
  }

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

  request start_send_to_self(std::size_t thread, std::span<char> data) const {
    request started{};
    MPI_Isend(data.data(), count_of(data.size()), MPI_BYTE, 0, 1, own_[thread], &started);
    return started;
  }

  request start_recv_from_self(std::size_t thread, std::span<char> data) const {
    request started{};
    MPI_Irecv(data.data(), count_of(data.size()), MPI_BYTE, 0, 1, own_[thread], &started);
    return started;
  }

  static void sleep_in_barrier() {
    request entered{};
    MPI_Ibarrier(MPI_COMM_WORLD, &entered);
    for (int done = 0; done == 0; MPI_Test(&entered, &done, MPI_STATUS_IGNORE))
      std::this_thread::sleep_for(std::chrono::milliseconds{10});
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

  // MPI has no active messages, so these are its plain ones.
  void send_active(std::span<char> data) const { send(data); }

  void on_active(std::function<void(std::span<const std::byte>)> handle) {
    handle_ = std::move(handle);
  }

  void handle_until(const std::function<bool()>& done) const {
    for (std::array<char, 8> in{}; !done(); handle_(std::as_bytes(std::span{in})))
      recv(in);
  }

  void put(const std::uint64_t& word) const {
    MPI_Put(&word, 1, MPI_UINT64_T, other_, 0, 1, MPI_UINT64_T, window_);
    MPI_Win_flush(other_, window_);
  }

  void get(std::uint64_t& word) const {
    MPI_Get(&word, 1, MPI_UINT64_T, other_, 0, 1, MPI_UINT64_T, window_);
    MPI_Win_flush(other_, window_);
  }

  std::uint64_t fetch_add(std::uint64_t amount) const {
    std::uint64_t before = 0;
    MPI_Fetch_and_op(&amount, &before, MPI_UINT64_T, other_, 0, MPI_SUM, window_);
    MPI_Win_flush(other_, window_);
    return before;
  }

  static bool has_threads() {
    int level = 0;
    MPI_Query_thread(&level);
    return level == MPI_THREAD_MULTIPLE;
  }

private:
  int other_ = 1 - rank();
  MPI_Win window_{};
  std::array<MPI_Comm, 2> own_{};
  std::function<void(std::span<const std::byte>)> handle_;
};

class mpi_lanes : public mpi_ranks {
public:
  using request = MPI_Request;

  mpi_lanes() {
    for (MPI_Comm& each : own_)
      MPI_Comm_dup(MPI_COMM_WORLD, &each);
  }

  // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the caller waits for these.
  request start_send(std::size_t thread, std::span<char> data) const {
    request started{};
    MPI_Isend(data.data(), count_of(data.size()), MPI_BYTE, 1 - rank(), 1, own_[thread], &started);
    return started;
  }

  request start_recv(std::size_t thread, std::span<char> data) const {
    request started{};
    MPI_Irecv(data.data(), count_of(data.size()), MPI_BYTE, 1 - rank(), 1, own_[thread], &started);
    return started;
  }
  // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

  static void wait_all(std::vector<request>& requests) { mpi_pair::wait_all(requests); }

private:
  std::array<MPI_Comm, troupe::cli::most_bench_lanes> own_{};
};

/// As MALP does it: three sends in flight, and three receives posted.
class mpi_ends : public mpi_ranks {
public:
  mpi_ends() {
    pending_.fill(MPI_REQUEST_NULL);
    for (std::size_t slot = 0; rank() == 1 && slot < slots; ++slot)
      post(slot);
  }

  mpi_ends(const mpi_ends&) = delete;
  mpi_ends& operator=(const mpi_ends&) = delete;

  // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): a later call waits for each.
  ~mpi_ends() {
    for (std::size_t slot = 0; rank() == 1 && slot < slots; ++slot)
      MPI_Cancel(&pending_[slot]);
    MPI_Waitall(slots, pending_.data(), MPI_STATUSES_IGNORE);
  }

  template <class Fill>
  void write(Fill fill) {
    const std::size_t slot = next_finished();
    fill(block(slot));
    MPI_Isend(block(slot).data(), size, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &pending_[slot]);
  }

  template <class Use>
  void read(Use use) {
    const std::size_t slot = next_finished();
    use(std::as_bytes(block(slot)));
    post(slot);
  }

private:
  static constexpr std::size_t slots = 3;
  static constexpr std::size_t size = troupe::cli::bench_block_size;
  static constexpr int tag = 2;

  std::span<char> block(std::size_t slot) { return std::span{memory_}.subspan(slot * size, size); }

  void post(std::size_t slot) {
    MPI_Irecv(block(slot).data(), size, MPI_BYTE, 0, tag, MPI_COMM_WORLD, &pending_[slot]);
  }

  std::size_t next_finished() {
    const std::size_t slot = turn_++ % slots;
    MPI_Wait(&pending_[slot], MPI_STATUS_IGNORE);
    return slot;
  }
  // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

  std::vector<char> memory_ = std::vector<char>(slots * size);
  std::array<MPI_Request, slots> pending_{};
  std::size_t turn_ = 0;
};

} // namespace

int main(int argc, char** argv) {
  using namespace troupe::cli;
  const std::string_view flag = argv[argc - 1];
  int level = 0;
  const bool has_threads = flag == "--threads" || flag == "--lanes";
  MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  mpi_ranks ranks;
  const int scale = argc > 1 ? std::max(1, std::atoi(argv[1])) : 1;
  const reporter say = reporter_for(ranks.rank(), print_plain);
  const bool fits = ranks.size() == 2 || flag == "--collectives";
  if (flag == "--collectives") {
    collective_workloads{ranks, scale}.run_all(say);
  } else if (fits && flag == "--lanes") {
    mpi_lanes lanes;
    lane_workloads{lanes, scale}.run(say);
  } else if (fits && flag == "--streams") {
    mpi_pair pair;
    say(workloads{pair, scale}.bandwidth());
    mpi_ends ends;
    block_workloads{ends, scale}.run(say);
  } else if (fits) {
    mpi_pair pair;
    workloads between{pair, scale};
    flag == "--sweep" ? between.sweep(say) : between.run(say);
  } else if (ranks.rank() == 0) {
    std::fprintf(stderr, "mpi_twin needs 2 ranks, not %d\n", ranks.size());
  }
  MPI_Finalize();
  return fits ? 0 : 1;
}
