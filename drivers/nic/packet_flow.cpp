#include "drivers/nic/packet_flow.hpp"

#include <algorithm>
#include <cstring>

#include <sodium.h>

namespace troupe::drivers {
namespace {

using protocols::index_of;

/// So that a slow peer leaves packets for the others.
constexpr std::size_t fair_share = packet_pool::sends / 4;

/// Far more packets than a NIC holds. A packet that is further ahead is dropped, and the gap then
/// fails its link.
constexpr std::uint32_t most_early = 4096;

constexpr link_id no_link{~0U};

std::byte probe_byte(std::size_t offset) noexcept {
  return static_cast<std::byte>(offset % 251);
}

} // namespace

packet_flow::packet_flow(packet_pool& pool, post_queue& queue, std::vector<driver_event>& events,
                         std::chrono::nanoseconds busy_time, std::chrono::nanoseconds loss_timeout,
                         std::size_t depth, std::size_t largest)
    : pool_{pool}, queue_{queue}, events_{events}, busy_time_{busy_time},
      loss_timeout_{loss_timeout}, most_in_flight_{std::min(depth, fair_share)}, largest_{largest} {
}

void packet_flow::add_receives(std::size_t count) {
  const std::span<work> added = pool_.add_receives(count);
  queue_.as_batch([&] {
    for (work& packet : added)
      queue_.post_receive(packet);
  });
}

packet_flow::link_state* packet_flow::find(link_id link) const noexcept {
  return index_of(link) < links_.size() ? links_[index_of(link)].get() : nullptr;
}

packet_flow::header packet_flow::offer(link_id link) {
  header first{0, static_cast<std::uint32_t>(track_id{link, track_kind::small}.index()), 0};
  ::randombytes_buf(&first.cookie, sizeof first.cookie);
  protocols::entry_for(links_, link) = std::make_unique<link_state>(link_state{first.cookie});
  return first;
}

void packet_flow::connect(link_id link, const header& theirs) {
  link_state& state = *find(link);
  state.connected = true;
  for (std::uint32_t kind = 0; track_state & track : state.tracks)
    track.next_out = {theirs.cookie, theirs.track + kind++, 0};
  state.probes_first = theirs.cookie >= state.cookie;
}

void packet_flow::probe(link_id link) {
  link_state& state = *find(link);
  state.is_probing = true;
  if (state.probes_first)
    to_probe_.push_back(link);
  if (state.has_heard_probe)
    report_probe(link);
  send_probes();
}

/// Longer than any MTU, since a path can carry short packets and drop full ones.
std::size_t packet_flow::probe_bytes() const noexcept {
  return std::min<std::size_t>(largest_, 10 << 10);
}

void packet_flow::send_probes() {
  for (; !to_probe_.empty() && !pool_.empty(); to_probe_.pop_back()) {
    link_state& link = *find(to_probe_.back());
    work& packet = pool_.take();
    header start = link.tracks[0].next_out;
    start.track |= probe_mark;
    std::memcpy(packet.memory.data(), &start, sizeof start);
    packet.link = to_probe_.back();
    packet.memory = packet.memory.first(probe_bytes());
    for (std::size_t offset = 0; std::byte & each : packet.memory.subspan(sizeof start))
      each = probe_byte(offset++);
    ++link.in_flight;
    queue_.post(packet);
  }
}

void packet_flow::hear_probe(link_id link, std::span<const std::byte> body) {
  constexpr std::string_view damaged = "its bytes have changed on the way";
  std::size_t offset = 0;
  if (!std::ranges::all_of(body, [&](std::byte each) { return each == probe_byte(offset++); }))
    events_.push_back(
        {driver_event::type::failed, {link, track_kind::small}, std::as_bytes(std::span{damaged})});
  else if (link_state& state = *find(link);
           !std::exchange(state.has_heard_probe, true) && state.is_probing)
    report_probe(link);
}

void packet_flow::report_probe(link_id link) {
  if (!find(link)->probes_first)
    to_probe_.push_back(link);
  events_.push_back({driver_event::type::probed, {link, track_kind::small}});
  send_probes();
}

void packet_flow::disconnect(link_id link) noexcept {
  if (find(link) == nullptr)
    return;
  for (const track_state& track : find(link)->tracks)
    if (track.lent != nullptr)
      pool_.give_back(*track.lent);
  links_[index_of(link)].reset();
  for (work& packet : pool_.for_sending())
    packet.link = packet.link == link ? no_link : packet.link;
  std::erase(to_probe_, link);
  std::erase_if(starved_, [&](track_id track) { return track.link() == link; });
  std::erase_if(gaps_, [&](const auto& gap) { return gap.first.first == link; });
}

bool packet_flow::can_lend(const link_state& link) const noexcept {
  return !pool_.empty() && link.in_flight < most_in_flight_;
}

send_window packet_flow::lend(track_id track) noexcept {
  link_state* const link = find(track.link());
  if (link == nullptr)
    return {};
  work*& packet = link->tracks[index_of(track.kind())].lent;
  // A socket sends inside the post, so without this no backlog would ever form.
  const bool busy = track.kind() == track_kind::small && link->sent_in_poll == polls_ &&
                    clock::now() - link->sent_at < busy_time_;
  if (packet == nullptr && (busy || !can_lend(*link))) {
    starved_.push_back(track);
    return {};
  }
  if (packet == nullptr)
    packet = &pool_.take();
  const auto bytes = static_cast<std::uint32_t>(packet->memory.size());
  return {packet->memory.data(), bytes, sizeof(header), bytes};
}

void packet_flow::send(track_id track, std::size_t bytes) noexcept {
  link_state* const link = find(track.link());
  if (link == nullptr)
    return;
  track_state& state = link->tracks[index_of(track.kind())];
  work& packet = *std::exchange(state.lent, nullptr);
  std::memcpy(packet.memory.data(), &state.next_out, sizeof(header));
  ++state.next_out.sequence;
  packet.link = track.link();
  packet.memory = packet.memory.first(sizeof(header) + bytes);
  ++link->in_flight;
  queue_.post(packet);
  if (track.kind() == track_kind::small) {
    link->sent_in_poll = polls_;
    link->sent_at = clock::now();
    last_sender_ = track;
  }
}

void packet_flow::complete(const completion& done) {
  work& packet = *done.item;
  if (packet.what == work::type::send) {
    if (link_state* const link = find(packet.link))
      --link->in_flight;
    return pool_.give_back(packet);
  }
  received_.push_back(&packet);
  if (done.failure == nullptr && !done.immediate && done.bytes >= sizeof(header))
    receive(packet.memory.first(std::min(done.bytes, packet.memory.size())));
}

void packet_flow::receive(std::span<const std::byte> packet) {
  header start{};
  std::memcpy(&start, packet.data(), sizeof start);
  const bool is_probe = (start.track & probe_mark) != 0;
  start.track &= ~probe_mark;
  const track_id track{link_id{start.track / 2}, static_cast<track_kind>(start.track % 2)};
  link_state* const link = find(track.link());
  if (link == nullptr || start.cookie != link->cookie)
    return;
  if (is_probe)
    return hear_probe(track.link(), packet.subspan(sizeof start));
  if (!link->connected || packet.size() == sizeof start)
    return;
  track_state& state = link->tracks[index_of(track.kind())];
  const std::span<const std::byte> body = packet.subspan(sizeof start);
  const std::pair gap{track.link(), track.kind()};
  if (start.sequence != state.next_in) [[unlikely]] {
    // A copy, since the missing packet may need this buffer.
    if (start.sequence - state.next_in < most_early)
      state.early.try_emplace(start.sequence, body.begin(), body.end());
    gaps_.try_emplace(gap, clock::now());
    return;
  }
  events_.push_back({driver_event::type::received, track, body});
  ++state.next_in;
  if (gaps_.empty()) [[likely]]
    return;
  for (; auto next = state.early.extract(state.next_in); ++state.next_in)
    events_.push_back(
        {driver_event::type::received, track, reordered_.emplace_back(std::move(next.mapped()))});
  if (state.early.empty())
    gaps_.erase(gap);
  else
    gaps_[gap] = clock::now();
}

bool packet_flow::needs_refill() const noexcept {
  constexpr std::size_t batch = 16;
  return received_.size() >= std::clamp<std::size_t>(pool_.receives() / 4, 1, batch);
}

void packet_flow::recycle() {
  reordered_.clear();
  if (!needs_refill())
    return;
  queue_.as_batch([&] {
    for (work* const packet : received_)
      queue_.post_receive(*packet);
  });
  received_.clear();
}

void packet_flow::end_poll() {
  ++polls_;
  send_probes();
  // The track that sent last is the likeliest to send next. Lending it a packet now takes that step
  // out of its next message's latency.
  if (const auto track = std::exchange(last_sender_, std::nullopt);
      track && pool_.is_plentiful() && find(track->link()) != nullptr)
    events_.push_back({driver_event::type::writable, *track});
  std::erase_if(starved_, [&](track_id track) {
    if (!can_lend(*find(track.link())))
      return false;
    events_.push_back({driver_event::type::writable, track});
    return true;
  });
}

bool packet_flow::has_work() const noexcept {
  return needs_refill() || (!to_probe_.empty() && !pool_.empty()) ||
         std::ranges::any_of(starved_,
                             [&](track_id track) { return can_lend(*find(track.link())); });
}

std::optional<link_id> packet_flow::overdue() const noexcept {
  for (const auto& [track, since] : gaps_)
    if (clock::now() - since > loss_timeout_)
      return track.first;
  return std::nullopt;
}

} // namespace troupe::drivers
