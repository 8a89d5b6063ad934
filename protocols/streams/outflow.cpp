#include "protocols/streams/outflow.hpp"

#include <algorithm>
#include <numeric>

namespace troupe::streams {

outflow::outflow(std::size_t outputs, balance how, std::size_t buffers, std::uint64_t seed)
    : how_{how}, share_{std::max<std::size_t>(buffers / outputs, 1)}, random_{seed},
      accounts_(outputs), alive_(outputs) {
  std::iota(alive_.begin(), alive_.end(), 0);
}

std::optional<std::size_t> outflow::obstacle_to(std::uint64_t key) const noexcept {
  const std::size_t needed = how_ == balance::by_key ? key % accounts_.size() : last_lost_;
  const bool is_stuck = how_ == balance::by_key ? accounts_[needed].is_lost : alive_.empty();
  return is_stuck ? std::optional{needed} : std::nullopt;
}

void outflow::add(tagged_block block) {
  if (how_ == balance::by_key)
    block.output = block.key % accounts_.size();
  waiting_.push_back(block);
}

bool outflow::has_credit(std::size_t output) const noexcept {
  return accounts_[output].sent < accounts_[output].granted;
}

std::optional<std::size_t> outflow::choose() {
  if (how_ == balance::none)
    return alive_.front();
  if (how_ == balance::random)
    return alive_[random_() % alive_.size()];
  const auto first =
      static_cast<std::size_t>(std::ranges::lower_bound(alive_, turn_) - alive_.begin());
  const auto load = [&](std::size_t each) {
    return accounts_[each].sent - accounts_[each].acknowledged;
  };
  std::optional<std::size_t> best;
  for (std::size_t step = 0; step < alive_.size(); ++step) {
    const std::size_t each = alive_[(first + step) % alive_.size()];
    const bool has_room = has_credit(each) && accounts_[each].moving < share_;
    if (how_ == balance::round_robin || (has_room && (!best || load(each) < load(*best))))
      best = each;
    if (best && (how_ == balance::round_robin || load(*best) == 0))
      break;
  }
  if (best)
    turn_ = *best + 1;
  return best;
}

/// Only a keyed block passes another: any other might yet go to the same reader after a loss.
std::optional<outflow::tagged_block> outflow::next() {
  if (waiting_.empty())
    return std::nullopt;
  if (!waiting_.front().output)
    waiting_.front().output = choose();
  const auto limit = how_ == balance::by_key ? waiting_.end() : std::next(waiting_.begin());
  const auto found = std::find_if(waiting_.begin(), limit, [&](const tagged_block& each) {
    return each.output && has_credit(*each.output);
  });
  if (found == limit)
    return std::nullopt;
  const tagged_block leaving = *found;
  waiting_.erase(found);
  ++accounts_[*leaving.output].sent;
  ++accounts_[*leaving.output].moving;
  return leaving;
}

bool outflow::grant(std::size_t output, std::uint64_t granted,
                    std::uint64_t acknowledged) noexcept {
  account& its = accounts_[output];
  if (granted < its.granted || acknowledged < its.acknowledged || acknowledged > its.sent)
    return false;
  its.granted = granted;
  its.acknowledged = acknowledged;
  return true;
}

std::vector<outflow::tagged_block> outflow::lose(std::size_t output) {
  accounts_[output].is_lost = true;
  last_lost_ = output;
  std::erase(alive_, output);
  std::vector<tagged_block> dropped;
  waiting_.remove_if([&](const tagged_block& each) {
    if (obstacle_to(each.key))
      dropped.push_back(each);
    return obstacle_to(each.key).has_value();
  });
  if (!waiting_.empty() && waiting_.front().output == output)
    waiting_.front().output.reset();
  return dropped;
}

} // namespace troupe::streams
