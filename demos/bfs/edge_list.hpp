// Reads an edge list: as SNAP or KONECT publishes them, as CSV, or in Matrix Market's format.
#pragma once

#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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

/// The fields of a line, without any comment.
inline std::vector<std::string_view> fields_of(std::string_view line) {
  constexpr std::string_view between = " \t,;\"";
  line = line.substr(0, line.find_first_of("#%"));
  std::vector<std::string_view> fields;
  for (auto at = line.find_first_not_of(between); at != std::string_view::npos;
       at = line.find_first_not_of(between, at + fields.back().size()))
    fields.push_back(line.substr(at, line.find_first_of(between, at) - at));
  return fields;
}

/// Whether a spreadsheet has left a vertex's cell empty, or put an error there. The line would
/// otherwise pass for a comment, or its weight for a vertex.
inline bool lacks_a_vertex(std::string_view line, const std::vector<std::string_view>& fields) {
  constexpr std::array errors{"#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"};
  if (fields.size() < 2)
    return std::ranges::any_of(errors, [&](const char* each) { return line.starts_with(each); });
  const auto is_separator = [](char each) { return each == ',' || each == ';'; };
  return std::count_if(line.data(), fields[1].data(), is_separator) > 1;
}

/// Reads a line that ends in LF, CR or both. Returns false at the end of the file.
inline bool read_line(std::istream& file, std::string& line) {
  line.clear();
  char next = 0;
  while (line.size() <= longest_line && file.get(next) && next != '\n' && next != '\r')
    line += next;
  if (next == '\r' && file.peek() == '\n')
    file.ignore();
  return !line.empty() || next != 0;
}

inline bool starts_with_any_case(std::string_view text, std::string_view start) {
  return text.size() >= start.size() && ::strncasecmp(text.data(), start.data(), start.size()) == 0;
}

/// Takes the lines of a file in order.
class edge_parser {
public:
  /// The edge that `line` has, if any. Throws `std::invalid_argument`.
  std::optional<std::pair<vertex, vertex>> take(std::string_view line) {
    if (line.size() > longest_line)
      throw std::invalid_argument{"it is longer than 1 MiB"};
    if (constexpr std::string_view mark = "\xEF\xBB\xBF"; is_first_ && line.starts_with(mark))
      line.remove_prefix(mark.size());
    is_matrix_ = is_matrix_ || (is_first_ && starts_with_any_case(line, "%%MatrixMarket"));
    const std::vector<std::string_view> fields = fields_of(line);
    if (lacks_a_vertex(line, fields))
      throw std::invalid_argument{"the cell of a vertex is empty, or holds an error"};
    if (fields.empty() || (std::exchange(is_first_, false) && take_header(fields)))
      return std::nullopt;
    const auto from = parse<vertex>(fields[0]);
    const auto to = fields.size() > 1 ? parse<vertex>(fields[1]) : std::nullopt;
    if (!from || !to ||
        (named_columns_ <= 2 && (fields.size() > 4 || !std::ranges::all_of(fields, is_number))))
      throw std::invalid_argument{
          "an edge is two whole numbers from 0 to 2^64 - 1, and perhaps a weight and a time"};
    return std::pair{*from, *to};
  }

private:
  static bool is_number(std::string_view field) { return parse<double>(field).has_value(); }

  /// A matrix starts with its sizes, and a table may start with the names of its columns.
  bool take_header(const std::vector<std::string_view>& fields) {
    if (is_matrix_ && fields.size() != 3)
      throw std::invalid_argument{"a matrix must have the coordinate format, with three sizes"};
    if (fields.size() > 1 && std::ranges::none_of(fields, is_number))
      named_columns_ = fields.size();
    return is_matrix_ || named_columns_ != 0;
  }

  bool is_first_ = true;
  bool is_matrix_ = false;
  std::size_t named_columns_ = 0; ///< Those after the second may hold anything.
};

/// Calls `add(from, to)` for each edge. Throws `std::runtime_error`.
template <class Add>
void read_edges(const std::string& path, Add add) {
  std::ifstream file{path, std::ios::binary};
  edge_parser parser;
  std::uint64_t number = 1;
  try {
    for (std::string line; read_line(file, line); ++number)
      if (const auto edge = parser.take(line))
        add(edge->first, edge->second);
  } catch (const std::invalid_argument& why) {
    throw std::runtime_error{path + ", line " + std::to_string(number) + ": " + why.what()};
  }
  if (!file.is_open() || file.bad())
    throw std::runtime_error{"cannot read " + path + ": " + std::strerror(errno)};
}

} // namespace bfs
