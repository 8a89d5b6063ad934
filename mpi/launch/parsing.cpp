#include "mpi/launch/parsing.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "mpi/launch/job.hpp"

namespace troupe::mpi::launch {

int positive(const std::string& text, std::string_view what) {
  int number = 0;
  if (!absl::SimpleAtoi(text, &number) || number <= 0)
    throw usage_error{fmt::format("{} must be a number from 1 on, and not {:?}", what, text)};
  return number;
}

std::string text_of_file(const std::string& path) {
  constexpr std::size_t longest = 16 << 20;
  std::ifstream file{path};
  std::string text(longest + 1, '\0');
  errno = file ? EISDIR : errno;
  text.resize(static_cast<std::size_t>(file.read(text.data(), std::ssize(text)).gcount()));
  if (!file.eof())
    throw usage_error{
        fmt::format("cannot read {:?}: {}", path,
                    text.size() > longest ? "it is longer than 16 MiB" : std::strerror(errno))};
  return std::string{absl::StripPrefix(text, "\xef\xbb\xbf")};
}

std::vector<std::string> words_of(const std::string& text, const char* separators) {
  return absl::StrSplit(text, absl::ByAnyChar(separators), absl::SkipEmpty{});
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines = words_of(std::string{text}, "\r\n");
  for (std::string& each : lines)
    each.erase(std::min(each.find('#'), each.size()));
  return lines;
}

} // namespace troupe::mpi::launch
