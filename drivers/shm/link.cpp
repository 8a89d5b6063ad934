#include "drivers/shm/link.hpp"

#include <bit>
#include <stdexcept>

#include "drivers/process_barrier.hpp"
#include "drivers/spin_hint.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
namespace {

constexpr std::array both_tracks{track_kind::small, track_kind::large};

descriptor take(const driver_offer& offer, shm_link::offered which) {
  if (offer.descriptors.size() != shm_link::count)
    throw std::runtime_error{"the peer's offer of shared memory is incomplete"};
  return descriptor::copy_of(offer.descriptors[which]);
}

shm_link::terms terms_of(const driver_offer& offer) {
  const auto said = protocols::read_body<shm_link::terms>(offer.bytes);
  if (said.slot >= ready_set::slots || !std::has_single_bit(said.ring_bytes) ||
      said.ring_bytes < inbox::first_small_ring)
    throw std::runtime_error{"the peer's offer of shared memory is malformed"};
  return said;
}

const descriptor& of_at_least(std::size_t bytes, const descriptor& file) {
  if (sealed_size(file) < bytes)
    throw std::runtime_error{"the peer's shared memory has an impossible size"};
  return file;
}

inbox map_inbox(const driver_offer& offer) {
  const std::size_t ring_bytes = terms_of(offer).ring_bytes;
  return {of_at_least(inbox::file_bytes(ring_bytes), take(offer, shm_link::inbox_file)),
          ring_bytes};
}

} // namespace

shm_link::shm_link(link_id id, inbox mine, const driver_offer& theirs, send_pool& pool,
                   ring_budget& rings, gauge_panel& gauges, std::optional<bool> detour)
    : id_{id}, their_slot_{terms_of(theirs).slot}, mine_{std::move(mine)}, theirs_{map_inbox(
                                                                               theirs)},
      readers_{mine_.ends<ring_reader>()}, writers_{theirs_.ends<ring_writer>()}, pool_{pool},
      shares_{send_pool::share{theirs_.header().consumed[0]},
              send_pool::share{theirs_.header().consumed[1]}},
      rings_{rings}, is_far_{detour.value_or(false)}, gauges_{gauges}, process_{take(theirs,
                                                                                     far_end)},
      their_set_{of_at_least(sizeof(ready_set), process_.open(lifeline::pool)), 0,
                 sizeof(ready_set), PROT_READ | PROT_WRITE},
      their_pool_{[this] { return process_.open(lifeline::pool); }}, helper_{theirs_.header(),
                                                                             process_},
      reader_{mine_.header(), process_}, gauge_{theirs_.probe(), detour} {
  their_pool_.keep_mappings();
  // Now, since a shortage of descriptors or of memory would later end a link that was working.
  if (their_pool_.at(send_pool::first_chunk_at, 1) == nullptr)
    throw_system_error("cannot map shared memory");
  mine_.header().can_fence = enable_host_barrier() ? 1 : 0;
}

mapping_guard& shm_link::guard() const noexcept {
  inbox_header& owners = theirs_.header();
  if (owners.can_fence != 0 && enable_host_barrier())
    owners.writes.is_fenced_by_owner = 1;
  return owners.writes;
}

bool shm_link::has_room(std::size_t track, std::size_t bytes) noexcept {
  return is_pooled(track, bytes) ? writers_[track].has_room(sizeof pooled_packet::offset) &&
                                       pool_.has_room(shares_[track], bytes)
                                 : writers_[track].has_room(bytes);
}

void shm_link::grow_if_needed(std::size_t bytes) noexcept {
  constexpr std::size_t laps_of_a_busy_ring = 16;
  ring_writer& ring = writers_[0];
  if (ring.next_size() != ring.size() &&
      (!ring.has_room(is_pooled(0, bytes) ? sizeof pooled_packet::offset : bytes) ||
       ring.traffic() + pooled_traffic_ >= laps_of_a_busy_ring * ring.size()) &&
      rings_.take(ring.next_size(), grown_)) {
    ring.grow();
    if (constexpr std::size_t ring_that_will_fill = 32 << 10; ring.size() >= ring_that_will_fill)
      take_pages(ring.memory());
    pooled_traffic_ = 0;
  }
}

