#include "actors/transport/packet_reader.hpp"

#include <fmt/format.h>

#include "actors/runtime/progress.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/poller.hpp"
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
  takes_short_eager_ = false;
  partial_.clear();
  tell(to_.peer, link_broken{std::move(why)});
}

bool packet_reader::match_in_order(std::span<driver_event>& events) noexcept {
  protocols::eager_run run{events, their_credit_.left()};
  if (!takes_short_eager_ || !lane::ask(*to_.matcher, arrivals{&to_, eager_context_, &run}))
    return false;
  const std::uint64_t cost = their_credit_.left() - run.credit();
  their_credit_.spend_cost(cost);
  amount& received = meters_[protocol_kind::eager].received;
  received.messages += run.messages();
  received.bytes += cost - run.messages() * protocols::credit_cost(0);
  events = run.rest();
  return true;
}

bool packet_reader::await(const await_eager& request) noexcept {
  if (link_ == nullptr || !takes_short_eager_) [[unlikely]]
    return false;
  poller& source = *link_->rails.front().by->polled_by;
  std::span<const std::byte> packet;
  protocols::short_eager::message& next = *request.found;
  if (!lane::ask(source, await_packet{to_.link, request.looks, &packet}) ||
      !protocols::short_eager::read(packet, next) || next.wire_bytes() != packet.size() ||
      !protocols::accepts(*request.receive, {eager_context_, next.tag, to_.link}) ||
      next.payload.size() > request.receive->where.size ||
      !their_credit_.covers(next.payload.size())) [[unlikely]]
    return false;
  their_credit_.spend(next.payload.size());
  protocols::count(meters_[protocol_kind::eager].received, next.payload.size());
  return lane::pass_on(source, take_packet{to_.link});
}

[[gnu::flatten]] void packet_reader::read(std::span<const std::byte> packet) {
  while (!packet.empty()) {
    if (protocols::short_eager::message next{}; protocols::short_eager::read(packet, next) &&
                                                takes_short_eager_ &&
                                                accept_eager(next.tag, next.payload)) [[likely]]
      packet = packet.subspan(next.wire_bytes());
    else
      packet = accept_first(packet);
  }
}

bool packet_reader::accept_eager(std::uint64_t tag, std::span<const std::byte> payload) {
  if (!their_credit_.covers(payload.size())) [[unlikely]]
    return false;
  their_credit_.spend(payload.size());
  protocols::count(meters_[protocol_kind::eager].received, payload.size());
  tell(to_.matcher, arrival{to_.link, item_kind::eager, eager_context_, tag, payload});
  return true;
}

/// Handles a first item that is not a short eager message, and returns the rest of the packet.
[[gnu::flatten]] std::span<const std::byte>
packet_reader::accept_first(std::span<const std::byte> packet) {
  if (broken_) [[unlikely]]
    return {};
  const auto word = protocols::read_body<std::uint64_t>(packet);
  if (!to_.is_restricted && accept_brief(packet))
    return packet;
  if (!to_.is_restricted && protocols::head_cache::is_repeat(word) &&
      packet.size() >= sizeof word && accept_head(heads_.read(word)))
    return packet.subspan(sizeof word);
  protocols::item item{};
  const bool is_whole = protocols::read_item(packet, item);
  if (to_.is_restricted && (!is_whole || !is_for_clients(item.header))) [[unlikely]]
    break_link("a key for clients only lets its holder look up and message actors");
  else if (!is_whole || !(control_kind::covers(item.header.kind) ? accept_control(item, packet)
                                                                 : accept(item))) [[unlikely]]
    refuse(item.header);
  return packet;
}

void packet_reader::refuse(const protocols::item_header& item) {
  break_link(fmt::format("an item of kind {} with {} bytes broke the protocol",
                         static_cast<std::uint32_t>(item.kind), item.body_bytes));
}

bool packet_reader::accept_head(const std::optional<protocols::message_head>& head) const {
  if (!head || head->body.service >= protocols::max_services)
    return false;
  const service_address service =
      (*to_.services)[static_cast<service_id>(head->body.service)].actor;
  if (service)
    service.send(head_arrived{&to_, *head});
  return bool{service};
}

bool packet_reader::accept(const protocols::item& item) {
  const protocols::item_header& header = item.header;
  switch (header.kind) {
  case item_kind::eager:
    eager_context_ = header.context_or_id;
    takes_short_eager_ = true;
    return accept_eager(header.tag_or_value, item.body);
  case item_kind::head:
    return accept_head(heads_.read(item));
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
