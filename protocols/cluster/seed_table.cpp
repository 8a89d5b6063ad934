#include "protocols/cluster/seed_table.hpp"

#include <algorithm>

namespace troupe::clusters {

std::vector<std::string> seed_table::addresses() const {
  std::vector<std::string> all = seeds_.value_or(std::vector<std::string>{});
  all.insert(all.end(), last_members_.begin(), last_members_.end());
  return all;
}

/// Sorts the seeds, since every node must agree on which is first, however its own list is ordered.
void seed_table::set_seeds(std::vector<std::string> seeds) {
  std::ranges::sort(seeds);
  seeds_ = std::move(seeds);
  const std::vector<std::string> all = addresses();
  const auto is_gone = [&](const std::string& each) { return std::ranges::count(all, each) == 0; };
  std::erase_if(answers_, [&](const auto& each) { return is_gone(each.first); });
  std::erase_if(unreachable_, is_gone);
}

std::vector<std::string> seed_table::to_ask(time_point now, test settled) {
  std::erase_if(answers_, [&](const auto& each) {
    return now - each.second.heard_at > validity_ && !settled(each.second);
  });
  std::vector<std::string> asked = addresses();
  std::erase_if(asked, [&](const std::string& each) {
    return each.empty() || (answers_.contains(each) && settled(answers_.at(each)));
  });
  return asked;
}

void seed_table::hear(answer heard) {
  const std::string address = heard.says.asked_at;
  if (!address.empty() && std::ranges::count(addresses(), address) != 0)
    answers_.insert_or_assign(address, std::move(heard));
}

void seed_table::note_unreachable(const std::string& address) {
  answers_.erase(address);
  if (std::ranges::count(addresses(), address) != 0)
    unreachable_.insert(address);
}

bool seed_table::is_complete(bool strictly) const {
  return seeds_ && std::ranges::all_of(addresses(), [&](const std::string& each) {
           return answers_.contains(each) ||
                  (!strictly && (each.empty() || unreachable_.contains(each)));
         });
}

bool seed_table::has_majority(test counts) const {
  const auto passes = [&](const std::string& seed) {
    return answers_.contains(seed) && counts(answers_.at(seed));
  };
  return seeds_ &&
         (seeds_->empty() || 2 * std::ranges::count_if(*seeds_, passes) > std::ssize(*seeds_));
}

const seed_table::answer* seed_table::first_seed(test counts) const {
  for (const std::string& seed : seeds_.value_or(std::vector<std::string>{}))
    if (const auto found = answers_.find(seed); found != answers_.end() && counts(found->second))
      return &found->second;
  return nullptr;
}

const seed_table::answer* seed_table::oldest(test counts) const {
  const answer* best = nullptr;
  for (const auto& [address, each] : answers_)
    if (counts(each) && (best == nullptr || std::tie(each.says.founded, each.cluster) <
                                                std::tie(best->says.founded, best->cluster)))
      best = &each;
  return best;
}

} // namespace troupe::clusters
