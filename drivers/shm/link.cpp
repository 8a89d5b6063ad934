#include "drivers/shm/link.hpp"

#include <bit>
#include <stdexcept>

#include "drivers/process_barrier.hpp"

namespace troupe::drivers {
namespace {

constexpr std::array both_tracks{track_kind::small, track_kind::large};

descriptor take(const driver_offer& offer, shm_link::offered which) {
  if (offer.descriptors.size() != shm_link::count)
    throw std::runtime_error{"the peer's offer of shared memory is incomplete"};
  return descriptor::copy_of(offer.descriptors[which]);
}

inbox map_inbox(const descriptor& file) {
  const std::size_t bytes = sealed_size(file);
  const std::size_t ring_bytes = std::bit_floor(bytes / (1 + inbox::large_factor));
  if (ring_bytes < inbox::smallest_ring || bytes != inbox::file_bytes(ring_bytes))
    throw std::runtime_error{"the peer's shared memory has an impossible size"};
  return {file, ring_bytes};
}

} // namespace

shm_link::shm_link(link_id id, inbox mine, const driver_offer& theirs, std::optional<bool> detour)
    : id_{id}, mine_{std::move(mine)}, theirs_{map_inbox(take(theirs, inbox_file))},
      readers_{mine_.ends<ring_reader>()}, writers_{theirs_.ends<ring_writer>()},
      bell_{take(theirs, bell)}, process_{take(theirs, lifeline)}, helper_{theirs_.header(),
                                                                           process_},
      reader_{mine_.header(), process_, take(theirs, heap_file)}, gauge_{theirs_.header().probe,
                                                                         detour} {
  mine_.header().can_fence = enable_host_barrier() ? 1 : 0;
}

mapping_guard& shm_link::guard() const noexcept {
  inbox_header& owners = theirs_.header();
  if (owners.can_fence != 0 && enable_host_barrier())
    owners.writes.is_fenced_by_owner = 1;
  return owners.writes;
}

send_window shm_link::lend(track_kind track, std::size_t bytes) noexcept {
  send_window window = writers_[protocols::index_of(track)].lend(bytes);
  wanted_[protocols::index_of(track)] = window.size == 0 ? bytes : 0;
  if (track == track_kind::large && window.size != 0) {
    gauge_.measure();
    window.uncached = gauge_.far();
  }
  return window;
}

bool shm_link::wait_is_over() const noexcept {
  for (std::size_t track = 0; track < writers_.size(); ++track)
    if (wanted_[track] != 0 && writers_[track].has_room(wanted_[track]))
      return true;
  return reader_.has_work() || helper_.has_work();
}

void shm_link::poll(event_batch& batch) noexcept {
  for (ring_reader& ring : readers_) {
    if (ring.release_due()) [[unlikely]] {
      ring.release();
      wake_peer();
    }
  }
  const std::size_t before = batch.size();
  take_packets(track_kind::small, std::min(poll_budget_, batch.room() - turn_events + 1), batch);
  take_packets(track_kind::large, 1, batch);
  unsettled_ = batch.size() != before;
  // A look past the last packet can miss the cache, which would delay the answer to a lone one.
  poll_budget_ = unsettled_ ? std::min<std::size_t>(2 * poll_budget_, 16) : 1;
  mine_.header().probe.answer();
  if (waiting()) [[unlikely]]
    advance_transfers(batch);
}

void shm_link::take_packets(track_kind track, std::size_t most, event_batch& batch) noexcept {
  if (!readers_[protocols::index_of(track)].has_frame())
    return;
  // A copy stays in registers, whereas each event written might alias the member.
  ring_reader ring = readers_[protocols::index_of(track)];
  const track_id from{id_, track};
  for (std::span<const std::byte> packet; most != 0; --most) {
    const ring_reader::outcome found = ring.take(packet);
    if (found == ring_reader::outcome::corrupt) [[unlikely]]
      batch.add(driver_event::type::failed, from);
    if (found != ring_reader::outcome::packet)
      break;
    mine_.token().acquire();
    batch.add(driver_event::type::received, from, packet);
  }
  readers_[protocols::index_of(track)].catch_up_with(ring);
}

void shm_link::advance_transfers(event_batch& batch) noexcept {
  for (const track_kind track : both_tracks) {
    std::size_t& wanted = wanted_[protocols::index_of(track)];
    if (wanted != 0 && writers_[protocols::index_of(track)].has_room(wanted)) {
      wanted = 0;
      batch.add(driver_event::type::writable, {id_, track});
    }
  }
  // Either step may leave the peer something to do: a copy to help with, or one to finish.
  if (const auto result = reader_.idle() ? std::nullopt : reader_.step()) {
    batch.add(result->what, {id_, track_kind::large}, {}, result->token);
    wake_peer();
  } else if (!helper_.idle() && helper_.step()) {
    batch.add(driver_event::type::progressed, {id_, track_kind::large});
    wake_peer();
  }
}

bool shm_link::revoke() noexcept {
  theirs_.header().revoked.store(1);
  mapping_guard& guard = mine_.header().writes;
  if (guard.is_revoked.exchange(1) == 0 && guard.is_fenced_by_owner != 0 && enable_host_barrier())
    host_barrier();
  const bool is_putting = guard.is_writing != 0 && process_.alive();
  // Nothing can take a mapping from a process that has stopped in the middle of a put.
  if (is_putting && process_.is_at_rest() && guard.is_writing != 0)
    process_.end();
  return reader_.revoke() && !is_putting;
}

} // namespace troupe::drivers