send_window shm_link::lend(track_kind kind, std::size_t bytes) noexcept {
  const std::size_t track = protocols::index_of(kind);
  pool_.take_back(shares_[track]);
  if (kind == track_kind::small)
    grow_if_needed(bytes);
  send_window window;
  if (!is_pooled(track, bytes)) {
    window = writers_[track].lend(bytes);
    window.shortcut = {send_in_ring, this};
  } else if (writers_[track].has_room(sizeof pooled_packet::offset)) {
    // More of a small track's backlog may join the packet. Either way, it uses the window up.
    const std::span<std::byte> memory = pool_.lend(
        shares_[track], bytes, kind == track_kind::small ? send_pool::longest_packet : bytes);
    window = {memory.data(), memory.size(), 0,
              static_cast<std::uint32_t>(std::bit_ceil(memory.size()))};
  }
  wanted_[track] = window.size == 0 ? bytes : 0;
  if (kind == track_kind::large && window.size != 0) {
    // A look at the clock for each piece would slow the stream.
    if (constexpr std::uint32_t pieces_per_look = 8; ++pieces_ % pieces_per_look == 0)
      gauge_distance(pieces_per_look * bytes);
  } else if (bytes >= least_detoured && window.size != 0) {
    gauge_distance(window.size);
  }
  window.uncached = is_far_;
  return window;
}

bool shm_link::gauge_distance(std::uint64_t bytes) noexcept {
  constexpr std::uint64_t traffic_of_a_busy_link = 4 << 20;
  if (gauge_.is_fixed())
    return is_far_;
  long_traffic_ += bytes;
  if (!is_gauged_ && long_traffic_ >= traffic_of_a_busy_link && gauges_.add(gauge_)) {
    is_gauged_ = true;
    theirs_.header().is_gauged = 1;
  }
  if (is_gauged_)
    gauge_.measure();
  return is_far_ = is_gauged_ ? gauge_.far() : gauges_.are_most_far();
}

void shm_link::send_in_ring(void* link, std::byte* packet, std::size_t bytes) noexcept {
  shm_link& self = *static_cast<shm_link*>(link);
  self.theirs_.token().release();
  if (self.writers_[0].show(packet, bytes)) [[unlikely]]
    self.claim_and_tell(packet, bytes);
  else if (self.needs_telling()) [[unlikely]]
    self.tell_peer();
}

void shm_link::claim_and_tell(std::byte* /*packet*/, std::size_t bytes) noexcept {
  writers_[0].claim_after(bytes);
  if (needs_telling())
    tell_peer();
}

void shm_link::tell_peer() noexcept {
  if (theirs_.header().is_polled.load(std::memory_order_relaxed) == 0)
    their_set().flag(their_slot_);
  wake_peer();
}

void shm_link::send_pooled(std::size_t track, std::size_t bytes) noexcept {
  ring_writer& ring = writers_[track];
  ring.send(pool_.commit(shares_[track], bytes, ring.position() + ring_end::slot_bytes));
  pooled_traffic_ += track == 0 ? bytes : 0;
  detour_left_ -= track != 0 ? std::min<std::uint64_t>(detour_left_, bytes) : 0;
  if (is_far_ && track != 0)
    pool_.leave_cold();
}

bool shm_link::wait_is_over() noexcept {
  for (std::size_t track = 0; track < writers_.size(); ++track)
    if (wanted_[track] != 0 && has_room(track, wanted_[track]))
      return true;
  return reader_.has_work() || helper_.has_work();
}

/// Memory of the peer's pool goes back at once, since its other links may be waiting for it.
void shm_link::release() noexcept {
  if (is_lent_pooled_[0] || readers_[0].release_due())
    readers_[0].release();
  readers_[1].release();
  is_lent_pooled_ = {};
  mine_.answer_probe();
  wake_peer();
}

