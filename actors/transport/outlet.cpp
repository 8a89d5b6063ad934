#include "actors/transport/outlet.hpp"

#include "actors/transport/driver_actor.hpp"
#include "protocols/copy.hpp"
#include "protocols/device_memory.hpp"
#include "protocols/rendezvous.hpp"
#include "protocols/segments.hpp"

namespace troupe::actors {

outlet::open_window::open_window(const send_window& lent, send_shortcut otherwise) noexcept
    : packet{lent.packet()}, shortcut{lent.shortcut.send != nullptr ? lent.shortcut : otherwise},
      padding{std::size_t{lent.headroom} + lent.alignment - 1},
      mask{~std::size_t{lent.alignment - 1}}, uncached{lent.uncached} {
  constexpr std::size_t shortest = sizeof(std::uint64_t);
  constexpr std::size_t longest = shortest + protocols::short_eager::most_tiny_bytes;
  if (lent.size == 0)
    return;
  end = reinterpret_cast<std::intptr_t>(lent.data + lent.size);
  tiny_slot = slot_of(longest);
  if (slot_of(shortest) == tiny_slot)
    last_tiny = end - std::intptr_t{longest};
}

void outlet::use(const send_window& lent) noexcept {
  window_ = {lent, {send_plainly, this}};
  if (!takes_tiny_)
    window_.last_tiny = -1;
}

void outlet::open(const rail_route& rail, bool takes_tiny) {
  takes_tiny_ = takes_tiny;
  const driver_entry& driver = *rail.by;
  driver_ = &driver;
  actor_ = driver.actor;
  packet_limit_ = rail.joint->packet_bytes;
  if (!driver.can.supports_buf_send)
    slots_.resize(protocols::packet_window(driver.can.max_pkt_sends));
  if (state_ == state::unopened)
    state_ = state::ready;
}

void outlet::stop() noexcept {
  state_ = state::stopped;
  window_ = {};
}

void outlet::close() noexcept {
  in_flight_ = 0;
  slots_.clear();
}

bool outlet::refill(std::size_t bytes) {
  if (state_ != state::ready)
    return false;
  if (lends()) {
    state_ = state::asking;
    window_ = {};
    if (send_window lent; lane::ask(*actor_, lend_now{{track_, bytes}, &lent}))
      on(window_lent{lent});
    else
      home_.deliver(*actor_, lend_window{track_, bytes});
    return fits(bytes);
  }
  if (!has_free_slot())
    return false;
  buffer& memory = slot_at(in_flight_).memory;
  if (memory.empty()) {
    memory = buffer{packet_limit_};
    // Nothing writes the padding between items, which must not show a peer what the heap held.
    if (!driver_->can.self)
      std::ranges::fill(memory, std::byte{0});
  }
  use({memory.data(), memory.size()});
  return true;
}

void outlet::on(window_lent answer) noexcept {
  if (state_ != state::asking && state_ != state::asking_ahead)
    return;
  use(answer.window);
  state_ = answer.window.size == 0 && state_ == state::asking ? state::starved : state::ready;
}

void outlet::borrow_ahead() {
  if (state_ != state::ready || !lends() || window_.room() > 0)
    return;
  state_ = state::asking_ahead;
  home_.deliver(*actor_, lend_window{track_, protocols::item_bytes(0)});
}

void outlet::on(writable /*event*/) noexcept {
  if (state_ == state::starved)
    state_ = state::ready;
}

void outlet::send(std::size_t bytes) {
  if (lends()) [[likely]]
    home_.deliver(*actor_, send_lent{track_, window_.take(bytes)});
  else
    send_buffer(bytes);
}

bool outlet::pass_on(std::size_t bytes) noexcept {
  return lane::pass_on(*actor_,
                       send_by_shortcut{window_.shortcut, window_.take(bytes).data(), bytes});
}

bool outlet::pass_on_tiny(std::byte* packet, std::size_t bytes) noexcept {
  window_.packet = packet + window_.tiny_slot;
  return lane::pass_on(*actor_, send_by_shortcut{window_.shortcut, packet, bytes});
}

/// Stands in for a driver that has no shortcut.
[[gnu::flatten]] void outlet::send_plainly(void* self, std::byte* packet,
                                           std::size_t bytes) noexcept {
  const outlet& out = *static_cast<outlet*>(self);
  lane::pass_on(*out.actor_, send_lent_now{{out.track_, {packet, bytes}}});
}

void outlet::send_copy(const operation& op, std::uint64_t offset, std::size_t bytes) {
  if (window_.uncached)
    protocols::gather_uncached(op.where, offset, {packet(), bytes});
  else
    op.where.gather(offset, {packet(), bytes});
  send(bytes);
}

void outlet::send_buffer(std::size_t bytes) {
  slot& next = slot_at(in_flight_);
  next.segments.assign(1, {next.memory.data(), bytes});
  post(next);
}

void outlet::post(slot& filled) {
  window_ = {};
  ++in_flight_;
  home_.deliver(*actor_, send_segments{track_, filled.segments});
}

std::size_t outlet::send_part(const operation& op, std::uint64_t offset, std::size_t bytes) {
  const bool in_place = protocols::addressable(driver_->can, op.where);
  if (in_place && driver_->can.supports_data) {
    ++in_flight_;
    home_.deliver(*actor_, send_data{track_, &op, offset, bytes});
    return bytes;
  }
  slot& next = slot_at(in_flight_);
  if (const std::size_t covered =
          !in_place ? 0
                    : protocols::list_segments(op.where, offset, bytes, driver_->can.max_iovecs,
                                               next.segments)) {
    post(next);
    return covered;
  }
  refill(bytes);
  op.where.gather(offset, {packet(), bytes});
  send_buffer(bytes);
  return bytes;
}

std::optional<std::uint64_t> outlet::sent() noexcept {
  const auto completed = std::exchange(slot_at(0).completes, std::nullopt);
  oldest_ = index_of(1);
  --in_flight_;
  return completed;
}

} // namespace troupe::actors
