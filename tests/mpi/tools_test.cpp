#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

TEST_CASE("MPI_T shows a setting as a control variable") {
  int provided = 0;
  MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
  int index = 0;
  CHECK(MPI_T_cvar_get_index("no_such_setting", &index) == MPI_T_ERR_INVALID_NAME);
  REQUIRE(MPI_T_cvar_get_index("profile", &index) == MPI_SUCCESS);
  MPI_T_cvar_handle setting = MPI_T_CVAR_HANDLE_NULL;
  int room = 0;
  CHECK(MPI_T_cvar_handle_alloc(index, nullptr, nullptr, &room) == MPI_T_ERR_INVALID);
  MPI_T_cvar_handle_alloc(index, nullptr, &setting, &room);
  std::vector<char> text(static_cast<std::size_t>(room));
  MPI_T_cvar_read(setting, text.data());
  CHECK(std::string{text.data()} == "none");
  MPI_T_cvar_handle_free(&setting);
  MPI_T_finalize();
  CHECK(MPI_T_cvar_get_num(&index) == MPI_T_ERR_NOT_INITIALIZED);
}

TEST_CASE("a performance variable counts messages only while it runs") {
  int provided = 0;
  MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
  int index = 0;
  REQUIRE(MPI_T_pvar_get_index("eager_messages_sent", MPI_T_PVAR_CLASS_COUNTER, &index) ==
          MPI_SUCCESS);
  MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
  MPI_T_pvar_handle counter = MPI_T_PVAR_HANDLE_NULL;
  int count = 0;
  MPI_T_pvar_session_create(&session);
  MPI_T_pvar_handle_alloc(session, index, nullptr, &counter, &count);
  for (const auto toggle : {MPI_T_pvar_start, MPI_T_pvar_stop}) {
    toggle(session, counter);
    for (int i = 0; i < 5; ++i)
      MPI_Sendrecv_replace(&count, 1, MPI_INT, next(), 0, previous(), 0, world, MPI_STATUS_IGNORE);
  }
  unsigned long long sent = 0;
  MPI_T_pvar_read(session, counter, &sent);
  CHECK(sent == 5);
  MPI_T_pvar_session_free(&session);
  MPI_T_finalize();
}

} // namespace
} // namespace troupe::test
