// A job whose ranks are killed at random moments, also while it recovers, and are replaced.
//
//   mpiexec --keep-going -n RANKS mpi_chaos SEED FILE
//
// Whatever a call has reported as a success must be right. One rank is never killed.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <mpi.h>

namespace {

constexpr int steps = 24;
constexpr int most_spawns = 4;

struct call_failed {};

void must(int code) {
  int its_class = 0;
  MPI_Error_class(code, &its_class);
  if (its_class == MPI_SUCCESS)
    return;
  if (its_class < MPIX_ERR_PROC_FAILED && its_class != MPI_ERR_IN_STATUS &&
      its_class != MPI_ERR_SPAWN) {
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    MPI_Error_string(code, text.data(), &its_class);
    std::fprintf(stderr, "an error that no loss explains: %s\n", text.data());
    MPI_Abort(MPI_COMM_WORLD, 3);
  }
  throw call_failed{};
}

void require(bool holds, const char* what) {
  if (holds)
    return;
  std::fprintf(stderr, "wrong: %s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 2);
}

void die_after(std::chrono::microseconds delay) {
  sigevent kill{};
  kill.sigev_notify = SIGEV_SIGNAL;
  kill.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec when{{}, {0, std::chrono::nanoseconds{delay}.count() + 1}};
  require(::timer_create(CLOCK_MONOTONIC, &kill, &timer) == 0 &&
              ::timer_settime(timer, 0, &when, nullptr) == 0,
          "the timer");
}

/// One step's calls. Its window and its file outlive a failure, so that they can be revoked.
class step {
public:
  step(MPI_Comm ranks, int number, const char* path) : ranks_{ranks}, number_{number}, path_{path} {
    MPI_Comm_rank(ranks, &rank_);
    MPI_Comm_size(ranks, &size_);
  }

  bool run() {
    try {
      std::array kinds{&step::pass_messages, &step::reduce, &step::access_window,
                       &step::write_file};
      (this->*kinds.at(static_cast<std::size_t>(number_) % kinds.size()))();
      return true;
    } catch (const call_failed&) {
      MPIX_Comm_revoke(ranks_);
      if (window_ != MPI_WIN_NULL)
        MPIX_Win_revoke(window_);
      if (file_ != MPI_FILE_NULL)
        MPIX_File_revoke(file_);
      return false;
    }
  }

  void clean_up() {
    if (requests_[0] != MPI_REQUEST_NULL)
      MPI_Cancel(requests_.data());
    for (MPI_Request& each : requests_)
      while (MPI_Wait(&each, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED_PENDING)
        MPIX_Comm_failure_ack(ranks_);
    if (window_ != MPI_WIN_NULL)
      require(MPI_Win_free(&window_) == MPI_SUCCESS, "freeing a window");
    if (file_ != MPI_FILE_NULL)
      require(MPI_File_close(&file_) == MPI_SUCCESS, "closing a file");
  }

private:
  int next() const { return (rank_ + 1) % size_; }
  int previous() const { return (rank_ + size_ - 1) % size_; }
  int value_of(int rank) const { return 1000 * number_ + rank; }

  void pass_messages() {
    const int count = number_ % 8 == 0 ? 3 : 50'000;
    sent_.assign(static_cast<std::size_t>(count), value_of(rank_));
    received_.resize(sent_.size());
    must(MPI_Irecv(received_.data(), count, MPI_INT, MPI_ANY_SOURCE, number_, ranks_,
                   &requests_.at(0)));
    must(MPI_Isend(sent_.data(), count, MPI_INT, next(), number_, ranks_, &requests_.at(1)));
    must(MPI_Waitall(2, requests_.data(), MPI_STATUSES_IGNORE));
    require(std::ranges::count(received_, value_of(previous())) == count, "a message");
  }

  void reduce() {
    const int count = number_ % 8 == 1 ? 1 : 20'000;
    sent_.assign(static_cast<std::size_t>(count), value_of(rank_));
    received_.resize(sent_.size());
    must(MPI_Iallreduce(sent_.data(), received_.data(), count, MPI_INT, MPI_MAX, ranks_,
                        &requests_.at(1)));
    int total = value_of(rank_);
    must(MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, ranks_));
    require(total == size_ * value_of(0) + size_ * (size_ - 1) / 2, "a sum");
    must(MPI_Wait(&requests_.at(1), MPI_STATUS_IGNORE));
    require(std::ranges::count(received_, value_of(size_ - 1)) == count, "a maximum");
  }

  void access_window() {
    received_ = {0, 0};
    sent_ = {value_of(rank_), 1};
    must(MPI_Win_create(received_.data(), 2 * sizeof(int), sizeof(int), MPI_INFO_NULL, ranks_,
                        &window_));
    MPI_Win_set_errhandler(window_, MPI_ERRORS_RETURN);
    must(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window_));
    must(MPI_Accumulate(&sent_.at(1), 1, MPI_INT, 0, 1, 1, MPI_INT, MPI_SUM, window_));
    must(MPI_Win_unlock(0, window_));
    must(MPI_Win_fence(0, window_));
    must(MPI_Put(sent_.data(), 1, MPI_INT, next(), 0, 1, MPI_INT, window_));
    must(MPI_Win_fence(MPI_MODE_NOSUCCEED, window_));
    require(received_[0] == value_of(previous()) && received_[1] == (rank_ == 0 ? size_ : 0),
            "a window");
  }

  void write_file() {
    must(MPI_File_open(ranks_, path_, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file_));
    const MPI_Offset start = MPI_Offset{number_} * 1024;
    int value = value_of(rank_);
    must(MPI_File_write_at_all(file_, start + MPI_Offset{4} * rank_, &value, 1, MPI_INT,
                               MPI_STATUS_IGNORE));
    must(MPI_Barrier(ranks_));
    must(MPI_File_read_at(file_, start + MPI_Offset{4} * next(), &value, 1, MPI_INT,
                          MPI_STATUS_IGNORE));
    require(value == value_of(next()), "a file");
  }

  MPI_Comm ranks_;
  int number_;
  const char* path_;
  int rank_ = 0;
  int size_ = 0;
  std::vector<int> sent_;
  std::vector<int> received_;
  std::array<MPI_Request, 2> requests_{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  MPI_Win window_ = MPI_WIN_NULL;
  MPI_File file_ = MPI_FILE_NULL;
};

struct progress {
  int step = 0;
  int wanted_ranks = 0;
  int spawns = 0;
};

bool hand_over(MPI_Comm all, progress& state) {
  return MPI_Bcast(&state, sizeof state, MPI_BYTE, 0, all) == MPI_SUCCESS &&
         MPI_Barrier(all) == MPI_SUCCESS;
}

MPI_Comm recover(MPI_Comm broken, progress& state, char** words) {
  MPI_Comm left = MPI_COMM_NULL;
  require(MPIX_Comm_shrink(broken, &left) == MPI_SUCCESS, "a shrink");
  MPI_Comm_free(&broken);
  int size = 0;
  MPI_Comm_size(left, &size);
  if (size == state.wanted_ranks)
    return left;
  ++state.spawns;
  MPI_Comm sides = MPI_COMM_NULL;
  MPI_Comm all = MPI_COMM_NULL;
  int has_all = 0;
  try {
    std::string spawns = std::to_string(state.spawns);
    std::array<char*, 4> arguments{words[1], words[2], spawns.data()};
    must(MPI_Comm_spawn(words[0], arguments.data(), state.wanted_ranks - size, MPI_INFO_NULL, 0,
                        left, &sides, MPI_ERRCODES_IGNORE));
    must(MPI_Intercomm_merge(sides, 0, &all));
    has_all = 1;
  } catch (const call_failed&) {
    if (sides != MPI_COMM_NULL)
      MPIX_Comm_revoke(sides);
  }
  MPIX_Comm_agree(left, &has_all);
  if (all != MPI_COMM_NULL && (has_all == 0 || !hand_over(all, state)))
    MPIX_Comm_revoke(all);
  for (MPI_Comm* const unused : {&sides, has_all != 0 ? &left : &all})
    if (*unused != MPI_COMM_NULL)
      MPI_Comm_free(unused);
  return has_all != 0 ? all : left;
}

} // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  progress state;
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &state.wanted_ranks);
  const int seed = std::stoi(argv[1]);
  const int generation = argc > 3 ? std::stoi(argv[3]) : 0;
  std::seed_seq seeds{seed, generation, rank};
  std::mt19937 random{seeds};
  const bool is_spared =
      generation == 0 ? rank == seed % state.wanted_ranks : generation >= most_spawns;
  const int fatal_step = is_spared || random() % 3 == 0 ? -1 : static_cast<int>(random() % steps);
  // Steps take microseconds and spawns milliseconds, so the delay is of any such size.
  const std::chrono::microseconds delay{random() % (16U << random() % 13)};
  if (fatal_step >= 0 && fatal_step < steps / 4)
    die_after(delay);

  MPI_Comm ranks = MPI_COMM_NULL;
  MPI_Comm parents = MPI_COMM_NULL;
  MPI_Comm_get_parent(&parents);
  if (parents == MPI_COMM_NULL) {
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks);
  } else {
    MPI_Comm_set_errhandler(parents, MPI_ERRORS_RETURN);
    if (MPI_Intercomm_merge(parents, 1, &ranks) != MPI_SUCCESS || !hand_over(ranks, state))
      MPI_Abort(MPI_COMM_SELF, 0);
  }
  for (bool is_doomed = false; state.step < steps;) {
    if (fatal_step >= 0 && state.step >= fatal_step && !std::exchange(is_doomed, true))
      die_after(delay);
    step current{ranks, state.step, argv[2]};
    int has_succeeded = current.run() ? 1 : 0;
    current.clean_up();
    const bool is_whole = MPIX_Comm_agree(ranks, &has_succeeded) == MPI_SUCCESS;
    int size = 0;
    MPI_Comm_size(ranks, &size);
    if (has_succeeded != 0 && is_whole && size == state.wanted_ranks)
      ++state.step;
    else
      ranks = recover(ranks, state, argv);
  }
  if (is_spared && generation == 0)
    std::printf("%d steps with %d ranks, after %d spawns\n", state.step, state.wanted_ranks,
                state.spawns);
  MPI_Finalize();
}
