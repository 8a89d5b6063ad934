#include "actors/transport/packet_reader.hpp"

#include <fmt/format.h>

#include "actors/runtime/progress.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"

namespace troupe::actors {
namespace {

using protocols::control_kind;
using protocols::item_kind;

arrival arrival_of(link_id link, const protocols::item& item) noexcept {
  return {link, item.header.kind, item.header.context_or_id, item.header.tag_or_value, item.body};
}

} // namespace

/// Whether the link itself, or a service that serves clients, can need such an item.
bool packet_reader::is_for_clients(const protocols::item_header& item) const noexcept {
  if (control_kind::covers(item.kind))
    return (*to_.services)[control_kind::decode(item.kind).service]
        .traits.client_context.has_value();
  if (item.kind != item_kind::eager && item.kind != item_kind::rts &&
      item.kind != item_kind::failure)
    return protocols::is_open_to_clients(item.kind);
  return std::ranges::any_of(to_.services->closing_order(), [&](const auto* each) {
    return each->traits.client_context == item.context_or_id;
  });
}

void packet_reader::break_link(std::string why) {
  broken_ = true;
  partial_.clear();
  tell(to_.peer, link_broken{std::move(why)});
}

void packet_reader::read(std::span<const std::byte> packet) {
  if (to_.is_restricted) [[unlikely]]
    return accept_from_client(packet);
  for (std::span<const std::byte> rest = packet; !rest.empty() && !broken_;) {
    const std::span<const std::byte> from = rest;
    protocols::item item{};
    const bool whole = protocols::read_item(rest, item);
    const bool is_accepted =
        whole && (item.header.kind == item_kind::eager
                      ? accept_eager(item)
                      : control_kind::covers(item.header.kind) && accept_control(item, rest));
    if (!is_accepted) [[unlikely]]
      if (rest = from; !accept_brief(rest))
        rest = accept_first(from);
  }
}

void packet_reader::accept_from_client(std::span<const std::byte> packet) {
  while (!packet.empty() && !broken_) {
    std::span<const std::byte> rest = packet;
    if (protocols::item item{}; protocols::read_item(rest, item) && is_for_clients(item.header))
      packet = accept_first(packet);
    else
      break_link("a key for clients only lets its holder look up and message actors");
  }
}

bool packet_reader::accept_eager(const protocols::item& item) {
  if (!their_credit_.covers(item.body.size())) [[unlikely]]
    return false;
  their_credit_.spend(item.body.size());
  protocols::count(meters_[protocol_kind::eager].received, item.body.size());
  tell(to_.matcher, arrival_of(to_.link, item));
  return true;
}

/// Handles an item of any kind, and returns what follows it.
std::span<const std::byte> packet_reader::accept_first(std::span<const std::byte> packet) {
  protocols::item item{};
  if (!protocols::read_item(packet, item) || !accept(item))
    break_link(fmt::format("an item of kind {} with {} bytes broke the protocol",
                           static_cast<std::uint32_t>(item.header.kind), item.header.body_bytes));
  return packet;
}

bool packet_reader::accept(const protocols::item& item) {
  const protocols::item_header& header = item.header;
  if (control_kind::covers(header.kind))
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
  case item_kind::written:
    if (link_ == nullptr || header.tag_or_value >= link_->rails.size())
      return false;
    tell(link_->rails[header.tag_or_value].large, write_landed{header.context_or_id});
    return true;
  case item_kind::outcome:
    tell(to_.receiver, payload_outcome{header.context_or_id, header.tag_or_value});
    return true;
  case item_kind::finished:
    tell(to_.matcher, peer_finished{to_.link});
    to_.services->broadcast(peer_closing{to_.id});
    return true;
  case item_kind::fence:
    tell(to_.receiver, fence_received{});
    return true;
  default:
    return to_.small->accept_answer(item);
  }
}

bool packet_reader::accept_brief(std::span<const std::byte>& packet) {
  const auto message = link_ != nullptr ? link_->brief.read(packet) : std::nullopt;
  if (!message)
    return false;
  protocols::count(meters_[protocol_kind::one_sided].received, message->payload.size());
  to_.services->brief_handler.send(
      brief_arrived{to_.link, message->handler, message->tag, message->payload});
  return true;
}

bool packet_reader::accept_control(const protocols::item& item, std::span<const std::byte> rest) {
  // The rest of a batch is in another core's cache, and is read too slowly for the hardware to
  // guess.
  if (constexpr std::size_t ahead = 192; rest.size() > ahead)
    __builtin_prefetch(&rest[ahead]);
  const control_kind kind = control_kind::decode(item.header.kind);
  const service_table::entry& service = (*to_.services)[kind.service];
  if (!service.actor) [[unlikely]]
    return false;
  protocols::count(meters_[service.traits.counted_as].received,
                   item.body.size() - kind.header_bytes, !kind.has_more);
  if (kind.has_more || !partial_.empty()) [[unlikely]]
    if (reassemble(item))
      return true;
  service.actor.send(
      control_arrived{&to_, {item.header.context_or_id, item.header.tag_or_value}, item.body});
  return true;
}

/// Returns false if the item is a whole message.
bool packet_reader::reassemble(const protocols::item& item) {
  const control_kind kind = control_kind::decode(item.header.kind);
  if (!kind.has_more && !partial_.contains(kind.service))
    return false;
  const service_table::entry& service = (*to_.services)[kind.service];
  std::vector<std::byte>& so_far = partial_[kind.service];
  try {
    if (so_far.size() + item.body.size() > service.traits.max_control_bytes)
      throw std::length_error{service.traits.too_long};
    so_far.insert(so_far.end(), item.body.begin(), item.body.end());
  } catch (const std::exception& failure) {
    break_link(dynamic_cast<const std::bad_alloc*>(&failure) != nullptr
                   ? "there is no memory for a control message"
                   : failure.what());
    return true;
  }
  if (kind.has_more)
    return true;
  // The message may have to wait, so its bytes stay until the lane has settled.
  const auto whole =
      std::make_shared<std::vector<std::byte>>(std::move(partial_.extract(kind.service).mapped()));
  known_.home.discard(whole);
  known_.progress.poll_before_leaving();
  service.actor.send(
      control_arrived{&to_, {item.header.context_or_id, item.header.tag_or_value}, *whole});
  return true;
}

} // namespace troupe::actors
