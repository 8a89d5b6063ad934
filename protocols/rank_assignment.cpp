#include "protocols/rank_assignment.hpp"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include <fmt/format.h>

namespace troupe::protocols {

std::string rank_assignment::objection(const party& comer) const {
  if (comer.job_size != own_.job_size)
    return fmt::format("it expects {} ranks, but the job has {}", comer.job_size, own_.job_size);
  if (comer.size < 1 || comer.size > own_.job_size - promised_)
    return fmt::format("it brings {} ranks, but the job of {} has room for {}", comer.size,
                       own_.job_size, own_.job_size - promised_);
  if ((comer.first_rank < 0) != (own_.first_rank < 0))
    return "some processes name their ranks and some do not";
  if (comer.first_rank < 0)
    return {};
  if (comer.first_rank > own_.job_size - comer.size)
    return fmt::format("a job of {} has no rank {}", own_.job_size,
                       std::max<std::int64_t>(comer.first_rank, own_.job_size));
  for (const auto& [id, other] : parties_)
    if (comer.first_rank < other.who.first_rank + other.who.size &&
        other.who.first_rank < comer.first_rank + comer.size)
      return fmt::format("rank {} is taken", std::max(comer.first_rank, other.who.first_rank));
  return {};
}

std::string rank_assignment::admit(const party& comer) {
  if (!parties_.contains(comer.id)) {
    if (std::string why = objection(comer); !why.empty())
      return why;
    parties_.emplace(comer.id, entry{comer, 0});
    promised_ += comer.size;
  }
  entry& assigned = parties_.at(comer.id);
  if (assigned.present == assigned.who.size || comer.first_rank != assigned.who.first_rank ||
      comer.job_size != own_.job_size)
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
