#include "actors/poller.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/driver_actor.hpp"
#include "actors/large_track.hpp"
#include "actors/peer_actor.hpp"
#include "actors/progress.hpp"
#include "actors/small_track.hpp"
#include "protocols/rendezvous.hpp"

namespace troupe::actors {

using protocols::index_of;

void poller::on(poll /*request*/) {
  if (!plain_ && !prepare_poll()) [[unlikely]]
    return;
  const std::span<const driver_event> events{events_.data(), source_.poll(events_)};
  if (has_errands()) [[unlikely]]
    run_errands(events);
  if (events.empty())
    return;
  known_.pace.note_work();
  for (const driver_event& event : events)
    dispatch(event);
}

/// Returns false if it is too soon to poll.
bool poller::prepare_poll() {
  if (driver_.can.min_period.count() != 0) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_poll_)
      return false;
    next_poll_ = now + driver_.can.min_period;
  }
  for (const posted_buffer& buffer : to_post_)
    if (routes_[index_of(buffer.track.link())] != nullptr)
      source_.post_recv(buffer.track, buffer.memory);
  to_post_.clear();
  return true;
}

void poller::dispatch(const driver_event& event) {
  const route* const to = routes_[index_of(event.track.link())];
  if (to == nullptr) [[unlikely]]
    return;
  if (event.what != driver_event::type::received) [[unlikely]]
    return dispatch_rare(event, *to);
  if (event.track.kind() == track_kind::small)
    tell(to->small, packet_received{event.packet});
  else
    tell(to->large, packet_received{event.packet});
  if (!plain_ && !driver_.can.supports_buf_recv) [[unlikely]]
    to_post_.push_back(
        {event.track,
         {const_cast<std::byte*>(event.packet.data()), protocols::packet_limit(driver_.can)}});
}

void poller::dispatch_rare(const driver_event& event, const route& to) {
  const auto tell_track = [&](auto message) {
    event.track.kind() == track_kind::small ? tell(to.small, message) : tell(to.large, message);
  };
  switch (event.what) {
  case driver_event::type::sent:
    return tell_track(packet_sent{});
  case driver_event::type::writable:
    return tell_track(writable{});
  case driver_event::type::read_done:
  case driver_event::type::read_refused:
    return tell(to.large, read_ended{event.token, event.what == driver_event::type::read_refused});
  case driver_event::type::failed:
    return tell(to.peer, link_broken{fmt::format("driver {} has failed", driver_.name)});
  case driver_event::type::received:
  case driver_event::type::progressed:
    return;
  }
}

void poller::run_errands(std::span<const driver_event> events) {
  known_.pace.note_work();
  // Tracks cannot call back into this handler, so the list holds still.
  for (const track_id track : reminders_)
    dispatch({driver_event::type::writable, track});
  reminders_.clear();
  std::erase_if(quietening_, [&](const route* to) {
    const auto its = [&](const driver_event& event) {
      return event.track.link() == to->link && event.what != driver_event::type::failed;
    };
    const route*& watched = routes_[index_of(to->link)];
    if (watched != nullptr &&
        (events.size() >= events_.size() / 2 || std::ranges::any_of(events, its)))
      return false;
    watched = nullptr;
    tell(driver_.actor, link_quiet{to});
    return true;
  });
}

void poller::on(arm /*request*/) {
  using namespace std::chrono_literals;
  if (driver_.can.supports_wait_any)
    source_.arm();
  else
    known_.pace.sleep_at_most(std::max<std::chrono::microseconds>(driver_.can.min_period, 1ms));
  if (has_errands() || !to_post_.empty() || source_.peek())
    known_.pace.sleep_at_most(driver_.can.min_period);
}

void poller::on(disarm /*request*/) {
  if (driver_.can.supports_wait_any)
    source_.disarm();
}

void poller::on(watch_link link) {
  const link_id id = link.to->link;
  known_.pace.add_poller(*this, driver_.can.supports_wait_any ? source_.descriptor() : -1,
                         driver_.can.prefers_wait_any);
  protocols::entry_for(routes_, id) = link.to;
  if (driver_.can.supports_buf_recv)
    return;
  const std::size_t bytes = protocols::packet_limit(driver_.can);
  const std::size_t buffers = 2 * protocols::packet_window(driver_.can.max_pkt_recvs);
  auto& memory = protocols::entry_for(receive_memory_, id);
  memory.resize(buffers * bytes);
  for (std::size_t i = 0; i < buffers; ++i)
    to_post_.push_back({{id, i % 2 == 0 ? track_kind::small : track_kind::large},
                        std::span{memory}.subspan(i * bytes, bytes)});
}

void poller::on(quieten_link link) {
  if (!link.drain)
    routes_[index_of(link.to->link)] = nullptr;
  quietening_.push_back(link.to);
}

void poller::on(remind track) {
  reminders_.push_back(track.track);
}

} // namespace troupe::actors
