#pragma once

#include <algorithm>
#include <string>

/// Strips leading zeros, since CLI11 would read 010 as eight.
inline std::string decimal(std::string number) {
  return number.erase(0, std::min(number.find_first_not_of('0'), number.size() - 1));
}
