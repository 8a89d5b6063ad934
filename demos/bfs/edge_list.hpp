// Reads an edge list as SNAP publishes them.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace bfs {

using vertex = std::uint64_t;

inline constexpr std::size_t longest_line = 1 << 20;

template <class Number>
std::optional<Number> parse(std::string_view word) {
  Number value{};
  const char* const end = word.data() + word.size();
  const auto [stop, failure] = std::from_chars(word.data(), end, value);
  return failure == std::errc{} && stop == end ? std::optional{value} : std::nullopt;
}

/// Takes the first word off `text`. It is empty if there is none.
inline std::string_view take_word(std::string_view& text) {
  constexpr std::string_view blanks = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(blanks));
  text.remove_prefix(word.size());
  return word;
}

/// Passes the edge of a line, if it has one, to `add`. Returns false if the line is bad.
template <class Add>
bool read_edge(std::string_view line, Add& add) {
  line = line.substr(0, line.find('#'));
  const std::string_view first = take_word(line);
  if (first.empty())
    return true;
  const auto from = parse<vertex>(first);
  const auto to = parse<vertex>(take_word(line));
  // Some lists have a third column: a time, a sign or a weight.
  const std::string_view weight = take_word(line);
  if (!from || !to || (!weight.empty() && !parse<double>(weight)) || !take_word(line).empty())
    return false;
  add(*from, *to);
  return true;
}

/// Calls `add(from, to)` for each edge. Throws `std::runtime_error`.
template <class Add>
void read_edges(const std::string& path, Add add) {
  std::ifstream file{path};
  std::string memory(longest_line + 1, '\0');
  std::uint64_t number = 1;
  const auto bad_line = [&](const std::string& why) {
    return std::runtime_error{path + ", line " + std::to_string(number) + ": " + why};
  };
  for (; file.getline(memory.data(), std::ssize(memory)); ++number) {
    std::string_view line{memory.data(),
                          static_cast<std::size_t>(file.gcount() - (file.eof() ? 0 : 1))};
    if (constexpr std::string_view mark = "\xEF\xBB\xBF"; number == 1 && line.starts_with(mark))
      line.remove_prefix(mark.size());
    if (!read_edge(line, add))
      throw bad_line("an edge is two whole numbers from 0 to 2^64 - 1, and perhaps a weight");
  }
  if (!file.is_open() || file.bad())
    throw std::runtime_error{"cannot read " + path + ": " + std::strerror(errno)};
  if (!file.eof())
    throw bad_line("it is longer than 1 MiB");
}

} // namespace bfs
