// The receiving side of a small track. It checks every item before anyone else sees it.

#include <fmt/format.h>

#include "actors/transport/completion.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "protocols/actor_message.hpp"

namespace troupe::actors {
namespace {

using protocols::item_kind;

arrival arrival_of(link_id link, const protocols::item& item) noexcept {
  return {link, item.header.kind, item.header.context_or_id, item.header.tag_or_value, item.body};
}

} // namespace

/// Whether the link itself, or a service that serves clients, can need such an item. `written` is
/// refused: sent before the payload, it would deliver the buffer's old contents.
bool small_track::is_for_clients(const protocols::item_header& item) const noexcept {
  if (protocols::control_kind::covers(item.kind))
    return (*to_.services)[protocols::control_kind::decode(item.kind).service]
        .traits.client_context.has_value();
  switch (item.kind) {
  case item_kind::eager:
  case item_kind::rts:
  case item_kind::failure:
    return std::ranges::any_of(to_.services->closing_order(), [&](const auto* each) {
      return each->traits.client_context == item.context_or_id;
    });
  case item_kind::cts:
  case item_kind::done:
  case item_kind::withdraw:
  case item_kind::withdrawn:
  case item_kind::declined:
  case item_kind::outcome:
  case item_kind::given_up:
  case item_kind::credit:
  case item_kind::fence:
  case item_kind::fenced:
  case item_kind::finished:
    return true;
  default:
    return false;
  }
}

void small_track::on(packet_received packet) {
  if (to_.is_restricted) [[unlikely]]
    return accept_from_client(packet.bytes);
  for (std::span<const std::byte> rest = packet.bytes; !rest.empty() && !broken_;) {
    const std::span<const std::byte> from = rest;
    protocols::item item{};
    const bool whole = protocols::read_item(rest, item);
    const bool is_accepted = whole && (item.header.kind == item_kind::eager
                                           ? accept_eager(item)
                                           : protocols::control_kind::covers(item.header.kind) &&
                                                 accept_control(item, rest));
    if (!is_accepted) [[unlikely]]
      if (rest = from; !accept_brief(rest))
        rest = accept_first(from);
  }
}

void small_track::accept_from_client(std::span<const std::byte> packet) {
  while (!packet.empty() && !broken_) {
    std::span<const std::byte> rest = packet;
    if (protocols::item item{}; protocols::read_item(rest, item) && is_for_clients(item.header)) {
      packet = accept_first(packet);
      continue;
    }
    broken_ = true;
    tell(to_.peer,
         link_broken{"a key for clients only lets its holder look up and message actors"});
  }
}

void small_track::on(discard request) {
  tell(to_.matcher, request);
}

bool small_track::accept_eager(const protocols::item& item) {
  if (!their_credit_.covers(item.body.size())) [[unlikely]]
    return false;
  their_credit_.spend(item.body.size());
  protocols::count(meter_of(protocol_kind::eager).received, item.body.size());
  tell(to_.matcher, arrival_of(to_.link, item));
  return true;
}

/// Handles an item of any kind, and returns what follows it.
std::span<const std::byte> small_track::accept_first(std::span<const std::byte> packet) {
  protocols::item item{};
  if (!protocols::read_item(packet, item) || !accept(item)) {
    broken_ = true;
    tell(to_.peer, link_broken{fmt::format("an item of kind {} with {} bytes broke the protocol",
                                           static_cast<std::uint32_t>(item.header.kind),
                                           item.header.body_bytes)});
  }
  return packet;
}

bool small_track::accept(const protocols::item& item) {
  const protocols::item_header& header = item.header;
  if (protocols::control_kind::covers(header.kind))
    return accept_control(item, {});
  switch (header.kind) {
  case item_kind::eager:
    return accept_eager(item);
  case item_kind::offer: {
    const std::uint64_t id = protocols::read_body<protocols::offer>(item.body).service;
    const service_table::entry& service = (*to_.services)[static_cast<service_id>(id)];
    if (id >= protocols::max_services || !service.makes_offers)
      return false;
    service.actor.send(offer_arrived{&to_, item.body});
    [[fallthrough]];
  }
  case item_kind::rts:
  case item_kind::failure:
    tell(to_.matcher, arrival_of(to_.link, item));
    return true;
  case item_kind::withdraw:
    tell(to_.matcher, withdrawal{to_.link, header.context_or_id});
    return true;
  case item_kind::credit:
    return credit_.refund(header.tag_or_value);
  case item_kind::cts:
    return serve({header.kind, header.context_or_id, header.tag_or_value},
                 protocols::read_body<protocols::cts>(item.body));
  case item_kind::written:
    if (link_ == nullptr || header.tag_or_value >= link_->rails.size())
      return false;
    tell(link_->rails[header.tag_or_value].large, write_landed{header.context_or_id});
    return true;
  case item_kind::outcome:
    tell(to_.receiver, payload_outcome{header.context_or_id, header.tag_or_value});
    return true;
  case item_kind::given_up:
    if (protocols::queued* const send = announced_.find(header.context_or_id))
      note_fault(operation_of(*send),
                 {protocols::errc_from(header.tag_or_value),
                  "the deadline of its receive passed while this rank did not answer"});
    return true;
  case item_kind::finished:
    tell(to_.matcher, peer_finished{to_.link});
    to_.services->broadcast(peer_closing{to_.id});
    return true;
  case item_kind::fence:
    tell(to_.receiver, fence_received{});
    return true;
  case item_kind::fenced:
    if (std::exchange(flushing_, flushing::no) != flushing::at_fence)
      return false;
    tell(to_.peer, flushed{});
    return true;
  default:
    return conclude(announced_.settle({header.kind, header.context_or_id, header.tag_or_value}));
  }
}

} // namespace troupe::actors
