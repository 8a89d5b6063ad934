#include "actors/transport/poller.hpp"

#include <algorithm>

#include "actors/runtime/progress.hpp"
#include "actors/transport/driver_actor.hpp"
#include "actors/transport/errors.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/small_track.hpp"
#include "drivers/limits.hpp"
#include "drivers/memory/memory_reserve.hpp"
#include "protocols/rendezvous.hpp"

namespace troupe::actors {
namespace {

std::string text_of(const driver_event& failure) {
  return {reinterpret_cast<const char*>(failure.packet.data()), failure.packet.size()};
}

} // namespace

using protocols::index_of;

[[gnu::flatten]] void poller::on(poll /*request*/) {
  std::span<driver_event> events;
  try {
    if (!plain_ && !prepare_poll()) [[unlikely]]
      return;
    events = {events_.data(), source_.poll(events_)};
  } catch (...) {
    return note_failure();
  }
  if (has_deferred_work()) [[unlikely]]
    do_deferred_work(events);
  if (events.empty())
    return;
  known_.progress.note_work();
  nap_ = shortest_nap;
  // What the tracks post in answer to several events can share the NIC's doorbells.
  const bool batches = events.size() > 1 && driver_.can.batches_posts;
  if (batches) [[unlikely]]
    source_.batch(true);
  for (std::span<driver_event> rest = events; !rest.empty();) {
    // The packets of a link that is no longer watched may have been unmapped.
    const rail_route* const rail = rails_[index_of(rest.front().track.link())];
    if (!plain_ || rail == nullptr || !protocols::eager_run::starts_with(rest.front()) ||
        !match_in_order(*rail, rest)) {
      dispatch(rest.front());
      rest = rest.subspan(1);
    }
  }
  if (batches) [[unlikely]]
    source_.batch(false);
  if (!drivers::memory_reserve::is_whole() && !drivers::memory_reserve::refill()) [[unlikely]]
    refuse_senders(events);
}

[[gnu::flatten]] bool poller::match_in_order(const rail_route& rail,
                                             std::span<driver_event>& events) noexcept {
  return lane::ask(*rail.to->small, packets_received{&events});
}

/// Breaks the senders' links: their messages would use up the last memory, and cannot be dropped.
void poller::refuse_senders(std::span<const driver_event> events) {
  for (const driver_event& event : events)
    if (const rail_route* const rail = rails_[index_of(event.track.link())];
        rail != nullptr && event.what == driver_event::type::received)
      tell(rail->to->peer, link_broken{known_.partitions.name_of(known_.self) +
                                           " has run out of memory" + drivers::limit_behind(ENOMEM),
                                       errc::out_of_memory});
}

void poller::note_failure() noexcept {
  const driver_failed failure{current_failure()};
  on(failure);
  tell(driver_.actor, failure);
}

void poller::on(const driver_failed& /*driver*/) {
  has_failed_ = true;
  plain_ = false;
  to_post_.clear();
  listing_.descriptor = -1;
}

/// Returns false if it is too soon to poll, or if the driver has failed.
bool poller::prepare_poll() {
  if (has_failed_ && has_deferred_work())
    do_deferred_work({});
  if (has_failed_)
    return false;
  if (driver_.can.min_period.count() != 0) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_poll_)
      return false;
    next_poll_ = now + driver_.can.min_period;
  }
  for (const posted_buffer& buffer : to_post_)
    if (!buffer.track)
      source_.post_recv_any(buffer.memory);
    else if (rails_[index_of(buffer.track->link())] != nullptr)
      source_.post_recv(*buffer.track, buffer.memory);
  to_post_.clear();
  return true;
}

void poller::dispatch(const driver_event& event) {
  if (!plain_) [[unlikely]]
    post_again(event);
  const rail_route* const rail = rails_[index_of(event.track.link())];
  if (rail == nullptr) [[unlikely]]
    return dispatch_to_trial(event);
  if (event.what != driver_event::type::received) [[unlikely]]
    return dispatch_rare(event, *rail);
  if (event.track.kind() == track_kind::small)
    tell(rail->to->small, packet_received{event.packet});
  else
    tell(rail->large, packet_received{event.packet});
}

void poller::dispatch_to_trial(const driver_event& event) {
  const auto trial = trials_.find(event.track.link());
  if (trial != trials_.end() && event.what == driver_event::type::probed)
    tell(trial->second->peer, probe_ended{&driver_, {}});
  else if (trial != trials_.end() && event.what == driver_event::type::failed)
    tell(trial->second->peer,
         probe_ended{&driver_, event.packet.empty() ? "the link is broken" : text_of(event)});
}

/// A buffer of the poller's own goes back to the driver before the next poll.
void poller::post_again(const driver_event& event) {
  if (event.what == driver_event::type::received && !driver_.can.supports_buf_recv)
    to_post_.push_back({driver_.can.supports_recv_any ? std::nullopt : std::optional{event.track},
                        {const_cast<std::byte*>(event.packet.data()), driver_.end.packet_bytes}});
}

