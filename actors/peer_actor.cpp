#include "actors/peer_actor.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/driver_actor.hpp"
#include "actors/large_track.hpp"
#include "actors/matcher.hpp"
#include "actors/node_actor.hpp"
#include "actors/small_track.hpp"
#include "drivers/control/switchboard.hpp"

namespace troupe::actors {

using protocols::loss;

void peer_actor::on(open_link /*request*/) {
  for (const driver_entry& driver : known_.drivers)
    if (driver.can.self == (to_.id == known_.self) && !driver.can.trk_rdv)
      asked_.push_back(&driver);
  for (const driver_entry* driver : asked_)
    tell(driver->actor, make_offer{&to_});
  if (asked_.empty())
    on(link_broken{"no driver here reaches other nodes; see the drivers setting"});
}

void peer_actor::on(offered answer) {
  if (state_ != state::opening)
    return;
  if (answer.failure.empty()) {
    usable_.push_back(answer.by);
    mine_.offers.push_back(std::move(answer.offer));
  } else {
    failures_ += "; " + answer.failure;
  }
  if (++answers_ < asked_.size())
    return;
  if (usable_.empty())
    return on(link_broken{failures_.substr(2)});
  mine_.credit = known_.settings.credit;
  if (to_.id == known_.self)
    theirs_ = std::move(mine_);
  else
    known_.control.introduce(to_.id, std::move(mine_));
  connect_if_ready();
}

void peer_actor::on(card_received theirs) {
  if (state_ != state::opening)
    return;
  theirs_ = std::move(theirs.card);
  connect_if_ready();
}

void peer_actor::connect_if_ready() {
  if (!theirs_ || answers_ < asked_.size())
    return;
  // Both ends see the same sums and names, so they choose the same driver.
  const driver_entry* chosen = nullptr;
  drivers::card::offer* offer = nullptr;
  for (const driver_entry* driver : usable_) {
    const auto found =
        std::ranges::find(theirs_->offers, driver->name, &drivers::card::offer::driver);
    if (found != theirs_->offers.end() &&
        (chosen == nullptr || std::pair{driver->latency + found->latency, driver->name} <
                                  std::pair{chosen->latency + offer->latency, chosen->name})) {
      chosen = driver;
      offer = &*found;
    }
  }
  if (chosen == nullptr)
    return on(link_broken{"the two ends have no driver in common" + failures_});
  state_ = state::connected;
  for (const driver_entry* driver : std::exchange(asked_, {chosen}))
    if (driver != chosen)
      disconnect(*driver, false);
  tell(chosen->actor, connect_link{&to_, std::move(*offer), theirs_->credit});
  theirs_.reset();
}

void peer_actor::on(leave_peer /*request*/) {
  if (lost_ == nullptr)
    tell(to_.small, flush{});
}

/// Each track can give the other work: a grant starts a stream, and a read ends with an item.
void peer_actor::on(flushed /*track*/) {
  if (++flushes_ == 1)
    tell(to_.large, flush{});
  else if (flushes_ == 2)
    tell(to_.small, flush{});
  else
    hang_up({loss::kind::left, "was left by this node", errc::closed}, std::nullopt);
}

void peer_actor::on(abandon_peer /*request*/) {
  hang_up({loss::kind::left,
           "had not taken all its messages when this node's time to close ran out",
           errc::timed_out},
          std::nullopt);
}

void peer_actor::on(link_broken link) {
  hang_up({loss::kind::vanished, "cannot be reached: " + link.why}, link.why);
}

void peer_actor::hang_up(loss why, const std::optional<std::string>& complaint) {
  if (lost_ != nullptr)
    return;
  known_.control.hang_up(to_.id, complaint);
  end(std::move(why), false);
}

/// What the peer sent before it went is still received.
void peer_actor::on(peer_gone peer) {
  if (lost_ == nullptr)
    return end(std::move(peer.why), true);
  if (peer.why.how <= lost_->how || lost_->code != errc::peer_lost)
    return;
  lost_ = std::make_shared<const loss>(std::move(peer.why));
  if (state_ == state::ended)
    report();
}

void peer_actor::end(loss why, bool drain) {
  state_ = state::ending;
  lost_ = std::make_shared<const loss>(std::move(why));
  mine_ = {};
  theirs_.reset();
  tell(to_.small, stop_sending{});
  tell(to_.large, stop_sending{});
  for (const driver_entry* driver : asked_)
    disconnect(*driver, drain);
  report_if_ended();
}

void peer_actor::disconnect(const driver_entry& driver, bool drain) {
  ++disconnecting_;
  tell(driver.actor, disconnect_link{&to_, drain});
}

void peer_actor::on(disconnected /*driver*/) {
  --disconnecting_;
  report_if_ended();
}

/// Only now can nobody write the buffers of the requests that fail.
void peer_actor::report_if_ended() {
  if (state_ != state::ending || disconnecting_ != 0)
    return;
  state_ = state::ended;
  report();
}

void peer_actor::report() {
  tell(to_.small, link_down{to_.link, lost_});
  tell(to_.large, link_down{to_.link, lost_});
  tell(known_.matching, link_down{to_.link, lost_});
  tell(known_.node, peer_closed{to_.id, lost_});
}

} // namespace troupe::actors
