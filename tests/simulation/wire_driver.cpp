#include "tests/simulation/wire_driver.hpp"

#include <cstring>

#include <fmt/format.h>

#include "protocols/wire.hpp"

namespace troupe::simulation {

using event_type = driver_event::type;
using protocols::index_of;

capabilities wire_driver::declare() const {
  return {.max_msg_size = manners_.packet_bytes,
          .supports_buf_send = manners_.lends,
          .supports_buf_recv = true,
          .max_pkt_sends = 4,
          .no_send_poll = true};
}

rail_traits wire_driver::describe() const {
  return {.latency = manners_.delay,
          .reads = manners_.reads,
          .writes = manners_.writes,
          .immediate = manners_.writes,
          .fabric = std::to_string(rail_)};
}

driver_offer wire_driver::offer(link_id link) {
  ends_[link];
  const auto own = std::as_bytes(std::span{&rank_, 1});
  return {{own.begin(), own.end()}};
}

void wire_driver::connect(link_id link, const driver_offer& theirs) {
  links_[ends_.at(link).rank = protocols::read_body<int>(theirs.bytes)] = link;
}

bool wire_driver::disconnect(link_id link) {
  if (const auto ended = ends_.extract(link))
    links_.erase(ended.mapped().rank);
  std::erase_if(exposed_, [&](const auto& each) { return each.second.link == link; });
  std::erase_if(events_, [&](const auto& each) { return each.first.track.link() == link; });
  return true;
}

void wire_driver::add_event(int rank, event_type what, track_kind track, bytes packet,
                            std::uint64_t token) {
  if (const auto link = links_.find(rank); link != links_.end()) {
    events_.emplace_back(driver_event{what, {link->second, track}, {}, token}, std::move(packet));
    nodes_.wake(rank_);
  }
}

send_window wire_driver::lend(track_id track, std::size_t size) {
  far_end& far = ends_.at(track.link());
  if (time_.one_in(4)) {
    time_.after(delay(), [this, rank = far.rank, track] {
      add_event(rank, event_type::writable, track.kind());
    });
    return {};
  }
  bytes& window = far.windows.at(index_of(track.kind()));
  window.resize(size + 8 + time_.below(1024) / 8 * 8);
  return {window.data(), window.size() / 8 * 8, 0, 8};
}

void wire_driver::send_lent(track_id track, std::span<std::byte> packet) {
  transmit(track, {packet.begin(), packet.end()});
}

void wire_driver::post_send(track_id track, std::span<const std::span<const std::byte>> segments) {
  transmit(track, {segments[0].begin(), segments[0].end()});
  time_.after(time_.up_to(manners_.delay), [this, rank = ends_.at(track.link()).rank, track] {
    add_event(rank, event_type::sent, track.kind());
  });
}

void wire_driver::transmit(track_id track, bytes packet) {
  far_end& far = ends_.at(track.link());
  if (nodes_.tamper)
    nodes_.tamper(packet);
  time_.note(static_cast<std::uint64_t>(rank_) << 32 | static_cast<std::uint64_t>(far.rank));
  time_.in_order(far.last_arrival.at(index_of(track.kind())), delay(),
                 [this, rank = far.rank, track, packet = std::move(packet)]() mutable {
                   if (!nodes_.is_cut(rank_, rank))
                     at(rank).add_event(rank_, event_type::received, track.kind(),
                                        std::move(packet));
                 });
}

std::optional<remote_key> wire_driver::key_for(link_id link, std::span<const std::byte> memory,
                                               std::uint64_t token) {
  if (time_.one_in(8))
    return std::nullopt;
  exposed_[++keys_] = {link, {const_cast<std::byte*>(memory.data()), memory.size()}, token};
  return remote_key{{keys_}};
}

std::optional<remote_key> wire_driver::expose(link_id link, const const_layout& payload) {
  return key_for(link, payload.block_at(0), 0);
}

std::optional<remote_key> wire_driver::admit(link_id link, const layout& destination,
                                             std::uint64_t token) {
  return key_for(link, destination.block_at(0), token);
}

void wire_driver::conceal(link_id /*link*/, const remote_key& key) {
  exposed_.erase(key.words[0]);
}

bool wire_driver::read(link_id link, const remote_key& key, const layout& destination,
                       std::uint64_t offset, std::uint64_t size, std::uint64_t token) {
  if (time_.one_in(8))
    return false;
  time_.after(2 * delay(), [=, this, rank = ends_.at(link).rank] {
    if (!ends_.contains(link) || nodes_.is_cut(rank_, rank))
      return;
    const auto found = at(rank).exposed_.find(key.words[0]);
    const bool works = found != at(rank).exposed_.end() &&
                       offset + size <= found->second.memory.size() && !time_.one_in(8);
    if (works)
      destination.scatter(offset, found->second.memory.subspan(offset, size));
    add_event(rank, works ? event_type::read_done : event_type::read_refused, track_kind::large, {},
              token);
  });
  return true;
}

void wire_driver::write(link_id link, const remote_key& key, const const_layout& source,
                        bool immediate, std::uint64_t token) {
  time_.after(2 * delay(), [=, this, rank = ends_.at(link).rank] {
    if (!ends_.contains(link) || nodes_.is_cut(rank_, rank))
      return;
    const auto found = at(rank).exposed_.find(key.words[0]);
    if (found == at(rank).exposed_.end() || found->second.memory.size() != source.size())
      return add_event(rank, event_type::failed, track_kind::large);
    source.gather(0, found->second.memory);
    if (immediate)
      at(rank).add_event(rank_, event_type::written, track_kind::large, {}, found->second.token);
    add_event(rank, event_type::write_done, track_kind::large, {}, token);
  });
}

std::size_t wire_driver::poll(std::span<driver_event> events) {
  if (is_broken_)
    throw std::runtime_error{"the simulation has broken it"};
  if (time_.now() < nodes_.session_of(rank_).thaws)
    return 0;
  lent_.clear();
  std::size_t count = 0;
  for (; count < events.size() && !events_.empty(); events_.pop_front()) {
    events[count] = events_.front().first;
    events[count++].packet = lent_.emplace_back(std::move(events_.front().second));
  }
  return count;
}

} // namespace troupe::simulation
