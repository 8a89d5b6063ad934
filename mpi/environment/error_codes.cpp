#include "mpi/environment/error_codes.hpp"

#include <map>

#include "implementations.hpp"
#include "mpi/objects/object.hpp"

namespace troupe::mpi {
namespace {

// The library's codes have their class in the low bits, and a serial number above. Codes that users
// add lie above `MPI_ERR_LASTCODE`.
constexpr int class_limit = 128;
constexpr int serial_limit = MPI_ERR_LASTCODE / class_limit;

struct known_code {
  int error_class = 0;
  std::string text = {};
};

struct code_table {
  std::map<int, known_code> added;
  int last_added = MPI_ERR_LASTCODE;
  int last_class = MPI_ERR_LASTCODE;
  /// Codes and their sentences, by serial number. An older code has only the text of its class.
  std::array<std::pair<int, std::string>, 256> recent;
  std::map<int, std::pair<int, std::string>> latest; ///< By class; see `is_its_own_code`.
  int serial = 0;
};

/// Under `objects_mutex`.
code_table& codes() {
  static code_table& table = *new code_table;
  return table;
}

/// Programs that survive failures compare codes with these classes, as Open MPI lets them. The
/// standard has a call return `MPI_ERR_IN_STATUS` itself.
bool is_its_own_code(int error_class) noexcept {
  return error_class == MPI_ERR_IN_STATUS ||
         (error_class >= MPIX_ERR_PROC_FAILED && error_class <= MPIX_ERR_REVOKED);
}

std::pair<int, std::string>& recent_entry(int code) {
  if (is_its_own_code(code))
    return codes().latest[code];
  return codes().recent[static_cast<std::size_t>(code / class_limit) % codes().recent.size()];
}

const error_class_text* find_class(int number) noexcept {
  const auto* const found = std::ranges::find(error_classes, number, &error_class_text::number);
  return found != error_classes.end() ? found : nullptr;
}

std::optional<known_code> look_up(int code) {
  const std::lock_guard lock{objects_mutex()};
  if (const auto found = codes().added.find(code); found != codes().added.end())
    return found->second;
  const error_class_text* const its = find_class(code % class_limit);
  if (its == nullptr || code > MPI_ERR_LASTCODE)
    return std::nullopt;
  const auto& [kept, sentence] = recent_entry(code);
  return known_code{its->number, kept == code && code != 0 ? sentence : std::string{its->text}};
}

known_code look_up_or_unknown(int code) {
  return look_up(code).value_or(known_code{MPI_ERR_UNKNOWN, fmt::format("unknown error {}", code)});
}

known_code& added_code(int code) {
  const auto found = codes().added.find(code);
  if (found == codes().added.end())
    refuse(MPI_ERR_ARG, "{} is no error code or class that this process has added", code);
  return found->second;
}

} // namespace

int code_for(const failure& thrown, const char* call) {
  if (thrown.is_from_callback)
    return thrown.code;
  // The engine starts with the caller's rank in its group, which an MPI program knows.
  std::string_view sentence = thrown.what();
  if (const std::size_t end = sentence.find_first_not_of("0123456789", 5);
      sentence.starts_with("rank ") && end != std::string_view::npos && sentence[end] == ':')
    sentence.remove_prefix(end + 2);
  const std::lock_guard lock{objects_mutex()};
  codes().serial = codes().serial % (serial_limit - 1) + 1;
  const int code = (is_its_own_code(thrown.code) ? 0 : codes().serial * class_limit) + thrown.code;
  recent_entry(code) = {code, fmt::format("{}: {}", call, sentence)};
  return code;
}

std::string describe_code(int code) {
  const known_code found = look_up_or_unknown(code);
  const error_class_text* const its = find_class(found.error_class);
  return its != nullptr ? fmt::format("{} ({})", found.text, its->name)
                        : fmt::format("{} (error class {})", found.text, found.error_class);
}

int class_of_code(int code) {
  return look_up_or_unknown(code).error_class;
}

int& last_used_code() {
  return codes().last_class;
}

void error_class(int code, int& found) {
  found = code == MPI_ERR_LASTCODE ? code : class_of_code(code);
}

void error_string(int code, char* text, int& length) {
  length = write_text(look_up_or_unknown(code).text, text, MPI_MAX_ERROR_STRING);
}

void add_error_class(int& made) {
  const std::lock_guard lock{objects_mutex()};
  made = codes().last_class = ++codes().last_added;
  codes().added[made] = {made};
}

void add_error_code(int error_class, int& made) {
  const std::lock_guard lock{objects_mutex()};
  if (find_class(error_class) == nullptr && added_code(error_class).error_class != error_class)
    refuse(MPI_ERR_ARG, "{} is an error code, and not a class", error_class);
  made = ++codes().last_added;
  codes().added[made] = {error_class};
}

void add_error_string(int code, std::string_view text) {
  const std::lock_guard lock{objects_mutex()};
  added_code(code).text = text;
}

void remove_error_string(int code) {
  add_error_string(code, {});
}

void remove_error_code(int code) {
  const std::lock_guard lock{objects_mutex()};
  if (!added_code(code).text.empty())
    refuse(MPI_ERR_ARG, "{} still has a string; call MPI_Remove_error_string first", code);
  for (const auto& [each, its] : codes().added)
    if (each != code && its.error_class == code)
      refuse(MPI_ERR_ARG, "the class {} still has the code {}; remove that first", code, each);
  codes().added.erase(code);
  codes().last_class = MPI_ERR_LASTCODE;
  for (const auto& [each, its] : codes().added)
    codes().last_class = its.error_class == each ? each : codes().last_class;
}

} // namespace troupe::mpi
