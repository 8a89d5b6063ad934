#include "protocols/meter.hpp"

#include <utility>

namespace troupe::protocols {

void count(amount_by_rail& totals, std::span<const rail> rails, std::uint64_t bytes) noexcept {
  if (rails.size() == 1 || bytes == 0)
    return count(totals.front(), bytes);
  const shares parts = split(rails, bytes);
  bool is_first = true;
  for (std::size_t i = 0; i < parts.size(); ++i)
    if (parts[i] != 0)
      count(totals[i], parts[i], std::exchange(is_first, false));
}

void counter_sheet::add(peer_id with, const std::string& driver, protocol_kind protocol,
                        const meter& counts) {
  if (counts.sent == amount{} && counts.received == amount{})
    return;
  meter& sum = sums_[{with, driver, protocol}];
  for (const auto direction : {&meter::sent, &meter::received}) {
    (sum.*direction).messages += (counts.*direction).messages;
    (sum.*direction).bytes += (counts.*direction).bytes;
  }
}

std::vector<traffic_counter> counter_sheet::rows(peer_id self, const membership& universe) const {
  std::vector<traffic_counter> all;
  all.reserve(sums_.size());
  for (const auto& [key, sum] : sums_) {
    const auto& [with, driver, protocol] = key;
    all.push_back({self, with,
                   universe.contains(with) ? std::optional{universe.rank_of(with)} : std::nullopt,
                   driver, protocol, sum.sent, sum.received});
  }
  return all;
}

} // namespace troupe::protocols

namespace troupe {

std::string_view to_string(protocol_kind kind) noexcept {
  constexpr std::array names{"eager", "rendezvous", "actor", "one_sided", "direct_access"};
  return names[static_cast<std::size_t>(kind)];
}

} // namespace troupe
