#include "mpi/tools/interface.hpp"

#include <atomic>
#include <numeric>

#include "implementations.hpp"

namespace troupe::mpi {
namespace {

constinit std::atomic<int> tools_started = 0;

const std::vector<std::string>& category_names() {
  static const std::vector<std::string> names{"settings", "traffic"};
  return names;
}

/// The first category has every setting, and the second every counter.
int members_of(int category, bool wants_settings) {
  if ((tool_index(category, category_names().size()) == 0) != wants_settings)
    return 0;
  return static_cast<int>((wants_settings ? setting_names() : counter_names()).size());
}

void give_indices(int count, int room, int* indices) {
  const auto given = array_of(indices, std::min(count, room), "indices");
  std::iota(given.begin(), given.end(), 0);
}

} // namespace

void require_tools() {
  if (tools_started == 0)
    refuse(MPI_T_ERR_NOT_INITIALIZED, "MPI_T_init_thread has not been called");
}

std::size_t tool_index(int index, std::size_t count) {
  require_tools();
  if (index < 0 || std::cmp_greater_equal(index, count))
    refuse(MPI_T_ERR_INVALID_INDEX, "there is no index {}", index);
  return static_cast<std::size_t>(index);
}

int index_of_name(const std::vector<std::string>& names, std::string_view name) {
  require_tools();
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    refuse(MPI_T_ERR_INVALID_NAME, "there is no {:?}", name);
  return static_cast<int>(found - names.begin());
}

void give_label(label to, std::string_view text) {
  if (to.length == nullptr)
    return;
  *to.length = 1 + (to.text != nullptr && *to.length > 0
                        ? write_text(text, to.text, static_cast<std::size_t>(*to.length))
                        : static_cast<int>(text.size()));
}

void t_init_thread(int required, int& provided) {
  provided = required;
  ++tools_started;
}

void t_finalize() {
  require_tools();
  --tools_started;
}

void t_category_get_num(int& count) {
  require_tools();
  count = static_cast<int>(category_names().size());
}

void t_category_get_index(std::string_view name, int& index) {
  index = index_of_name(category_names(), name);
}

void t_category_get_info(int index, label name, label description, int* settings, int* counters,
                         int* categories) {
  give_label(name, category_names()[tool_index(index, category_names().size())]);
  give_label(description, index == 0 ? "The settings of the node." : "The traffic of the node.");
  give_if_wanted(settings, members_of(index, true));
  give_if_wanted(counters, members_of(index, false));
  give_if_wanted(categories, 0);
}

void t_category_get_cvars(int index, int room, int* indices) {
  give_indices(members_of(index, true), room, indices);
}

void t_category_get_pvars(int index, int room, int* indices) {
  give_indices(members_of(index, false), room, indices);
}

void t_category_get_categories(int index, int room, int* indices) {
  tool_index(index, category_names().size());
  give_indices(0, room, indices);
}

void t_category_get_num_events(int index, int& count) {
  tool_index(index, category_names().size());
  count = 0;
}

void t_event_get_num(int& count) {
  require_tools();
  count = 0;
}

void t_event_get_index(std::string_view name, int& index) {
  index = index_of_name({}, name);
}

} // namespace troupe::mpi
