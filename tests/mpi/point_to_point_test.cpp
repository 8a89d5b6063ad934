#include <thread>

#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

TEST_CASE("every mode of send delivers empty, short and long messages, blocking or not") {
  std::vector<char> room(std::size_t{4} << 20);
  MPI_Buffer_attach(room.data(), static_cast<int>(room.size()));
  const std::array blocking{MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
  const std::array immediate{MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
  for (const int count : {0, 1, 1000, 100'000}) {
    const ints sent = counting(count, rank());
    const ints expected = counting(count, previous());
    for (std::size_t mode = 0; mode < 8; ++mode) {
      CAPTURE(mode);
      ints got = filled(count);
      MPI_Request receive = MPI_REQUEST_NULL;
      MPI_Request send = MPI_REQUEST_NULL;
      MPI_Irecv(got.data(), count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &receive);
      MPI_Barrier(world);
      if (mode < 4)
        blocking.at(mode)(sent.data(), count, MPI_INT, next(), 7, world);
      else
        immediate.at(mode - 4)(sent.data(), count, MPI_INT, next(), 7, world, &send);
      MPI_Status status{};
      MPI_Wait(&receive, &status);
      wait_for(send);
      CHECK(got == expected);
      CHECK(ints{status.MPI_SOURCE, status.MPI_TAG, count_in(status)} ==
            ints{previous(), 7, count});
    }
  }
  void* detached = nullptr;
  int size = 0;
  MPI_Buffer_detach(&detached, &size);
  CHECK(detached == room.data());
}

TEST_CASE("a synchronous send ends only once its receive has started") {
  int value = 1;
  int is_done = 1;
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Issend(&value, 1, MPI_INT, next(), 0, world, &send);
  MPI_Probe(previous(), 0, world, MPI_STATUS_IGNORE);
  MPI_Barrier(world);
  MPI_Test(&send, &is_done, MPI_STATUS_IGNORE);
  CHECK(is_done == 0);
  MPI_Barrier(world);
  int got = 0;
  MPI_Recv(&got, 1, MPI_INT, previous(), 0, world, MPI_STATUS_IGNORE);
  wait_for(send);
}

TEST_CASE("a matched probe takes its message away from other receives") {
  const ints sent = counting(5);
  std::array<MPI_Request, 2> sends{};
  MPI_Isend(sent.data(), 5, MPI_INT, next(), 3, world, &sends.front());
  MPI_Isend(sent.data(), 2, MPI_INT, next(), 3, world, &sends.back());
  MPI_Status status{};
  MPI_Probe(previous(), 3, world, &status);
  CHECK(count_in(status) == 5);
  CHECK(count_in(status, MPI_DOUBLE) == MPI_UNDEFINED);
  MPI_Message first = MPI_MESSAGE_NULL;
  MPI_Mprobe(previous(), 3, world, &first, &status);
  ints got = filled(5);
  MPI_Recv(got.data(), 5, MPI_INT, previous(), 3, world, &status);
  CHECK(got == ints{0, 1, -1, -1, -1});
  MPI_Mrecv(got.data(), 5, MPI_INT, &first, &status);
  CHECK(got == sent);
  CHECK(first == MPI_MESSAGE_NULL);
  int has_more = 1;
  MPI_Iprobe(MPI_ANY_SOURCE, 3, world, &has_more, &status);
  CHECK(has_more == 0);
  MPI_Waitall(2, sends.data(), MPI_STATUSES_IGNORE);
}

TEST_CASE("persistent requests carry what the buffer holds at each start") {
  int sent = 0;
  int got = 0;
  std::array<MPI_Request, 2> both{};
  MPI_Recv_init(&got, 1, MPI_INT, previous(), 4, world, &both.front());
  MPI_Send_init(&sent, 1, MPI_INT, next(), 4, world, &both.back());
  for (int round = 0; round < 5; ++round) {
    sent = 10 * round + rank();
    MPI_Startall(2, both.data());
    MPI_Waitall(2, both.data(), MPI_STATUSES_IGNORE);
    CHECK(got == 10 * round + previous());
  }
  int index = 0;
  MPI_Waitany(2, both.data(), &index, MPI_STATUS_IGNORE);
  CHECK(index == MPI_UNDEFINED);
  for (MPI_Request& each : both)
    MPI_Request_free(&each);
}

TEST_CASE("a ring of combined sends and receives does not deadlock") {
  constexpr int count = 100'000;
  ints own = counting(count, rank());
  ints got = filled(count);
  MPI_Request both = MPI_REQUEST_NULL;
  MPI_Isendrecv(own.data(), count, MPI_INT, next(), 5, got.data(), count, MPI_INT, previous(), 5,
                world, &both);
  MPI_Status status{};
  MPI_Wait(&both, &status);
  CHECK(status.MPI_SOURCE == previous());
  CHECK(got == counting(count, previous()));
  MPI_Sendrecv_replace(got.data(), count, MPI_INT, previous(), 5, next(), 5, world, &status);
  CHECK(got == own);
  MPI_Isendrecv_replace(own.data(), count, MPI_INT, next(), 5, previous(), 5, world, &both);
  wait_for(both);
  CHECK(own == counting(count, previous()));
}

TEST_CASE("a receive from MPI_PROC_NULL is empty, and one that nothing matches can be cancelled") {
  int value = 0;
  MPI_Status status{};
  MPI_Sendrecv_replace(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, world, &status);
  CHECK(ints{status.MPI_SOURCE, status.MPI_TAG, count_in(status)} ==
        ints{MPI_PROC_NULL, MPI_ANY_TAG, 0});
  MPI_Request receive = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, previous(), 99, world, &receive);
  MPI_Cancel(&receive);
  MPI_Wait(&receive, &status);
  MPI_Test_cancelled(&status, &value);
  CHECK(value == 1);
}

TEST_CASE("a test of any request finds nothing early, each message once, and then no request") {
  ints got = filled(3, 0);
  std::array<MPI_Request, 3> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  MPI_Irecv(&got.at(0), 1, MPI_INT, previous(), 0, world, &requests.at(0));
  MPI_Irecv(&got.at(2), 1, MPI_INT, previous(), 2, world, &requests.at(2));
  int index = 0;
  int has_ended = 1;
  MPI_Status status{};
  const auto test = [&] {
    MPI_Testany(3, requests.data(), &index, &has_ended, &status);
    return has_ended != 0;
  };
  test();
  CHECK((has_ended == 0 && index == MPI_UNDEFINED));
  for (const int tag : {2, 0}) {
    MPI_Barrier(world);
    const int sent = 10 + tag;
    MPI_Send(&sent, 1, MPI_INT, next(), tag, world);
    while (!test()) {
    }
    CHECK((index == tag && status.MPI_TAG == tag));
    CHECK(requests.at(static_cast<std::size_t>(tag)) == MPI_REQUEST_NULL);
  }
  test();
  CHECK((has_ended == 1 && index == MPI_UNDEFINED));
  CHECK(got == ints{10, 0, 12});
}

TEST_CASE("a partitioned message arrives whole, in whatever order its parts become ready") {
  const ints sent = counting(12, rank());
  ints got = filled(12);
  std::array<MPI_Request, 2> both{};
  MPI_Precv_init(got.data(), 2, 6, MPI_INT, previous(), 6, world, MPI_INFO_NULL, &both.front());
  MPI_Psend_init(sent.data(), 3, 4, MPI_INT, next(), 6, world, MPI_INFO_NULL, &both.back());
  MPI_Startall(2, both.data());
  for (const int part : {2, 0, 1})
    MPI_Pready(part, both.back());
  MPI_Waitall(2, both.data(), MPI_STATUSES_IGNORE);
  CHECK(got == counting(12, previous()));
  for (MPI_Request& each : both)
    MPI_Request_free(&each);
}

TEST_CASE("threads that share a communicator each get their messages in order") {
  const auto exchange = [](int tag) {
    ints got = filled(100);
    for (int sent = 0; int& each : got) {
      MPI_Sendrecv(&sent, 1, MPI_INT, next(), tag, &each, 1, MPI_INT, previous(), tag, world,
                   MPI_STATUS_IGNORE);
      ++sent;
    }
    CHECK(got == counting(100));
  };
  std::thread other{exchange, 20};
  exchange(21);
  other.join();
}

TEST_CASE("messages keep to their communicators, while hundreds come and go") {
  std::vector<MPI_Comm> copies(300, MPI_COMM_NULL);
  for (int round = 0; round < 2; ++round) {
    for (MPI_Comm& each : copies)
      MPI_Comm_dup(world, &each);
    for (int turn = 0; turn < 2; ++turn)
      for (int index = 0; const MPI_Comm each : copies) {
        MPI_Send(&index, 1, MPI_INT, rank(), turn, each);
        ++index;
      }
    for (int turn = 0; turn < 2; ++turn)
      for (std::size_t index = copies.size(); index-- > 0;) {
        int got = -1;
        MPI_Status status{};
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[index], &status);
        CHECK(ints{got, status.MPI_SOURCE, status.MPI_TAG} ==
              ints{static_cast<int>(index), rank(), turn});
      }
    for (MPI_Comm& each : copies)
      MPI_Comm_free(&each);
  }
}

TEST_CASE("many short sends finish before any of their receives starts") {
  constexpr int count = 20000;
  for (int each = 0; each < count; ++each)
    MPI_Send(&each, 1, MPI_INT, next(), 0, world);
  MPI_Barrier(world);
  ints got = filled(count);
  for (int& each : got)
    MPI_Recv(&each, 1, MPI_INT, previous(), 0, world, MPI_STATUS_IGNORE);
  CHECK(got == counting(count));
}

} // namespace
} // namespace troupe::test
