// Each case is a job of three ranks. The ranks that it spawns run the same case.

#include <unistd.h>

#include <filesystem>

#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

using port_name = std::array<char, MPI_MAX_PORT_NAME>;

MPI_Comm parents() {
  MPI_Comm found = MPI_COMM_NULL;
  MPI_Comm_get_parent(&found);
  return found;
}

/// The intercommunicator to `count` new ranks; or in those, to their parents.
MPI_Comm spawned(int count, MPI_Comm by = world, int root = 0) {
  MPI_Comm sides = parents();
  if (sides == MPI_COMM_NULL)
    MPI_Comm_spawn(command_line[0], command_line + 1, count, MPI_INFO_NULL, root, by, &sides,
                   MPI_ERRCODES_IGNORE);
  return sides;
}

/// The sum of the other side's ranks, each plus one.
int sum_across(MPI_Comm sides) {
  const int own = rank(sides) + 1;
  int total = 0;
  MPI_Allreduce(&own, &total, 1, MPI_INT, MPI_SUM, sides);
  return total;
}

MPI_Info info_with(const char* key, const char* value) {
  MPI_Info made = MPI_INFO_NULL;
  MPI_Info_create(&made);
  MPI_Info_set(made, key, value);
  return made;
}

TEST_CASE("spawned ranks have their own world, and share messages and windows with parents") {
  const bool is_new = parents() != MPI_COMM_NULL;
  MPI_Comm sides = spawned(2, world, 1);
  CHECK(ranks() == (is_new ? 2 : 3));
  CHECK(sum_across(sides) == (is_new ? 6 : 3));
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Intercomm_merge(sides, is_new ? 1 : 0, &all);
  CHECK(rank(all) == rank() + (is_new ? 3 : 0));
  const int following = (rank(all) + 1) % 5;
  ints passed = filled(100'000, rank(all));
  MPI_Sendrecv_replace(passed.data(), 100'000, MPI_INT, (rank(all) + 4) % 5, 0, MPI_ANY_SOURCE, 0,
                       all, MPI_STATUS_IGNORE);
  CHECK(passed == filled(100'000, following));
  int total = 0;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(&total, sizeof total, sizeof total, MPI_INFO_NULL, all, &window);
  MPI_Win_lock_all(0, window);
  for (int target = 0; target < 5; ++target)
    MPI_Accumulate(&following, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, window);
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  CHECK(total == sum_below(5));
  MPI_Comm_free(&all);
  MPI_Comm_disconnect(&sides);
  CHECK(parents() == MPI_COMM_NULL);
}

TEST_CASE("each program of a spawn has its own folder and number") {
  MPI_Comm sides = parents();
  if (sides == MPI_COMM_NULL) {
    std::array commands{command_line[0], command_line[0]};
    std::array arguments{command_line + 1, command_line + 1};
    std::array given{info_with("wdir", "/usr"), MPI_INFO_NULL};
    ints codes = filled(4);
    MPI_Comm_spawn_multiple(2, commands.data(), arguments.data(), ints{1, 2}.data(), given.data(),
                            0, world, &sides, codes.data());
    CHECK(codes == ints{0, 0, 0, -1});
    MPI_Info_free(given.data());
  } else {
    int* number = nullptr;
    int is_set = 0;
    MPI_Comm_get_attr(world, MPI_APPNUM, &number, &is_set);
    CHECK(*number == (rank() == 0 ? 0 : 1));
    CHECK((std::filesystem::current_path() == "/usr") == (rank() == 0));
  }
  CHECK(sum_across(sides) == 6);
}

TEST_CASE("jobs that have only a parent in common can make an intercommunicator") {
  const bool is_new = parents() != MPI_COMM_NULL;
  if (!is_new && rank() == 2)
    return;
  int side = rank();
  MPI_Comm family = MPI_COMM_NULL;
  MPI_Intercomm_merge(spawned(1, MPI_COMM_SELF), is_new ? 1 : 0, &family);
  MPI_Bcast(&side, 1, MPI_INT, 0, family);
  MPI_Comm sides = MPI_COMM_NULL;
  MPI_Intercomm_create(family, 0, world, 1 - side, 0, &sides);
  int heard = side;
  MPI_Sendrecv_replace(&heard, 1, MPI_INT, rank(sides), 0, rank(sides), 0, sides,
                       MPI_STATUS_IGNORE);
  CHECK(heard == 1 - side);
  MPI_Barrier(sides);
}

TEST_CASE("a spawn that cannot work fails on every rank with its reason, and the job goes on") {
  const errors_returned returned;
  const auto refusal = [](const char* command, int count, MPI_Info given = MPI_INFO_NULL) {
    MPI_Comm sides = world;
    const int code =
        MPI_Comm_spawn(command, MPI_ARGV_NULL, count, given, 0, world, &sides, MPI_ERRCODES_IGNORE);
    CHECK(sides == MPI_COMM_NULL);
    CHECK(class_of(code) == (rank() == 0 && count < 0 ? MPI_ERR_ARG : MPI_ERR_SPAWN));
    if (given != MPI_INFO_NULL)
      MPI_Info_free(&given);
    return sentence_of(code);
  };
  constexpr auto nowhere = std::string::npos;
  CHECK(refusal("no-such-program", 2).find("no-such-program") != nowhere);
  CHECK(refusal("true", 2).find("exited with status 0, and had not joined") != nowhere);
  CHECK(refusal("true", 5000).find("4096 is the limit") != nowhere);
  CHECK(refusal("true", 1, info_with("wdir", "/no/such")).find("/no/such") != nowhere);
  refusal("true", -1);
  CHECK(MPI_Barrier(world) == MPI_SUCCESS);
}

TEST_CASE("a port takes its callers in turn, by a name that has been published") {
  const errors_returned returned;
  port_name name{};
  // Other jobs on this host see the name too.
  int job = ::getpid();
  MPI_Bcast(&job, 1, MPI_INT, 0, world);
  const std::string service = "service of " + std::to_string(job);
  if (rank() == 0) {
    MPI_Open_port(MPI_INFO_NULL, name.data());
    MPI_Publish_name(service.c_str(), MPI_INFO_NULL, name.data());
  }
  MPI_Barrier(world);
  CHECK(class_of(MPI_Publish_name(service.c_str(), MPI_INFO_NULL, "other")) == MPI_ERR_SERVICE);
  REQUIRE(MPI_Lookup_name(service.c_str(), MPI_INFO_NULL, name.data()) == MPI_SUCCESS);
  MPI_Comm sides = MPI_COMM_NULL;
  for (int turn = rank() == 0 ? 0 : 1; turn < 2; ++turn) {
    REQUIRE((rank() == 0 ? MPI_Comm_accept : MPI_Comm_connect)(name.data(), MPI_INFO_NULL, 0,
                                                               MPI_COMM_SELF, &sides) == 0);
    CHECK(sum_across(sides) == 1);
    MPI_Comm_disconnect(&sides);
  }
  MPI_Barrier(world);
  MPI_Info hurried = info_with("timeout", "0.05");
  if (rank() == 1)
    CHECK(class_of(MPI_Comm_connect(name.data(), hurried, 0, MPI_COMM_SELF, &sides)) ==
          MPI_ERR_PORT);
  MPI_Barrier(world);
  if (rank() == 0) {
    // The caller that has given up is no connection.
    CHECK(class_of(MPI_Comm_accept(name.data(), hurried, 0, MPI_COMM_SELF, &sides)) ==
          MPI_ERR_PORT);
    MPI_Info_set(hurried, "timeout", "soon");
    CHECK(class_of(MPI_Comm_accept(name.data(), hurried, 0, MPI_COMM_SELF, &sides)) ==
          MPI_ERR_INFO_VALUE);
    CHECK(MPI_Unpublish_name(service.c_str(), MPI_INFO_NULL, name.data()) == MPI_SUCCESS);
    CHECK(MPI_Close_port(name.data()) == MPI_SUCCESS);
  }
  MPI_Info_free(&hurried);
  MPI_Barrier(world);
  for (const char* const wrong : {static_cast<const char*>(name.data()), "host:80", ""})
    CHECK(class_of(MPI_Comm_connect(wrong, MPI_INFO_NULL, 0, world, &sides)) == MPI_ERR_PORT);
  CHECK(class_of(MPI_Lookup_name(service.c_str(), MPI_INFO_NULL, name.data())) == MPI_ERR_NAME);
}

} // namespace
} // namespace troupe::test
