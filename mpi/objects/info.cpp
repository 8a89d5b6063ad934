#include "mpi/objects/info.hpp"

#include "implementations.hpp"

namespace troupe::mpi {
namespace {

std::string_view checked_key(std::string_view key) {
  if (key.empty() || key.size() > MPI_MAX_INFO_KEY)
    refuse(MPI_ERR_INFO_KEY, "a key has 1 to {} characters, not {}", MPI_MAX_INFO_KEY, key.size());
  return key;
}

std::optional<std::string> read_value(const info& from, std::string_view key, bool& is_set) {
  const std::lock_guard lock{objects_mutex()};
  std::optional<std::string> value = from.values.value_of(checked_key(key));
  is_set = value.has_value();
  return value;
}

} // namespace

std::optional<std::string> hints::value_of(std::string_view key) const {
  for (const auto& [each, value] : entries)
    if (each == key)
      return value;
  return std::nullopt;
}

void hints::set(std::string_view key, std::string_view value) {
  for (auto& [each, old] : entries)
    if (each == key)
      return void(old = value);
  entries.emplace_back(key, value);
}

void hints::update(const hints& given) {
  for (auto& [key, value] : entries)
    value = given.value_of(key).value_or(value);
}

hints hints_of(MPI_Info handle) {
  if (handle == MPI_INFO_NULL)
    return {};
  const auto& found = find<info>(handle);
  const std::lock_guard lock{objects_mutex()};
  return found.values;
}

MPI_Info hand_out(const hints& values) {
  return hand_out(*make<info>(values));
}

void info_create(MPI_Info& made) {
  made = hand_out(hints{});
}

void info_dup(info& original, MPI_Info& made) {
  made = hand_out(hints_of(original.handle));
}

void info_free(MPI_Info& handle) {
  free_handle<info>(handle);
}

void info_set(info& changed, std::string_view key, std::string_view value) {
  if (value.size() > MPI_MAX_INFO_VAL)
    refuse(MPI_ERR_INFO_VALUE, "a value has up to {} characters, not {}", MPI_MAX_INFO_VAL,
           value.size());
  const std::lock_guard lock{objects_mutex()};
  changed.values.set(checked_key(key), value);
}

void info_delete(info& changed, std::string_view key) {
  checked_key(key);
  const std::lock_guard lock{objects_mutex()};
  if (std::erase_if(changed.values.entries, [&](auto& each) { return each.first == key; }) == 0)
    refuse(MPI_ERR_INFO_NOKEY, "the info has no key {:?}", key);
}

void info_get(info& from, std::string_view key, int room, char* value, bool& is_set) {
  if (room < 0)
    refuse(MPI_ERR_ARG, "valuelen is {}", room);
  if (const auto found = read_value(from, key, is_set))
    write_text(*found, value, static_cast<std::size_t>(room) + 1);
}

void info_get_string(info& from, std::string_view key, int& room, char* value, bool& is_set) {
  if (room < 0)
    refuse(MPI_ERR_ARG, "buflen is {}", room);
  const auto found = read_value(from, key, is_set);
  if (found && room > 0)
    write_text(*found, value, static_cast<std::size_t>(room));
  if (found)
    room = static_cast<int>(found->size()) + 1;
}

void info_get_valuelen(info& from, std::string_view key, int& length, bool& is_set) {
  if (const auto found = read_value(from, key, is_set))
    length = static_cast<int>(found->size());
}

void info_get_nkeys(info& from, int& count) {
  const std::lock_guard lock{objects_mutex()};
  count = static_cast<int>(from.values.entries.size());
}

void info_get_nthkey(info& from, int index, char* key) {
  const std::lock_guard lock{objects_mutex()};
  if (index < 0 || index >= std::ssize(from.values.entries))
    refuse(MPI_ERR_ARG, "the info has {} keys, and so none with the number {}",
           from.values.entries.size(), index);
  write_text(from.values.entries[static_cast<std::size_t>(index)].first, key, MPI_MAX_INFO_KEY + 1);
}

} // namespace troupe::mpi
