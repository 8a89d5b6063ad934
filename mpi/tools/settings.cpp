// Control variables: each of the node's settings, as text.

#include <troupe/settings.hpp>

#include "implementations.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/tools/interface.hpp"

namespace troupe::mpi {
namespace {

constexpr int longest_value = 4096;

std::vector<setting_description> current_settings() {
  return describe_settings(chosen_settings());
}

/// A handle is its variable's index, plus one.
setting_description setting_of(MPI_T_cvar_handle handle) {
  require_tools();
  std::vector<setting_description> all = current_settings();
  const auto index = reinterpret_cast<std::uintptr_t>(handle) - 1;
  if (index >= all.size())
    refuse(MPI_T_ERR_INVALID_HANDLE, "it names no control variable");
  return std::move(all[index]);
}

} // namespace

std::vector<std::string> setting_names() {
  std::vector<std::string> names;
  for (const setting_description& each : current_settings())
    names.push_back(each.name);
  return names;
}

void t_cvar_get_num(int& count) {
  require_tools();
  count = static_cast<int>(setting_names().size());
}

void t_cvar_get_index(std::string_view name, int& index) {
  index = index_of_name(setting_names(), name);
}

void t_cvar_get_info(int index, label name, int* verbosity, MPI_Datatype* type, MPI_T_enum* values,
                     label description, int* binding, int* scope) {
  const std::vector<setting_description> all = current_settings();
  const setting_description& found = all[tool_index(index, all.size())];
  give_label(name, found.name);
  give_label(description, found.meaning);
  give_if_wanted(verbosity, MPI_T_VERBOSITY_USER_BASIC);
  give_if_wanted(type, MPI_CHAR);
  give_if_wanted(values, nullptr);
  give_if_wanted(binding, MPI_T_BIND_NO_OBJECT);
  give_if_wanted(scope, started_process() == nullptr ? MPI_T_SCOPE_LOCAL : MPI_T_SCOPE_READONLY);
}

void t_cvar_handle_alloc(int index, void* /*object*/, MPI_T_cvar_handle* made, int& count) {
  out(made, "handle") =
      std::bit_cast<MPI_T_cvar_handle>(tool_index(index, setting_names().size()) + 1);
  count = longest_value;
}

void t_cvar_handle_free(MPI_T_cvar_handle* handle) {
  setting_of(out(handle, "handle"));
  *handle = nullptr;
}

void t_cvar_read(MPI_T_cvar_handle handle, void* text) {
  write_text(setting_of(handle).value, static_cast<char*>(text), longest_value);
}

void t_cvar_write(MPI_T_cvar_handle handle, const void* text) {
  const std::string name = setting_of(handle).name;
  if (started_process() != nullptr)
    refuse(MPI_T_ERR_CVAR_SET_NEVER, "the node has started");
  setting_values wanted = chosen_settings();
  wanted[name] = text_of(static_cast<const char*>(text), "buf");
  try {
    describe_settings(wanted);
  } catch (const error& refused) {
    refuse(MPI_T_ERR_INVALID, "{}", refused.what());
  }
  chosen_settings() = std::move(wanted);
}

} // namespace troupe::mpi
