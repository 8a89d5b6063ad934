#include "collectives/algorithm.hpp"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

namespace troupe::collectives {

std::span<const algorithm* const> algorithms() noexcept {
  static constexpr std::array all{
      &flat,          &binomial,           &knomial, &chain,
      &dissemination, &recursive_doubling, &ring,    &reduce_scatter_allgather,
      &two_level};
  return all;
}

std::uint8_t number_of(std::string_view name) {
  const auto letters_of = [](std::string_view typed) {
    return absl::AsciiStrToLower(
        absl::StrReplaceAll(std::string{typed}, {{"_", ""}, {"-", ""}, {" ", ""}}));
  };
  const auto found = std::ranges::find(algorithms(), letters_of(name), [&](const algorithm* each) {
    return letters_of(each->name);
  });
  return found != algorithms().end() ? number_of(**found) : 0;
}

std::uint8_t number_of(const algorithm& known) noexcept {
  return static_cast<std::uint8_t>(std::ranges::find(algorithms(), &known) - algorithms().begin() +
                                   1);
}

const algorithm& choose(const task& job) {
  const algorithm* best = nullptr;
  double least = 0;
  for (const algorithm* each : algorithms()) {
    if (const auto cost = each->cost(job); cost && (best == nullptr || *cost < least)) {
      best = each;
      least = *cost;
    }
  }
  return best != nullptr ? *best : flat;
}

schedule make_schedule(const algorithm& how, const task& job) {
  const bool signals = job.bytes == 0 && (job.kind == collective_kind::allreduce ||
                                          job.kind == collective_kind::reduce);
  builder steps{signals};
  how.build(steps, job);
  return std::move(steps).finish();
}

} // namespace troupe::collectives
