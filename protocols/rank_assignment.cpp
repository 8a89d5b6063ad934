#include "protocols/rank_assignment.hpp"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include <fmt/format.h>

namespace troupe::protocols {

std::string rank_assignment::objection(const party& joiner) const {
  if (joiner.job_size != own_.job_size)
    return fmt::format("it expects {} ranks, but the job has {}", joiner.job_size, own_.job_size);
  if (joiner.size < 1 || joiner.size > own_.job_size - promised_)
    return fmt::format("it brings {} ranks, but the job of {} has room for {}", joiner.size,
                       own_.job_size, own_.job_size - promised_);
  if ((joiner.first_rank < 0) != (own_.first_rank < 0))
    return "some processes name their ranks and some do not";
  if (joiner.first_rank < 0)
    return {};
  if (joiner.first_rank > own_.job_size - joiner.size)
    return fmt::format("a job of {} has no rank {}", own_.job_size,
                       std::max<std::int64_t>(joiner.first_rank, own_.job_size));
  for (const auto& [id, other] : parties_)
    if (joiner.first_rank < other.who.first_rank + other.who.size &&
        other.who.first_rank < joiner.first_rank + joiner.size)
      return fmt::format("rank {} is taken", std::max(joiner.first_rank, other.who.first_rank));
  return {};
}

std::string rank_assignment::admit(const party& joiner) {
  if (!parties_.contains(joiner.id)) {
    if (std::string why = objection(joiner); !why.empty())
      return why;
    parties_.emplace(joiner.id, entry{joiner, 0});
    promised_ += joiner.size;
  }
  entry& assigned = parties_.at(joiner.id);
  if (assigned.present == assigned.who.size || joiner.first_rank != assigned.who.first_rank ||
      joiner.job_size != own_.job_size)
    return "it disagrees with the other processes of its launcher";
  ++assigned.present;
  ++present_;
  return {};
}

void rank_assignment::remove(const party& leaver) {
  --present_;
  if (--parties_.at(leaver.id).present == 0)
    promised_ -= parties_.extract(leaver.id).mapped().who.size;
}

std::map<std::uint64_t, int> rank_assignment::first_ranks() const {
  std::vector<party> order;
  for (const auto& [id, each] : parties_)
    order.push_back(each.who);
  std::ranges::sort(order, {}, [&](const party& each) {
    return std::tuple{each.first_rank, each.host != own_.host, each.host, each.id != own_.id,
                      each.id};
  });
  std::map<std::uint64_t, int> first;
  for (int next = 0; const party& each : order)
    first[each.id] = std::exchange(next, next + each.size);
  return first;
}

} // namespace troupe::protocols
