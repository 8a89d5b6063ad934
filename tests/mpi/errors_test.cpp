#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

void check_error(int code, int error_class, const std::string& words) {
  const std::string sentence = sentence_of(code);
  CAPTURE(sentence);
  CHECK(class_of(code) == error_class);
  CHECK(sentence.find(words) != std::string::npos);
}

TEST_CASE("bad input gets the standard's class, and a sentence that names the value") {
  const errors_returned guard;
  int value = 0;
  check_error(MPI_Send(&value, 1, MPI_INT, 77, 0, world), MPI_ERR_RANK, "there is no rank 77");
  check_error(MPI_Send(&value, -3, MPI_INT, 0, 0, world), MPI_ERR_COUNT, "is -3");
  check_error(MPI_Send(&value, 1, MPI_INT, 0, -9, world), MPI_ERR_TAG, "the tag is -9");
  check_error(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, world), MPI_ERR_TYPE, "null");
  check_error(MPI_Send(nullptr, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER, "MPI_Send");
  check_error(MPI_Bsend(&value, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER, "MPI_Buffer_attach");
  check_error(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, "null");
  check_error(MPI_Bcast(&value, 1, MPI_INT, 77, world), MPI_ERR_ROOT, "there is no rank 77");
  check_error(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_BAND, world), MPI_ERR_OP,
              "MPI_FLOAT");
  check_error(MPI_Comm_rank(world, nullptr), MPI_ERR_ARG, "is null");
}

TEST_CASE("a handle that has been freed, and a type that is not committed, are refused") {
  const errors_returned guard;
  MPI_Comm twin = MPI_COMM_NULL;
  MPI_Comm_dup(world, &twin);
  const MPI_Comm stale = twin;
  MPI_Comm_free(&twin);
  check_error(MPI_Barrier(stale), MPI_ERR_COMM, "freed");
  MPI_Datatype pair = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(2, MPI_INT, &pair);
  check_error(MPI_Send(filled(2).data(), 1, pair, 0, 0, world), MPI_ERR_TYPE, "commit");
  MPI_Type_free(&pair);
}

TEST_CASE("a message that is too long is an error in its own status, and overruns nothing") {
  const errors_returned guard;
  const ints sent = counting(3);
  ints got = filled(3);
  std::array<MPI_Request, 2> both{};
  std::array<MPI_Status, 2> statuses{};
  MPI_Isend(sent.data(), 3, MPI_INT, next(), 0, world, &both.front());
  MPI_Irecv(got.data(), 2, MPI_INT, previous(), 0, world, &both.back());
  CHECK(class_of(MPI_Waitall(2, both.data(), statuses.data())) == MPI_ERR_IN_STATUS);
  CHECK(statuses.front().MPI_ERROR == MPI_SUCCESS);
  CHECK(class_of(statuses.back().MPI_ERROR) == MPI_ERR_TRUNCATE);
  CHECK(got.back() == -1);
}

TEST_CASE("a blocking receive that is truncated has the status of its message") {
  const errors_returned guard;
  const ints sent = counting(3, rank());
  for (const int form : {0, 1, 2}) {
    CAPTURE(form);
    ints got = filled(3);
    MPI_Status status{};
    if (form != 2)
      MPI_Send(sent.data(), 3, MPI_INT, next(), 7, world);
    const int code = form == 2
                         ? MPI_Sendrecv(sent.data(), 3, MPI_INT, next(), 7, got.data(), 2, MPI_INT,
                                        previous(), 7, world, &status)
                         : MPI_Recv(got.data(), 2, MPI_INT, form == 0 ? previous() : MPI_ANY_SOURCE,
                                    form == 0 ? 7 : MPI_ANY_TAG, world, &status);
    int count = 0;
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(class_of(code) == MPI_ERR_TRUNCATE);
    CHECK(ints{status.MPI_SOURCE, status.MPI_TAG, count} == ints{previous(), 7, 2});
    CHECK(got == ints{previous(), previous() + 1, -1});
  }
}

TEST_CASE("collectives that disagree in operator, count or kind are errors") {
  const errors_returned guard;
  const bool is_odd = rank() == 0;
  for (int difference = 0; difference < 3; ++difference) {
    CAPTURE(difference);
    MPI_Comm twin = MPI_COMM_NULL;
    MPI_Comm_dup(world, &twin);
    const int code =
        is_odd && difference == 2
            ? MPI_Barrier(twin)
            : MPI_Allreduce(MPI_IN_PLACE, filled(2).data(), is_odd && difference == 1 ? 2 : 1,
                            MPI_INT, is_odd && difference == 0 ? MPI_MAX : MPI_SUM, twin);
    check_error(code, MPI_ERR_NOT_SAME, "rank");
    MPI_Comm_free(&twin);
  }
}

void forgive_ranks(MPI_Comm* /*ranks*/, int* code, ...) {
  *code = class_of(*code) == MPI_ERR_RANK ? MPI_SUCCESS : MPI_ERR_UNKNOWN;
}

TEST_CASE("an error handler gets the code, and may change what the call returns") {
  MPI_Errhandler forgiving = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(forgive_ranks, &forgiving);
  MPI_Comm twin = MPI_COMM_NULL;
  MPI_Comm_dup(world, &twin);
  MPI_Comm_set_errhandler(twin, forgiving);
  MPI_Errhandler_free(&forgiving);
  CHECK(MPI_Send(nullptr, 0, MPI_INT, 77, 0, twin) == MPI_SUCCESS);
  CHECK(MPI_Send(nullptr, 0, MPI_INT, 0, -9, twin) == MPI_ERR_UNKNOWN);
  MPI_Comm_free(&twin);
}

TEST_CASE("a program's own error code keeps its class and its text") {
  int own_class = 0;
  int code = 0;
  MPI_Add_error_class(&own_class);
  MPI_Add_error_code(own_class, &code);
  MPI_Add_error_string(code, "the mesh is tangled");
  check_error(code, own_class, "the mesh is tangled");
  const errors_returned returned;
  check_error(MPI_Remove_error_class(own_class), MPI_ERR_ARG, "still has the code");
  check_error(MPI_Remove_error_code(code), MPI_ERR_ARG, "still has a string");
}

} // namespace
} // namespace troupe::test
