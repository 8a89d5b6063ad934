#include "actors/transport/rail_trial.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/transport/driver_actor.hpp"
#include "protocols/quantities.hpp"

namespace troupe::actors {

rail_trial::rail_trial(const environment& known, const route& to, address<timeout> owner,
                       std::vector<candidate> rails, bool has_fallback)
    : actor_part{known}, to_{to}, owner_{owner}, rails_{std::move(rails)}, has_fallback_{
                                                                               has_fallback} {
  start(step::opening);
}

void rail_trial::start(step next) {
  step_ = next;
  has_reported_ = false;
  for (candidate& each : rails_) {
    each.is_awaited = next != step::over && each.result.failure.empty();
    if (!each.is_awaited)
      continue;
    if (next == step::opening)
      tell(each.driver->actor, make_offer{&to_});
    else if (next == step::connecting)
      tell(each.driver->actor, try_link{&to_,
                                        {each.theirs.end, std::move(each.theirs.bytes),
                                         std::move(each.theirs.descriptors)}});
    else
      tell(each.driver->actor, probe_link{&to_});
  }
  // Links are made one by one, and each would otherwise wait in full for the same dead port.
  constexpr int shortening = 10;
  if (next == step::probing)
    start_timer(known_.settings.probe_timeout / (is_doubted_ ? shortening : 1));
}

rail_trial::candidate* rail_trial::awaited(const driver_entry* driver) noexcept {
  const auto found = std::ranges::find(rails_, driver, &candidate::driver);
  return found != rails_.end() && std::exchange(found->is_awaited, false) ? &*found : nullptr;
}

void rail_trial::on(offered answer) {
  if (candidate* const rail = awaited(answer.by))
    rail->mine = std::move(answer.offer);
}

void rail_trial::on(link_tried answer) {
  is_doubted_ = is_doubted_ && answer.is_doubted;
  if (candidate* const rail = awaited(answer.by))
    rail->mine.failure = std::move(answer.failure);
}

bool rail_trial::on(const probe_ended& answer) {
  const auto rail = std::ranges::find(rails_, answer.by, &candidate::driver);
  if (rail == rails_.end() || step_ != step::probing)
    return rail != rails_.end();
  rail->is_awaited = false;
  if (std::string& failure = has_reported_ ? rail->late_failure : rail->mine.failure;
      failure.empty())
    failure = answer.failure;
  return true;
}

/// A link that has no other way waits as long as for any connection.
void rail_trial::on(timeout /*timer*/) {
  if (!due_ || timers::clock::now() < *due_)
    return;
  due_.reset();
  const bool has_passed = std::ranges::any_of(rails_, [](const candidate& each) {
    return !each.is_awaited && each.result.failure.empty() && each.mine.failure.empty();
  });
  if (!has_fallback_ && !has_passed && waited_ < known_.settings.connect_timeout)
    return start_timer(std::min(waited_, known_.settings.connect_timeout - waited_));
  for (candidate& each : rails_)
    if (std::exchange(each.is_awaited, false))
      each.mine.failure = "nothing has come within " + protocols::format_duration(waited_);
}

void rail_trial::start_timer(std::chrono::nanoseconds delay) {
  waited_ += delay;
  known_.progress.clocks().set(due_.emplace(timers::clock::now() + delay), owner_);
}

void rail_trial::stop_timer() noexcept {
  if (due_)
    known_.progress.clocks().cancel(*std::exchange(due_, std::nullopt), owner_);
}

std::optional<std::vector<rail_trial::offer>> rail_trial::take_report() {
  if (has_reported_ || is_over() || std::ranges::any_of(rails_, &candidate::is_awaited))
    return std::nullopt;
  has_reported_ = true;
  stop_timer();
  std::vector<offer> report;
  report.reserve(rails_.size());
  for (candidate& each : rails_)
    report.push_back({each.mine.end, std::exchange(each.mine.bytes, {}),
                      std::exchange(each.mine.descriptors, {}), each.mine.failure});
  return report;
}

bool rail_trial::hear(std::vector<offer>& report) {
  if (report.size() != rails_.size())
    throw std::runtime_error{"the two ends are trying different rails"};
  // A probe that has failed at the peer need not be waited for here.
  for (std::size_t i = 0; i < rails_.size() && step_ == step::probing; ++i)
    if (!report[i].failure.empty())
      rails_[i].is_awaited = false;
  if (!has_reported_)
    return false;
  for (std::size_t i = 0; i < rails_.size(); ++i) {
    if (rails_[i].result.failure.empty())
      note_failure(rails_[i], report[i]);
    if (step_ == step::opening)
      rails_[i].theirs = std::move(report[i]);
  }
  start(step_ == step::opening      ? step::connecting
        : step_ == step::connecting ? step::probing
                                    : step::over);
  return true;
}

/// An end that cannot be opened is of no use with any other partner either.
void rail_trial::note_failure(candidate& rail, const offer& theirs) const {
  const std::string& own = rail.mine.failure;
  protocols::probe_result& result = rail.result;
  if (own.empty() && theirs.failure.empty())
    return;
  if (step_ != step::opening) {
    result.failure = fmt::format("its probe to {} has failed{}: {}", theirs.end.name,
                                 own.empty() ? " there" : "", own.empty() ? theirs.failure : own);
    return;
  }
  result.failure = own.empty()
                       ? fmt::format("the peer cannot open {}: {}", theirs.end.name, theirs.failure)
                       : own;
  // If both have failed, each end must still come to the same plan.
  if (own.empty() != theirs.failure.empty())
    (own.empty() ? result.mine : result.theirs) = protocols::probe_result::any;
}

} // namespace troupe::actors
