#include "protocols/multicast_relay.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace troupe::protocols {

void multicast_relay::order(peer root, const relay_order& given) {
  if (state_ == state::closed || !transits_.emplace(given.id, transit{given, root}).second ||
      given.children == 0)
    return;
  waiting_.push_back(given.id);
  start_waiting();
}

void multicast_relay::start_waiting() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const auto next = transits_.find(waiting_.front());
    if (next == transits_.end() || next->second.has_started)
      continue;
    if (held_ != 0 && held_ + next->second.weight() > memory_)
      return;
    start(next->second);
  }
}

bool multicast_relay::claim(std::uint64_t id) {
  const auto found = transits_.find(id);
  if (found == transits_.end() || std::exchange(found->second.is_claimed, true))
    return false;
  found->second.has_started ? settle(found->second) : start(found->second);
  return true;
}

void multicast_relay::start(transit& through) {
  through.has_started = through.is_preparing = true;
  held_ += through.weight();
  actions_.push_back({action::kind::prepare, through.order.id});
}

void multicast_relay::begin(std::uint64_t id, std::optional<failure> why) {
  transit& through = transits_.at(id);
  through.is_preparing = false;
  if (why)
    through.why = why;
  for (std::uint32_t segment = 0; segment < through.order.segments; ++segment) {
    through.landing.insert(segment);
    actions_.push_back({action::kind::receive, id, through.parent(), segment});
  }
  if (through.why && through.why->code == errc::peer_lost)
    cancel_receives(through);
}

void multicast_relay::land(std::uint64_t id, std::uint32_t segment, std::optional<errc> why,
                           std::optional<peer> culprit) {
  transit& through = transits_.at(id);
  through.landing.erase(segment);
  if (why == errc::cancelled && through.is_denied && !through.why)
    through.why = {errc::peer_lost, through.root};
  else if (why && !through.why)
    through.why = {why == errc::closed ? errc::peer_lost : *why,
                   culprit.value_or(through.parent())};
  for (const std::uint64_t child :
       std::span{through.order.peers}.subspan(1, through.order.children))
    if (through.leaving.emplace(peer{child}, segment).second)
      actions_.push_back({action::kind::send, id, peer{child}, segment, through.why});
  settle(through);
}

/// A child that cannot be reached finds that out by itself.
void multicast_relay::sent(std::uint64_t id, std::uint32_t segment, peer child) {
  transit& through = transits_.at(id);
  through.leaving.erase({child, segment});
  settle(through);
}

void multicast_relay::settle(transit& through) {
  const std::uint64_t id = through.order.id;
  if (through.is_preparing || !through.landing.empty())
    return;
  if (through.is_claimed && !std::exchange(through.is_delivered, true))
    actions_.push_back({.what = action::kind::deliver, .id = id, .why = through.why});
  if (!through.leaving.empty() || (!through.is_claimed && state_ == state::open))
    return;
  held_ -= through.weight();
  transits_.erase(id);
  actions_.push_back({action::kind::forget, id});
  start_waiting();
  report_if_closed();
}

/// A root that has died may not have told this node's parent, so its segments may never come.
void multicast_relay::lose(peer id, bool has_left) {
  lost_.insert(id);
  for (auto& [number, through] : transits_) {
    if (has_left || through.root != id ||
        (through.has_started && !through.is_preparing && through.landing.empty()))
      continue;
    through.why = {errc::peer_lost, id};
    cancel_receives(through);
  }
}

void multicast_relay::cancel_receives(const transit& through) {
  for (const std::uint32_t segment : through.landing)
    actions_.push_back({action::kind::cancel_receive, through.order.id, through.parent(), segment});
}

/// A neighbour whose link to the root has broken may lack its order, so a node that waits asks it.
bool multicast_relay::tick() {
  for (auto& [id, through] : transits_) {
    if (!through.is_moving() || ++through.age % ticks_per_query != 0)
      continue;
    std::set<peer> awaited;
    if (!through.landing.empty() && through.parent() != through.root)
      awaited.insert(through.parent());
    for (const auto& each : through.leaving)
      awaited.insert(each.first);
    for (const peer each : awaited)
      actions_.push_back({action::kind::query, id, each});
  }
  return is_moving();
}

bool multicast_relay::is_moving() const noexcept {
  return std::ranges::any_of(transits_, [](const auto& each) { return each.second.is_moving(); });
}

/// While the root's link lasts, its order may yet come. The query will be repeated.
void multicast_relay::hear_query(peer from, std::uint64_t id, peer root) {
  if (!lost_.contains(root))
    actions_.push_back({action::kind::watch, id, root});
  else if (!transits_.contains(id))
    actions_.push_back({action::kind::deny, id, from});
}

/// A neighbour that has finished its part also denies. That is harmless: every segment has matched
/// by then, and cannot be cancelled.
void multicast_relay::hear_denial(peer from, std::uint64_t id) {
  const auto found = transits_.find(id);
  if (found == transits_.end())
    return;
  transit& through = found->second;
  if (through.parent() == from) {
    through.is_denied = true;
    cancel_receives(through);
  }
  for (const auto& [child, segment] : through.leaving)
    if (child == from)
      actions_.push_back({action::kind::cancel_send, id, child, segment});
}

void multicast_relay::close() {
  state_ = state::closing;
  for (auto next = transits_.begin(); state_ == state::closing && next != transits_.end();)
    if (transit& through = (next++)->second; through.has_started)
      settle(through);
  report_if_closed();
}

void multicast_relay::report_if_closed() {
  const auto has_started = [](const auto& each) { return each.second.has_started; };
  if (state_ != state::closing || std::ranges::any_of(transits_, has_started))
    return;
  state_ = state::closed;
  transits_.clear();
  actions_.push_back({action::kind::closed});
}

std::string failure_at_relay(errc code, int rank) {
  if (code == errc::peer_lost)
    return fmt::format("rank {}, which was to pass it on, has gone", rank);
  if (code == errc::limit_exceeded)
    return fmt::format(
        "it is longer than the max_message_memory of rank {}, which was to pass it on", rank);
  return fmt::format("it failed on its way, at rank {}: {}", rank, make_error_code(code).message());
}

} // namespace troupe::protocols
