// Each case is a job of four ranks under --keep-going.

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

constexpr int victim = 2;

/// No rank dies before all have got here.
void lose(int doomed, MPI_Comm within = world) {
  int flag = 0;
  MPIX_Comm_agree(within, &flag);
  if (rank(within) == doomed)
    std::raise(SIGKILL);
}

/// Frees `members`.
ints world_ranks_of(MPI_Group members) {
  MPI_Group all = MPI_GROUP_NULL;
  int size = 0;
  MPI_Comm_group(world, &all);
  MPI_Group_size(members, &size);
  ints found = filled(size);
  MPI_Group_translate_ranks(members, size, counting(size).data(), all, found.data());
  MPI_Group_free(&all);
  MPI_Group_free(&members);
  return found;
}

template <class Object>
ints listed_by(int (*ask)(Object, MPI_Group*), Object asked) {
  MPI_Group members = MPI_GROUP_NULL;
  REQUIRE(ask(asked, &members) == MPI_SUCCESS);
  return world_ranks_of(members);
}

MPI_Win window_of(ints& memory) {
  MPI_Win made = MPI_WIN_NULL;
  MPI_Win_create(memory.data(), std::ssize(memory) * 4, 4, MPI_INFO_NULL, world, &made);
  MPI_Win_set_errhandler(made, MPI_ERRORS_RETURN);
  return made;
}