void poller::dispatch_rare(const driver_event& event, const rail_route& rail) {
  const auto tell_track = [&](auto message) {
    event.track.kind() == track_kind::small ? tell(rail.to->small, message)
                                            : tell(rail.large, message);
  };
  if ((event.token & access_token) != 0)
    return rail.to->services->memory_user.send(
        access_ended{rail.to->link, event.token & ~access_token,
                     event.what == driver_event::type::read_refused});
  switch (event.what) {
  case driver_event::type::sent:
    return tell_track(packet_sent{});
  case driver_event::type::writable:
    return tell_track(writable{});
  case driver_event::type::read_done:
  case driver_event::type::read_refused:
    return tell(rail.large,
                read_ended{event.token, event.what == driver_event::type::read_refused});
  case driver_event::type::write_done:
    return tell(rail.large, write_ended{event.token});
  case driver_event::type::written:
    return tell(rail.large, write_landed{event.token});
  case driver_event::type::failed:
    return tell(rail.to->peer, rail_failed{&rail, text_of(event)});
  case driver_event::type::received:
  case driver_event::type::progressed:
  case driver_event::type::probed:
    return;
  }
}

void poller::do_deferred_work(std::span<const driver_event> events) {
  known_.progress.note_work();
  // Tracks cannot call back into this handler, so the list holds still.
  for (const track_id track : reminders_)
    dispatch({driver_event::type::writable, track});
  reminders_.clear();
  std::erase_if(quietening_, [&](const route* to) {
    const auto its = [&](const driver_event& event) {
      return event.track.link() == to->link && event.what != driver_event::type::failed;
    };
    const rail_route*& watched = rails_[index_of(to->link)];
    if (watched != nullptr &&
        (events.size() >= events_.size() / 2 || std::ranges::any_of(events, its)))
      return false;
    watched = nullptr;
    tell(driver_.actor, link_quiet{to});
    return true;
  });
}

void poller::on(arm /*request*/) try {
  if (has_failed_)
    return has_deferred_work() ? known_.progress.sleep_at_most({}) : void();
  auto soon = driver_.can.supports_wait_any ? source_.arm() : std::nullopt;
  if (!driver_.can.supports_wait_any || (!driver_.can.self && source_.descriptor() < 0))
    soon = std::min(soon.value_or(longest_nap), next_nap());
  if (soon)
    known_.progress.sleep_at_most(
        std::max<std::chrono::nanoseconds>(driver_.can.min_period, *soon));
  if (has_deferred_work() || !to_post_.empty() || source_.peek())
    known_.progress.sleep_at_most(driver_.can.min_period);
} catch (...) {
  note_failure();
  known_.progress.sleep_at_most({});
}

/// A knock may come before the packet that it tells of.
std::chrono::nanoseconds poller::next_nap() noexcept {
  if (const std::uint32_t knocks = known_.progress.listen_for_knocks();
      std::exchange(knocks_, knocks) != knocks)
    nap_ = shortest_nap;
  return nap_;
}

void poller::on(disarm /*request*/) try {
  nap_ = std::min(nap_ + nap_ / 4, longest_nap);
  if (driver_.can.supports_wait_any && !has_failed_ && listing_.demand != 0)
    source_.disarm();
} catch (...) {
  note_failure();
}

void poller::watch(link_id link, const rail_route* rail) {
  if (std::exchange(listing_.demand, 1U) == 0 && driver_.can.supports_wait_any)
    listing_.descriptor = source_.descriptor();
  known_.progress.note_link(driver_.can.prefers_wait_any && listing_.descriptor >= 0);
  protocols::entry_for(rails_, link) = rail;
}

void poller::on(watch_trial trial) {
  if (!trial.begins) {
    trials_.erase(trial.to->link);
    return;
  }
  trials_.emplace(trial.to->link, trial.to);
  watch(trial.to->link, nullptr);
}

void poller::on(watch_link link) {
  const link_id id = link.rail->to->link;
  watch(id, link.rail);
  if (driver_.can.supports_buf_recv)
    return;
  if (!driver_.can.supports_recv_any) {
    add_buffers(track_id{id, track_kind::large});
    if (link.rail->index == 0)
      add_buffers(track_id{id, track_kind::small});
  } else if (receive_memory_.empty()) {
    add_buffers(std::nullopt);
  }
}

void poller::add_buffers(std::optional<track_id> track) {
  for (std::size_t i = 0; i < protocols::packet_window(driver_.can.max_pkt_recvs); ++i)
    to_post_.push_back({track, receive_memory_.emplace_back(driver_.end.packet_bytes)});
}

void poller::on(quieten_link link) {
  if (!link.drain)
    rails_[index_of(link.to->link)] = nullptr;
  quietening_.push_back(link.to);
}

void poller::on(remind track) {
  reminders_.push_back(track.track);
}

} // namespace troupe::actors
