// Performance variables: the node's traffic by each protocol, over all peers.

#include <cstring>
#include <list>

#include "implementations.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/objects/object.hpp"
#include "mpi/tools/interface.hpp"

// The ABI names these two.
struct MPIR_T_pvar_handle_s { // NOLINT(readability-identifier-naming)
  std::size_t index;
  bool is_running = false;
  unsigned long long kept = 0; ///< Its value, less the node's count while it runs.
};

struct MPIR_T_pvar_session_s { // NOLINT(readability-identifier-naming)
  std::list<MPIR_T_pvar_handle_s> handles;
};

namespace troupe::mpi {
namespace {

using counter_handle = MPIR_T_pvar_handle_s;

constexpr std::array protocols{protocol_kind::eager, protocol_kind::rendezvous,
                               protocol_kind::one_sided, protocol_kind::direct_access};
constexpr std::array quantities{"messages_sent", "bytes_sent", "messages_received",
                                "bytes_received"};

unsigned long long count_of(std::size_t index) {
  process* const running = started_process();
  unsigned long long total = 0;
  try {
    for (const traffic_counter& each :
         running != nullptr ? running->host.counters() : std::vector<traffic_counter>{})
      if (each.protocol == protocols.at(index / quantities.size()))
        total += std::array{each.sent.messages, each.sent.bytes, each.received.messages,
                            each.received.bytes}
                     .at(index % quantities.size());
  } catch (const error&) {
    refuse(MPI_T_ERR_INVALID_HANDLE, "the node has closed, and its counters with it");
  }
  return total;
}

unsigned long long value_of(const counter_handle& counter) {
  return counter.kept + (counter.is_running ? count_of(counter.index) : 0);
}

void set_counter(counter_handle& counter, unsigned long long value, bool runs) {
  counter.is_running = runs;
  counter.kept = value - (runs ? count_of(counter.index) : 0);
}

/// Under `objects_mutex`.
std::list<MPIR_T_pvar_session_s>& tool_sessions() {
  static auto& all = *new std::list<MPIR_T_pvar_session_s>;
  return all;
}

template <class T>
auto place_in(std::list<T>& all, const T* wanted, int error_class) {
  require_tools();
  const auto found = std::ranges::find(all, wanted, [](const T& each) { return &each; });
  if (found == all.end())
    refuse(error_class, "there is none such");
  return found;
}

std::list<counter_handle>& handles_in(MPI_T_pvar_session session) {
  const std::lock_guard lock{objects_mutex()};
  return place_in(tool_sessions(), session, MPI_T_ERR_INVALID_SESSION)->handles;
}

counter_handle& counter_in(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  return *place_in(handles_in(session), handle, MPI_T_ERR_INVALID_HANDLE);
}

template <class Change>
void change_counters(MPI_T_pvar_session session, MPI_T_pvar_handle handle, Change change) {
  if (handle == MPI_T_PVAR_ALL_HANDLES)
    std::ranges::for_each(handles_in(session), change);
  else
    change(counter_in(session, handle));
}

} // namespace

std::vector<std::string> counter_names() {
  std::vector<std::string> names;
  for (const protocol_kind protocol : protocols)
    for (const char* const quantity : quantities)
      names.push_back(fmt::format("{}_{}", to_string(protocol), quantity));
  return names;
}

void t_pvar_get_num(int& count) {
  require_tools();
  count = static_cast<int>(counter_names().size());
}

void t_pvar_get_index(std::string_view name, int wanted_class, int& index) {
  index = index_of_name(wanted_class == MPI_T_PVAR_CLASS_COUNTER ? counter_names()
                                                                 : std::vector<std::string>{},
                        name);
}

void t_pvar_get_info(int index, label name, int* verbosity, int* its_class, MPI_Datatype* type,
                     MPI_T_enum* values, label description, int* binding, int* is_read_only,
                     int* is_continuous, int* is_atomic) {
  const std::vector<std::string> names = counter_names();
  give_label(name, names[tool_index(index, names.size())]);
  give_label(description, "The traffic of this rank by one protocol, over all peers and drivers.");
  give_if_wanted(verbosity, MPI_T_VERBOSITY_USER_BASIC);
  give_if_wanted(its_class, MPI_T_PVAR_CLASS_COUNTER);
  give_if_wanted(type, MPI_UNSIGNED_LONG_LONG);
  give_if_wanted(values, nullptr);
  give_if_wanted(binding, MPI_T_BIND_NO_OBJECT);
  give_if_wanted(is_read_only, 0);
  give_if_wanted(is_continuous, 0);
  give_if_wanted(is_atomic, 1);
}

void t_pvar_session_create(MPI_T_pvar_session* made) {
  require_tools();
  const std::lock_guard lock{objects_mutex()};
  out(made, "session") = &tool_sessions().emplace_back();
}

void t_pvar_session_free(MPI_T_pvar_session* session) {
  const std::lock_guard lock{objects_mutex()};
  tool_sessions().erase(
      place_in(tool_sessions(), out(session, "session"), MPI_T_ERR_INVALID_SESSION));
  *session = nullptr;
}

void t_pvar_handle_alloc(MPI_T_pvar_session session, int index, void* /*object*/,
                         MPI_T_pvar_handle* made, int& count) {
  out(made, "handle") =
      &handles_in(session).emplace_back(counter_handle{tool_index(index, counter_names().size())});
  count = 1;
}

void t_pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle* handle) {
  std::list<counter_handle>& all = handles_in(session);
  all.erase(place_in(all, out(handle, "handle"), MPI_T_ERR_INVALID_HANDLE));
  *handle = nullptr;
}

void t_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  change_counters(session, handle,
                  [](counter_handle& each) { set_counter(each, value_of(each), true); });
}

void t_pvar_stop(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  change_counters(session, handle,
                  [](counter_handle& each) { set_counter(each, value_of(each), false); });
}

void t_pvar_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  change_counters(session, handle,
                  [](counter_handle& each) { set_counter(each, 0, each.is_running); });
}

void t_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void* result) {
  out(static_cast<unsigned long long*>(result), "buf") = value_of(counter_in(session, handle));
}

void t_pvar_readreset(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void* result) {
  t_pvar_read(session, handle, result);
  counter_in(session, handle).kept -= *static_cast<unsigned long long*>(result);
}

void t_pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void* value) {
  counter_handle& counter = counter_in(session, handle);
  set_counter(counter, out(static_cast<const unsigned long long*>(value), "buf"),
              counter.is_running);
}

} // namespace troupe::mpi
