#include "mpi/environment/session.hpp"

#include <strings.h>

#include "implementations.hpp"
#include "mpi/communicators/process_group.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/objects/info.hpp"
#include "mpi/point_to_point/request.hpp"

namespace troupe::mpi {
namespace {

constexpr std::array process_sets{"mpi://WORLD", "mpi://SELF"};

std::vector<peer> members_of_set(std::string_view name) {
  const auto is = [typed = std::string{name}](const char* known) {
    return ::strcasecmp(typed.c_str(), known) == 0;
  };
  if (is(process_sets[0]))
    return this_process().peers;
  if (!is(process_sets[1]))
    refuse(MPI_ERR_ARG, "there is no process set {:?}, but only {}", name,
           fmt::to_string(fmt::join(process_sets, " and ")));
  return {this_process().host.id()};
}

} // namespace

void session_init(const hints& /*given_hints*/, error_handler& handler, MPI_Session& made) {
  const auto opened = make<session>();
  set_error_handler(*opened, handler);
  start_process();
  keep_process_until_exit();
  requests.share_between_threads();
  made = hand_out(*opened);
}

void session_finalize(MPI_Session& handle) {
  free_handle<session>(handle);
}

void session_get_info(session& /*asked*/, MPI_Info& made) {
  made = hand_out(hints{{{"thread_level", "MPI_THREAD_MULTIPLE"}}});
}

void session_get_num_psets(session& /*asked*/, const hints& /*given_hints*/, int& count) {
  count = process_sets.size();
}

void session_get_nth_pset(session& /*asked*/, const hints& /*given_hints*/, int index, int& room,
                          char* name) {
  if (index < 0 || index >= std::ssize(process_sets))
    refuse(MPI_ERR_ARG, "there are {} process sets, and so none with the number {}",
           process_sets.size(), index);
  const std::string_view found = process_sets.at(static_cast<std::size_t>(index));
  if (room > 0)
    write_text(found, name, static_cast<std::size_t>(room));
  room = static_cast<int>(found.size()) + 1;
}

void session_get_pset_info(session& /*asked*/, std::string_view name, MPI_Info& made) {
  made = hand_out(hints{{{"mpi_size", std::to_string(members_of_set(name).size())}}});
}

void group_from_session_pset(session& /*asked*/, std::string_view name, MPI_Group& made) {
  made = hand_out(*make_group(members_of_set(name)));
}

} // namespace troupe::mpi
