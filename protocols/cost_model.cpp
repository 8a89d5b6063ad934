#include "protocols/cost_model.hpp"

#include <algorithm>
#include <numeric>

namespace troupe::protocols {
namespace {

/// Copying into a packet and out again, in bytes a nanosecond.
constexpr std::uint64_t two_copies_rate = 5;

constexpr std::uint64_t most_eager = 64 << 10;

constexpr std::uint64_t least_piece = 32 << 10;
constexpr std::uint64_t page = 4096;

double seconds_of(const rail& on) {
  return std::chrono::duration<double>{on.joint.traits.latency}.count();
}

double rate_of(const rail& on) {
  return static_cast<double>(on.joint.traits.bandwidth);
}

} // namespace

std::uint64_t eager_limit(const rail_end& on, std::optional<std::uint64_t> setting) noexcept {
  const auto latency = std::min(static_cast<std::uint64_t>(on.traits.latency.count()), most_eager);
  return std::min(
      setting.value_or(std::clamp(3 * latency * two_copies_rate, least_eager, most_eager)),
      on.packet_bytes - sizeof(item_header));
}

shares split(std::span<const rail> rails, std::uint64_t bytes) noexcept {
  if (rails.size() == 1)
    return {bytes};
  std::array<std::size_t, max_rails> order{};
  std::size_t used = 0;
  for (std::size_t i = 0; i < rails.size(); ++i)
    if (rails[i].carries_large)
      order.at(used++) = i;
  for (;; --used) {
    double rate = 0;
    double head_starts = 0;
    for (const std::size_t i : std::span{order}.first(used)) {
      rate += rate_of(rails[i]);
      head_starts += rate_of(rails[i]) * seconds_of(rails[i]);
    }
    const double finish = (static_cast<double>(bytes) + head_starts) / rate;
    const auto share_of = [&](std::size_t i) {
      return (finish - seconds_of(rails[i])) * rate_of(rails[i]);
    };
    // The smallest share goes last, where it is dropped if it does not pay.
    std::iter_swap(std::ranges::min_element(std::span{order}.first(used), {}, share_of),
                   &order.at(used - 1));
    if (used > 1 && share_of(order.at(used - 1)) < least_piece)
      continue;
    shares result{};
    for (const std::size_t i : std::span{order}.first(used).subspan(1))
      result.at(i) = static_cast<std::uint64_t>(share_of(i)) / page * page;
    result.at(order[0]) = bytes - std::reduce(result.begin(), result.end());
    return result;
  }
}

} // namespace troupe::protocols
