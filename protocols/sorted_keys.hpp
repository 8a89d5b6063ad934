#pragma once

#include <algorithm>
#include <type_traits>
#include <vector>

namespace troupe::protocols {

/// The order of a hash table differs from run to run. A walk that sends messages or ends requests
/// goes by these keys, so that a simulated run repeats itself.
template <class Table>
auto sorted_keys(Table& table) {
  std::vector<std::remove_const_t<decltype(table.begin()->first)>> keys;
  for (const auto& each : table)
    keys.push_back(each.first);
  std::ranges::sort(keys);
  return keys;
}

} // namespace troupe::protocols