bool shm_link::poll(event_batch& batch) noexcept {
  constexpr std::size_t most_packets = 48;
  if (is_release_due()) [[unlikely]]
    release();
  const std::size_t before = batch.size();
  std::size_t most = std::min(poll_budget_, batch.room() - turn_events + 1);
  // A copy stays in registers, whereas each event written might alias the member.
  ring_reader ring = readers_[0];
  event_batch taken = batch;
  const track_id small{id_, track_kind::small};
  for (std::span<const std::byte> packet; most != 0 && ring.take_packet(packet); --most)
    taken.add(driver_event::type::received, small, packet);
  readers_[0].catch_up_with(ring);
  batch = taken;
  if (most != 0 && ring.has_frame()) [[unlikely]]
    take_any(track_kind::small, most, batch);
  if (readers_[1].has_frame()) [[unlikely]]
    take_any(track_kind::large, 1, batch);
  mine_.token().acquire();
  unsettled_ = batch.size() != before;
  // A look past the last packet can miss the cache, which would delay the answer to a lone one.
  poll_budget_ = unsettled_ ? std::min(8 * poll_budget_, most_packets) : 1;
  if (waiting()) [[unlikely]]
    advance_transfers(batch);
  return unsettled_;
}

std::span<const std::byte> shm_link::await_packet(int looks) noexcept {
  if (is_release_due()) [[unlikely]]
    release();
  if (waiting() || readers_[1].has_frame()) [[unlikely]]
    return {};
  while (!readers_[0].has_frame() && (writers_[0].cold() || pool_.cold()))
    writers_[0].cold() ? writers_[0].warm() : pool_.warm();
  ring_reader ring = readers_[0];
  while (!ring.has_frame() && --looks > 0)
    spin_hint();
  std::span<const std::byte> packet;
  ring.take_packet(packet);
  mine_.token().acquire();
  awaited_bytes_ = packet.size();
  return packet;
}

void shm_link::take_any(track_kind track, std::size_t most, event_batch& batch) noexcept {
  using outcome = ring_reader::outcome;
  const track_id from{id_, track};
  for (; most != 0; --most) {
    std::span<const std::byte> packet;
    pooled_packet elsewhere{};
    const outcome found = readers_[protocols::index_of(track)].take(packet, elsewhere);
    if (found == outcome::nothing)
      break;
    if (found == outcome::pooled) {
      const std::byte* const start = their_pool_.at(elsewhere.offset, elsewhere.bytes);
      packet = {start, start != nullptr ? elsewhere.bytes : 0};
      is_lent_pooled_[protocols::index_of(track)] = true;
    }
    if (packet.data() == nullptr)
      return batch.add(driver_event::type::failed, from);
    batch.add(driver_event::type::received, from, packet);
  }
}

void shm_link::advance_transfers(event_batch& batch) noexcept {
  for (const track_kind track : both_tracks) {
    std::size_t& wanted = wanted_[protocols::index_of(track)];
    if (wanted != 0 && has_room(protocols::index_of(track), wanted)) {
      wanted = 0;
      batch.add(driver_event::type::writable, {id_, track});
    }
  }
  // Either step may leave the peer something to do: a copy to help with, or one to finish.
  if (const auto result = reader_.idle() ? std::nullopt : reader_.step()) {
    mine_.answer_probe();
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

void shm_link::close() noexcept {
  rings_.give_back(std::exchange(grown_, {}));
  gauges_.remove(gauge_);
  for (send_pool::share& each : shares_)
    pool_.excuse(each);
}

bool shm_link::has_left_pool() noexcept {
  if (mine_.header().revoked == 0 && !std::ranges::all_of(shares_, &send_pool::share::empty) &&
      process_.alive())
    return false;
  for (send_pool::share& each : shares_)
    pool_.release(each);
  return true;
}

} // namespace troupe::drivers
