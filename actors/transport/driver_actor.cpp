#include "actors/transport/driver_actor.hpp"

#include <fmt/format.h>

#include "actors/runtime/progress.hpp"
#include "actors/transport/errors.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/poller.hpp"
#include "actors/transport/small_track.hpp"
#include "drivers/control/control_plane.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {

void driver_actor::note_failure() noexcept {
  on(driver_failed{current_failure()});
}

void driver_actor::on(const driver_failed& driver) {
  if (failure_)
    return;
  failure_ = driver.why;
  tell(entry_.polled_by, driver);
  for (const link_id link : connected_)
    tell(rail_of(link).to->peer,
         link_broken{fmt::format("driver {} has failed: {}", entry_.end.name, driver.why)});
}

/// A driver that throws counts as disconnected, since nothing more can be asked of it.
bool driver_actor::disconnect(link_id link) noexcept {
  try {
    return driver_->disconnect(link);
  } catch (...) {
    note_failure();
    return true;
  }
}

void driver_actor::on(make_offer request) {
  offered answer{&entry_, {entry_.end}};
  try {
    if (failure_)
      throw std::runtime_error{"it has failed: " + *failure_};
    driver_offer made = driver_->offer(request.to->link);
    offered_.insert(request.to->link);
    answer.offer.bytes = std::move(made.bytes);
    for (const int lent : made.descriptors)
      answer.offer.descriptors.push_back(drivers::descriptor::copy_of(lent));
    protocols::rail_end opened = entry_.end;
    opened.needs_waking = made.needs_waking;
    if (made.max_msg_size != 0)
      opened.packet_bytes = std::min(opened.packet_bytes, made.max_msg_size / 8 * 8);
    if (const std::string fault = drivers::fault_in(opened); !fault.empty())
      throw std::runtime_error{fault};
    answer.offer.end = std::move(opened);
  } catch (...) {
    answer.offer.failure = current_failure();
  }
  tell(request.to->peer, std::move(answer));
}

/// Returns why the driver cannot connect, or nothing if it has.
std::optional<std::string> driver_actor::connect(link_id link,
                                                 drivers::endpoint_address::offer theirs,
                                                 driver_offer terms) noexcept try {
  if (failure_)
    return "it has failed: " + *failure_;
  terms.bytes = std::move(theirs.bytes);
  for (const drivers::descriptor& each : theirs.descriptors)
    terms.descriptors.push_back(each.get());
  driver_->connect(link, terms);
  return std::nullopt;
} catch (...) {
  return current_failure();
}

void driver_actor::on(try_link request) {
  const route& to = *request.to;
  const std::string partner = request.theirs.end.name;
  if (auto why = connect(to.link, std::move(request.theirs), {}))
    return tell(to.peer, link_tried{&entry_, why->empty() ? "it cannot connect" : std::move(*why)});
  on_trial_.emplace(to.link, partner);
  const auto past = has_passed_with_.find(partner);
  tell(entry_.polled_by, watch_trial{&to, true});
  tell(to.peer, link_tried{&entry_, {}, past != has_passed_with_.end() && !past->second});
}

void driver_actor::on(probe_link request) {
  guarded([&] { return driver_->probe(request.to->link); });
  if (failure_)
    tell(request.to->peer, probe_ended{&entry_, "it has failed: " + *failure_});
  // No caller may be waiting for this link.
  known_.progress.poll_before_leaving();
  known_.progress.hear_knock();
}

void driver_actor::end_trial(const route& to, bool has_passed) {
  const auto trial = on_trial_.extract(to.link);
  if (!trial)
    return;
  has_passed_with_[trial.mapped()] |= has_passed;
  tell(entry_.polled_by, watch_trial{&to, false});
}

void driver_actor::on(connect_link request) {
  const route& to = *request.rail->to;
  const bool is_connected = on_trial_.contains(to.link) && !failure_;
  if (const auto why = is_connected ? std::nullopt
                                    : connect(to.link, std::move(request.theirs),
                                              {.socket = std::move(request.socket),
                                               .encrypts = request.rail->joint->traits.encrypts}))
    return tell(to.peer, link_broken{fmt::format("driver {}: {}", entry_.end.name, *why)});
  offered_.erase(to.link);
  connected_.insert(to.link);
  protocols::entry_for(rails_, to.link) = request.rail;
  if (request.rail->joint->needs_waking) {
    follows_posts_ = true;
    last_posts_[to.link] = {};
  }
  tell(entry_.polled_by, watch_link{request.rail});
  end_trial(to, true);
  tell(to.peer, rail_connected{});
}

void driver_actor::on(disconnect_link request) {
  const link_id link = request.to->link;
  connected_.erase(link);
  last_posts_.erase(link);
  if (protocols::entry_for(rails_, link) != nullptr)
    return tell(entry_.polled_by, quieten_link{request.to, request.drain});
  end_trial(*request.to, false);
  if (offered_.erase(link) != 0)
    disconnect(link);
  tell(request.to->peer, disconnected{});
}

void driver_actor::on(link_quiet link) {
  if (disconnect(link.to->link))
    tell(link.to->peer, disconnected{});
  else
    tell(entry_.polled_by, quieten_link{link.to, false});
}

send_window driver_actor::lend(lend_window request) noexcept {
  send_window window = guarded([&] { return driver_->lend(request.track, request.bytes); });
  if (follows_posts_)
    window.shortcut = {};
  return window;
}

