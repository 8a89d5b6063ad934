// The receiving side of a small track. It checks every item before anyone else sees it.

#include <fmt/format.h>

#include "actors/collective/conductor.hpp"
#include "actors/collective/relay.hpp"
#include "actors/completion.hpp"
#include "actors/copies/herald.hpp"
#include "actors/fetcher.hpp"
#include "actors/large_track.hpp"
#include "actors/matcher.hpp"
#include "actors/peer_actor.hpp"
#include "actors/recovery/arbiter.hpp"
#include "actors/recovery/revoker.hpp"
#include "actors/remote/courier.hpp"
#include "actors/small_track.hpp"
#include "actors/streams/usher.hpp"
#include "protocols/letter.hpp"

namespace troupe::actors {
namespace {

using protocols::item_kind;

arrival arrival_of(link_id link, const protocols::item& item) noexcept {
  return {link, item.header.kind, item.header.context_or_id, item.header.tag_or_value, item.body};
}

/// Whether actors' messages, their attachments or the link itself can need such an item. `written`
/// is not one: said before the bytes have come, it would deliver what the buffer held earlier.
bool serves_letters(const protocols::item_header& item) noexcept {
  switch (item.kind) {
  case item_kind::eager:
  case item_kind::announce:
  case item_kind::failure:
    return item.context_or_id == protocols::attachment_context;
  case item_kind::grant:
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
  case item_kind::letter:
  case item_kind::letter_part:
    return true;
  default:
    return false;
  }
}

} // namespace

void small_track::on(packet_received packet) {
  if (to_.is_restricted) [[unlikely]]
    return accept_from_client(packet.bytes);
  for (std::span<const std::byte> rest = packet.bytes; !rest.empty() && !broken_;) {
    const std::span<const std::byte> from = rest;
    protocols::item item{};
    const bool whole = protocols::read_item(rest, item);
    if (whole && item.header.kind == item_kind::letter) [[unlikely]]
      accept_letter(item, rest);
    else if (!whole || item.header.kind != item_kind::eager || !accept_eager(item)) [[unlikely]]
      if (rest = from; !accept_brief(rest))
        rest = accept_first(from);
  }
}

void small_track::accept_from_client(std::span<const std::byte> packet) {
  while (!packet.empty() && !broken_) {
    std::span<const std::byte> rest = packet;
    if (protocols::item item{}; protocols::read_item(rest, item) && serves_letters(item.header)) {
      packet = accept_first(packet);
      continue;
    }
    broken_ = true;
    tell(to_.peer,
         link_broken{"a key for clients only lets its holder look up and message actors"});
  }
}

void small_track::on(discard request) {
  tell(known_.matching, request);
}

bool small_track::accept_eager(const protocols::item& item) {
  if (!their_credit_.covers(item.body.size())) [[unlikely]]
    return false;
  their_credit_.spend(item.body.size());
  protocols::count(eager_meter_.received, item.body.size());
  tell(known_.matching, arrival_of(to_.link, item));
  return true;
}

void small_track::accept_letter(const protocols::item& item, std::span<const std::byte> rest) {
  // The rest of a batch is in another core's cache, and is read too slowly for the hardware to
  // guess.
  if (constexpr std::size_t ahead = 192; rest.size() > ahead)
    __builtin_prefetch(&rest[ahead]);
  protocols::count(letter_meter_.received, item.body.size(), item.header.kind == item_kind::letter);
  tell(to_.carrying, letter_part{item.header.kind == item_kind::letter, item.header.context_or_id,
                                 item.header.tag_or_value, item.body});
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
  switch (header.kind) {
  case item_kind::eager:
    return accept_eager(item);
  case item_kind::collective:
    if (item.body.size() < sizeof(protocols::call_word) ||
        protocols::read_body<protocols::call_word>(item.body).what >
            protocols::call_word::purpose::absent)
      return false;
    tell(known_.conducting,
         word_arrived{&to_, {header.context_or_id, header.tag_or_value}, item.body});
    return true;
  case item_kind::relayed:
    tell(known_.relaying, order_arrived{&to_, item.body});
    [[fallthrough]];
  case item_kind::announce:
  case item_kind::failure:
    tell(known_.matching, arrival_of(to_.link, item));
    return true;
  case item_kind::relay_query:
    tell(known_.node, relay_queried{to_.id, header.context_or_id, peer{header.tag_or_value}});
    return true;
  case item_kind::relay_denial:
    tell(known_.relaying, relay_denied{to_.id, header.context_or_id});
    return true;
  case item_kind::letter:
  case item_kind::letter_part:
    accept_letter(item, {});
    return true;
  case item_kind::copy:
    tell(known_.heralding, knock{&to_, header.tag_or_value != 0});
    return true;
  case item_kind::stream: {
    const auto said = protocols::read_body<streams::note>(item.body);
    if (said.is_possible())
      tell(known_.ushering, stream_note{&to_, said});
    return said.is_possible();
  }
  case item_kind::shrink: {
    const auto said = protocols::read_body<protocols::shrink_note>(item.body);
    if (said.what > protocols::shrink_note::part::gap)
      return false;
    tell(known_.judging, shrink_heard{to_.id, said});
    return true;
  }
  case item_kind::errand:
    return accept_errand(item);
  case item_kind::withdraw:
    tell(known_.matching, withdrawal{to_.link, header.context_or_id});
    return true;
  case item_kind::credit:
    return credit_.refund(header.tag_or_value);
  case item_kind::grant:
    return serve({header.kind, header.context_or_id, header.tag_or_value},
                 protocols::read_body<protocols::grant>(item.body));
  case item_kind::written:
    if (link_ == nullptr || header.tag_or_value >= link_->rails.size())
      return false;
    tell(link_->rails[header.tag_or_value].large, write_landed{header.context_or_id});
    return true;
  case item_kind::outcome:
    tell(to_.fetching, payload_judged{header.context_or_id, header.tag_or_value});
    return true;
  case item_kind::given_up:
    if (protocols::queued* const send = announced_.find(header.context_or_id))
      note_fault(operation_of(*send),
                 {protocols::errc_from(header.tag_or_value),
                  "the deadline of its receive passed while this rank did not answer"});
    return true;
  case item_kind::finished:
    tell(known_.matching, peer_finished{to_.link});
    tell(known_.judging, peer_closing{to_.id});
    return true;
  case item_kind::revocation:
    tell(known_.revoker,
         revocation_heard{to_.id, protocols::read_body<protocols::revocation_note>(item.body)});
    return true;
  case item_kind::fence:
    tell(to_.fetching, fence_received{});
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
