#pragma once

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace troupe::cli {

using json = nlohmann::ordered_json;

/// Bytes that are not UTF-8 are replaced.
inline std::string text_of(const json& value) {
  return value.dump(2, ' ', false, json::error_handler_t::replace);
}

inline void print_json(const json& value) {
  fmt::print("{}\n", text_of(value));
}

} // namespace troupe::cli