void driver_actor::on(lend_window request) {
  const window_lent answer{lend(request)};
  const rail_route& rail = rail_of(request.track.link());
  request.track.kind() == track_kind::small ? tell(rail.to->small, answer)
                                            : tell(rail.large, answer);
}

bool driver_actor::on(const lend_now& request) noexcept {
  *request.answer = lend(request);
  return true;
}

void driver_actor::on(send_lent packet) {
  guarded([&] { return driver_->send_lent(packet.track, packet.packet); });
  after_send(packet.track.link());
}

/// On an idle lane, no track of a driver that has failed still has a window.
bool driver_actor::on(const send_lent_now& packet) noexcept {
  try {
    driver_->send_lent(packet.track, packet.packet);
    after_send(packet.track.link());
  } catch (...) {
    report_failure();
  }
  return true;
}

/// As `note_failure`, for a handler that is not marked as running.
void driver_actor::report_failure() noexcept {
  known_.progress.poll_before_leaving();
  tell(this, driver_failed{current_failure()});
}

void driver_actor::on(send_segments packet) {
  guarded([&] { return driver_->post_send(packet.track, packet.segments); });
  after_send(packet.track.link());
}

void driver_actor::on(send_data packet) {
  guarded([&] {
    return driver_->post_send_data(packet.track, const_layout{packet.op->where}, packet.offset,
                                   packet.bytes);
  });
  after_send(packet.track.link());
}

std::optional<crossing> driver_actor::crossing_of(send_lent packet) const noexcept {
  const std::span<const std::byte> whole = packet.packet;
  return crossing_of(send_segments{packet.track, {&whole, 1}});
}

/// A small track's packet is one segment.
std::optional<crossing> driver_actor::crossing_of(send_segments packet) const noexcept {
  if (packet.track.kind() != track_kind::small)
    return std::nullopt;
  return crossing{rail_of(packet.track.link()).to->id, packet.segments.front().size(), true};
}

void driver_actor::after_send(link_id link) {
  if (follows_posts_) [[unlikely]]
    follow_send(link);
}

void driver_actor::follow_send(link_id link) {
  if (!entry_.can.no_send_poll)
    known_.progress.poll_before_leaving();
  wake_peer(link);
}

/// A lane with nothing to sleep on naps for a quarter of the time that it has been idle. So only
/// the first post after a pause needs a system call.
void driver_actor::wake_peer(link_id link) {
  constexpr std::chrono::microseconds pause{500};
  const auto last = last_posts_.find(link);
  if (last == last_posts_.end())
    return;
  const auto now = std::chrono::steady_clock::now();
  if (now - std::exchange(last->second, now) > pause)
    known_.control.knock(rail_of(link).to->id, known_.key);
}

void driver_actor::on(prefetch_payload hint) {
  guarded([&] { return driver_->prefetch_send(hint.memory); });
}

void driver_actor::on(prefetch_destination hint) {
  guarded([&] { return driver_->prefetch_recv(hint.memory); });
}

void driver_actor::on(expose_payload request) {
  const rail_route& rail = rail_of(request.link);
  tell(rail.to->small, payload_exposed{request.op, rail.index, guarded([&] {
                                         return driver_->expose(request.link,
                                                                const_layout{request.op->where});
                                       })});
}

void driver_actor::on(register_write request) {
  tell(rail_of(request.link).large,
       write_registered{
           request.id, guarded([&] {
             return driver_->admit(
                 request.link,
                 layout{detail::part_of(request.op->where, request.offset, request.bytes)},
                 request.id);
           })});
}

void driver_actor::on(deregister_memory request) {
  guarded([&] { return driver_->conceal(request.link, request.key); });
}

void driver_actor::on(read_piece request) {
  const rail_route& rail = rail_of(request.link);
  const protocols::rts& offer = request.op->extras().announced;
  if (!guarded([&] {
        return driver_->read(request.link, offer.keys.at(rail.index), layout{request.op->where},
                             request.offset, request.bytes, offer.id);
      }))
    tell(rail.large, read_ended{offer.id, true});
  wake_peer(request.link);
}

void driver_actor::on(write_piece request) {
  guarded([&] {
    return driver_->write(
        request.link, request.key,
        const_layout{detail::part_of(request.op->where, request.offset, request.bytes)},
        request.immediate, request.id);
  });
  wake_peer(request.link);
}

void driver_actor::on(const open_memory& request) {
  const bool possible = connected_.contains(request.link) && request.memory.size() != 0;
  request.services->memory_user.send(
      memory_opened{request.link, request.region,
                    possible ? guarded([&] {
                      return driver_->open_region(request.link, request.memory, request.writable);
                    })
                             : std::nullopt});
}

void driver_actor::on(close_memory request) {
  if (connected_.contains(request.link))
    guarded([&] { return driver_->conceal(request.link, request.key); });
}

void driver_actor::on(map_memory request) {
  rail_of(request.link)
      .to->services->memory_user.send(memory_mapped{
          request.link, request.region, guarded([&] {
            return driver_->map_region(request.link, request.key, request.bytes, request.writable);
          }),
          guarded([&] { return driver_->guard_of(request.link); })});
}

void driver_actor::on(access_memory request) {
  if (!guarded([&] {
        return driver_->access_region(request.link, request.key, request.offset, request.near,
                                      request.writes, request.id | access_token);
      }))
    rail_of(request.link)
        .to->services->memory_user.send(access_ended{request.link, request.id, true});
  wake_peer(request.link);
}

} // namespace troupe::actors