TEST_CASE("a call that needs a failed rank fails, and others go on") {
  const errors_returned returned;
  int* is_tolerant = nullptr;
  int is_set = 0;
  MPI_Comm_get_attr(world, MPIX_FT, &is_tolerant, &is_set);
  CHECK((is_set != 0 && *is_tolerant == 1));
  lose(victim);
  int value = rank();
  CHECK(MPI_Recv(&value, 1, MPI_INT, victim, 0, world, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
  CHECK(sentence_of(MPIX_ERR_PROC_FAILED).find("rank 2") != std::string::npos);
  CHECK(listed_by(MPIX_Comm_get_failed, world) == ints{victim});
  CHECK(listed_by(MPIX_Comm_failure_get_acked, world).empty());
  CHECK(MPI_Barrier(world) == MPIX_ERR_PROC_FAILED);
  if (rank() < 2) {
    CHECK(MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank(), 0, 1 - rank(), 0, world,
                               MPI_STATUS_IGNORE) == 0);
    CHECK(value == 1 - rank());
  }
}

TEST_CASE("a Sendrecv to a failed rank still receives, so that its source does not wait for ever") {
  const errors_returned returned;
  lose(victim);
  const int next = (rank() + 1) % 4;
  const int previous = (rank() + 3) % 4;
  constexpr int count = 100'000;
  MPI_Datatype derived = MPI_DATATYPE_NULL;
  MPI_Type_dup(MPI_INT, &derived);
  MPI_Type_commit(&derived);
  for (const MPI_Datatype type : {MPI_INT, derived}) {
    const ints given(count, rank());
    ints got = filled(count);
    CHECK(MPI_Sendrecv(given.data(), count, type, next, 0, got.data(), count, type, previous, 0,
                       world,
                       MPI_STATUS_IGNORE) == (rank() == 0 ? MPI_SUCCESS : MPIX_ERR_PROC_FAILED));
    CHECK((previous == victim || got == ints(count, previous)));
  }
  MPI_Type_free(&derived);
}

TEST_CASE("receives from any source stay pending in their order until a loss is acknowledged") {
  const errors_returned returned;
  ints got = filled(2);
  std::array<MPI_Request, 2> pending{};
  for (std::size_t index = 0; rank() == 0 && index < 2; ++index)
    MPI_Irecv(&got[index], 1, MPI_INT, index == 0 ? MPI_ANY_SOURCE : 1, 5, world,
              &pending.at(index));
  lose(victim);
  if (rank() == 1) {
    MPI_Recv(nullptr, 0, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
    for (const int each : {10, 11})
      MPI_Send(&each, 1, MPI_INT, 0, 5, world);
  }
  if (rank() != 0)
    return;
  int index = -1;
  int flag = 1;
  std::array<MPI_Status, 2> statuses{};
  CHECK(MPI_Waitany(2, pending.data(), &index, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED_PENDING);
  CHECK(index == 0);
  CHECK(MPI_Wait(pending.data(), MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED_PENDING);
  CHECK(MPI_Test(pending.data(), &flag, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED_PENDING);
  CHECK(flag == 0);
  CHECK(class_of(MPI_Waitall(2, pending.data(), statuses.data())) == MPI_ERR_IN_STATUS);
  CHECK(statuses[0].MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
  CHECK(statuses[1].MPI_ERROR == MPI_ERR_PENDING);
  for (int again = 0; again < 2; ++again) {
    CHECK(MPI_Recv(&flag, 1, MPI_INT, MPI_ANY_SOURCE, 6, world, MPI_STATUS_IGNORE) ==
          MPIX_ERR_PROC_FAILED);
    CHECK(MPI_Probe(MPI_ANY_SOURCE, 6, world, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
    CHECK(MPI_Iprobe(MPI_ANY_SOURCE, 6, world, &flag, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
  }
  MPIX_Comm_ack_failed(world, 0, &flag);
  CHECK(flag == 0);
  MPIX_Comm_ack_failed(world, 4, &flag);
  CHECK(flag == 1);
  CHECK(MPI_Iprobe(MPI_ANY_SOURCE, 6, world, &flag, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  MPI_Send(nullptr, 0, MPI_INT, 1, 0, world);
  CHECK(MPI_Waitall(2, pending.data(), statuses.data()) == MPI_SUCCESS);
  CHECK(got == ints{10, 11});
}

TEST_CASE("an agreement fails on every rank until every rank has acknowledged its losses") {
  const errors_returned returned;
  lose(victim);
  const auto agree = [] {
    int flag = ~(1 << rank());
    MPI_Request request = MPI_REQUEST_NULL;
    MPIX_Comm_iagree(world, &flag, &request);
    const int code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(flag == ~0b1011);
    return code;
  };
  CHECK(agree() == MPIX_ERR_PROC_FAILED);
  if (rank() != 3)
    MPIX_Comm_failure_ack(world);
  CHECK(agree() == MPIX_ERR_PROC_FAILED);
  MPIX_Comm_failure_ack(world);
  CHECK(listed_by(MPIX_Comm_failure_get_acked, world) == ints{victim});
  CHECK(agree() == MPI_SUCCESS);
}

TEST_CASE("a revocation does not change the error of an agreement") {
  const errors_returned returned;
  lose(victim);
  if (rank() == 0)
    MPIX_Comm_revoke(world);
  int flag = 1;
  CHECK(MPIX_Comm_agree(world, &flag) == MPIX_ERR_PROC_FAILED);
  MPI_Request request = MPI_REQUEST_NULL;
  MPIX_Comm_iagree(world, &flag, &request);
  CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
  MPIX_Comm_failure_ack(world);
  CHECK(MPIX_Comm_agree(world, &flag) == MPI_SUCCESS);
}

TEST_CASE("a shrink can be repeated, and leaves its communicator working") {
  const errors_returned returned;
  for (const int doomed : {victim, 0}) {
    lose(doomed);
    MPI_Comm left = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPIX_Comm_ishrink(world, &left, &request);
    REQUIRE(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(listed_by(MPI_Comm_group, left) == (doomed == victim ? ints{0, 1, 3} : ints{1, 3}));
    int total = rank();
    CHECK(MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, left) == MPI_SUCCESS);
    CHECK(total == 4);
    MPI_Comm_free(&left);
    if (rank() % 2 == 1)
      CHECK(MPI_Sendrecv_replace(&total, 1, MPI_INT, 4 - rank(), 0, 4 - rank(), 0, world,
                                 MPI_STATUS_IGNORE) == 0);
  }
}

TEST_CASE("a revocation ends every kind of wait on its communicator, and no other") {
  const errors_returned returned;
  int value = 0;
  const std::array<int (*)(MPI_Comm, int*), 7> waits{
      [](MPI_Comm on, int* at) { return MPI_Recv(at, 1, MPI_INT, 0, 0, on, MPI_STATUS_IGNORE); },
      [](MPI_Comm on, int* at) { return MPI_Ssend(at, 1, MPI_INT, 0, 0, on); },
      [](MPI_Comm on, int* /*at*/) { return MPI_Probe(MPI_ANY_SOURCE, 0, on, MPI_STATUS_IGNORE); },
      [](MPI_Comm on, int* at) { return MPI_Ibarrier(on, at) | MPI_Wait(at, MPI_STATUS_IGNORE); },
      [](MPI_Comm on, int* at) { return MPI_Win_create(nullptr, 0, 1, MPI_INFO_NULL, on, at); },
      [](MPI_Comm on, int* at) {
        return MPI_Comm_spawn("true", nullptr, 1, MPI_INFO_NULL, 0, on, at, nullptr);
      },
      [](MPI_Comm on, int* at) {
        const int code = MPI_Barrier_init(on, MPI_INFO_NULL, at) | MPI_Start(at) |
                         MPI_Wait(at, MPI_STATUS_IGNORE);
        return MPI_Request_free(at) | code;
      }};
  for (const auto wait : waits) {
    MPI_Comm doomed = MPI_COMM_NULL;
    MPI_Comm_dup(world, &doomed);
    CHECK(MPI_Barrier(world) == MPI_SUCCESS);
    CHECK((rank() == 0 ? MPIX_Comm_revoke(doomed) | MPI_Barrier(doomed) : wait(doomed, &value)) ==
          MPIX_ERR_REVOKED);
    MPIX_Comm_is_revoked(doomed, &value);
    CHECK(value == 1);
    CHECK(MPI_Comm_dup(doomed, &value) == MPIX_ERR_REVOKED);
    CHECK(MPI_Comm_free(&doomed) == MPI_SUCCESS);
  }
}

TEST_CASE("MPI_Waitall reports a failed request that comes after one that never finishes") {
  const errors_returned returned;
  lose(victim);
  ints values = filled(2);
  std::array<MPI_Request, 2> pending{};
  std::array<MPI_Status, 2> statuses{};
  MPI_Irecv(values.data(), 1, MPI_INT, rank() == 0 ? 1 : 0, 0, world, pending.data());
  MPI_Irecv(&values[1], 1, MPI_INT, victim, 0, world, &pending[1]);
  CHECK(MPI_Waitall(2, pending.data(), statuses.data()) == MPI_ERR_IN_STATUS);
  CHECK(statuses[0].MPI_ERROR == MPI_ERR_PENDING);
  CHECK(statuses[1].MPI_ERROR == MPIX_ERR_PROC_FAILED);
  MPI_Cancel(pending.data());
  CHECK(MPI_Waitall(2, pending.data(), MPI_STATUSES_IGNORE) == MPI_SUCCESS);
}

TEST_CASE("an intercommunicator can be revoked from one side, and shrunk") {
  const errors_returned returned;
  MPI_Comm side = MPI_COMM_NULL;
  MPI_Comm sides = MPI_COMM_NULL;
  MPI_Comm_split(world, rank() / 2, 0, &side);
  MPI_Intercomm_create(side, 0, world, rank() < 2 ? 2 : 0, 0, &sides);
  lose(victim);
  int flag = rank();
  int total = 0;
  if (rank() == 3)
    MPIX_Comm_revoke(sides);
  while (MPI_Allreduce(&flag, &total, 1, MPI_INT, MPI_SUM, sides) != MPIX_ERR_REVOKED) {
  }
  MPI_Comm left = MPI_COMM_NULL;
  REQUIRE(MPIX_Comm_shrink(sides, &left) == MPI_SUCCESS);
  CHECK(listed_by(MPI_Comm_remote_group, left) == (rank() < 2 ? ints{3} : ints{0, 1}));
  CHECK(MPI_Allreduce(&flag, &total, 1, MPI_INT, MPI_SUM, left) == MPI_SUCCESS);
  CHECK(total == (rank() < 2 ? 3 : 1));
}

TEST_CASE("a failed reader gives up its lock, and a failed writer fails the next lock") {
  const errors_returned returned;
  ints memory = filled(1, 0);
  MPI_Win window = window_of(memory);
  if (rank() == victim) {
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
  }
  lose(victim);
  const int one = 1;
  CHECK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window) == MPI_SUCCESS);
  MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
  CHECK(MPI_Win_unlock(0, window) == MPI_SUCCESS);
  CHECK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window) == MPIX_ERR_PROC_FAILED);
  CHECK(MPI_Win_lock(MPI_LOCK_SHARED, victim, 0, window) == MPIX_ERR_PROC_FAILED);
  CHECK(listed_by(MPIX_Win_get_failed, window) == ints{victim});
  CHECK(MPI_Win_lock_all(0, window) == MPIX_ERR_PROC_FAILED);
  int unlocked = 0;
  CHECK(class_of(MPI_Get(&unlocked, 1, MPI_INT, 1, 0, 1, MPI_INT, window)) == MPI_ERR_RMA_SYNC);
  CHECK(MPI_Win_unlock_all(window) == MPI_SUCCESS);
  CHECK(MPI_Win_fence(0, window) == MPIX_ERR_PROC_FAILED);
  lose(-1);
  CHECK(MPI_Win_free(&window) == MPI_SUCCESS);
  CHECK(memory[0] == (rank() == 0 ? 3 : 0));
}

TEST_CASE("a rank that dies amid an accumulate holds up no other") {
  constexpr int count = 1 << 20;
  int* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate((count + 1) * sizeof(int), sizeof(int), MPI_INFO_NULL, world, &base, &window);
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  base[count] = 0;
  MPI_Win_lock_all(0, window);
  lose(-1);
  const ints ones(count, 1);
  if (rank() == victim) {
    const std::jthread killer{[] {
      std::this_thread::sleep_for(std::chrono::milliseconds{20});
      std::raise(SIGKILL);
    }};
    for (;;)
      MPI_Accumulate(ones.data(), count, MPI_INT, 0, 0, count, MPI_INT, MPI_BXOR, window);
  }
  const errors_returned returned;
  int old = 0;
  CHECK(MPI_Recv(&old, 1, MPI_INT, victim, 0, world, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
  CHECK(MPI_Fetch_and_op(ones.data(), &old, MPI_INT, 0, count, MPI_SUM, window) == MPI_SUCCESS);
  CHECK(MPI_Win_flush(0, window) == MPI_SUCCESS);
  lose(-1);
  MPI_Win_sync(window);
  CHECK(base[count] == (rank() == 0 ? 3 : 0));
  CHECK(MPI_Win_free(&window) == MPI_SUCCESS);
}

TEST_CASE("a window's revocation ends a wait for a lock, for a post, and a loop of gets") {
  ints memory = filled(1, 0);
  MPI_Win window = window_of(memory);
  if (rank() % 3 == 0)
    MPI_Win_lock(rank() == 0 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, rank() / 3, 0, window);
  MPI_Barrier(world);
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Comm_group(world, &all);
  int code = rank() == 0   ? MPIX_Win_revoke(window) | MPI_Win_flush(0, window)
             : rank() == 1 ? MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window)
             : rank() == 2 ? MPI_Win_start(all, 0, window)
                           : MPI_SUCCESS;
  for (int value = 0; code == MPI_SUCCESS;)
    code = MPI_Get(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window) | MPI_Win_flush(1, window);
  CHECK(code == MPIX_ERR_REVOKED);
  MPIX_Win_is_revoked(window, &code);
  CHECK(code == 1);
  MPI_Barrier(world);
  CHECK(MPI_Win_free(&window) == MPI_SUCCESS);
  MPI_Group_free(&all);
}

TEST_CASE("a window's revocation ends a loop of flushes that have nothing to flush") {
  ints memory = filled(1, 0);
  MPI_Win window = window_of(memory);
  MPI_Win_lock_all(0, window);
  MPI_Barrier(world);
  int code = rank() == 0 ? MPIX_Win_revoke(window) : MPI_SUCCESS;
  while (code == MPI_SUCCESS)
    code = rank() == 1 ? MPI_Win_flush(1, window) : MPI_Win_flush_all(window);
  CHECK(code == MPIX_ERR_REVOKED);
  MPI_Barrier(world);
  CHECK(MPI_Win_free(&window) == MPI_SUCCESS);
}

TEST_CASE("a file that is to be deleted on closing is, though its first rank is lost") {
  int job = ::getpid();
  MPI_Bcast(&job, 1, MPI_INT, 0, world);
  const auto path = std::filesystem::temp_directory_path() / ("scratch-" + std::to_string(job));
  MPI_File file = MPI_FILE_NULL;
  REQUIRE(MPI_File_open(world, path.c_str(),
                        MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                        &file) == MPI_SUCCESS);
  const errors_returned returned;
  lose(0);
  lose(-1);
  CHECK(MPI_File_close(&file) == MPI_SUCCESS);
  lose(-1);
  CHECK(!std::filesystem::remove(path));
}

TEST_CASE("a file's own accesses outlive a loss, but not a revocation") {
  const errors_returned returned;
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(world, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  lose(0);
  int flag = 0;
  CHECK(MPI_File_write_all(file, &flag, 1, MPI_INT, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
  CHECK(listed_by(MPIX_File_get_failed, file) == ints{0});
  CHECK(MPI_File_write(file, &flag, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  lose(-1);
  if (rank() == 1)
    MPIX_File_revoke(file);
  while (flag == 0)
    MPIX_File_is_revoked(file, &flag);
  CHECK(MPI_File_write(file, &flag, 1, MPI_INT, MPI_STATUS_IGNORE) == MPIX_ERR_REVOKED);
  CHECK(MPI_File_close(&file) == MPI_SUCCESS);
  CHECK(file == MPI_FILE_NULL);
}

TEST_CASE("the shared pointer of a file that rank 0 has closed after a loss reports that loss") {
  const errors_returned returned;
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(world, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  lose(victim);
  lose(-1);
  if (rank() == 0)
    CHECK(MPI_File_close(&file) == MPI_SUCCESS);
  lose(-1);
  if (const int value = 0; rank() != 0) {
    CHECK(MPI_File_write_shared(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE) ==
          MPIX_ERR_PROC_FAILED);
    CHECK(listed_by(MPIX_File_get_failed, file) == ints{victim});
    CHECK(MPI_File_close(&file) == MPI_SUCCESS);
  }
}

int heard = 0;

void hear(MPI_Comm* /*ranks*/, int* code, ...) { // NOLINT(readability-non-const-parameter)
  heard = *code;
}

TEST_CASE("in MPI_Waitall, a handler gets the code of the request that has failed") {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(hear, &handler);
  MPI_Comm_set_errhandler(world, handler);
  MPI_Errhandler_free(&handler);
  lose(victim);
  MPI_Request request = MPI_REQUEST_NULL;
  CHECK(MPI_Irecv(nullptr, 0, MPI_INT, victim, 0, world, &request) == MPI_SUCCESS);
  CHECK(class_of(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE)) == MPI_ERR_IN_STATUS);
  CHECK(heard == MPIX_ERR_PROC_FAILED);
}

} // namespace
} // namespace troupe::test
