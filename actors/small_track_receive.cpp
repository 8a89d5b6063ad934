// The receiving side of a small track. It checks every item before anyone else sees it.

#include <fmt/format.h>

#include "actors/completion.hpp"
#include "actors/large_track.hpp"
#include "actors/matcher.hpp"
#include "actors/peer_actor.hpp"
#include "actors/small_track.hpp"

namespace troupe::actors {

void small_track::on(packet_received packet) {
  for (protocols::item item{}; !packet.bytes.empty() && !broken_;) {
    if (!protocols::read_item(packet.bytes, item) || !accept(item)) [[unlikely]] {
      broken_ = true;
      tell(to_.peer, link_broken{fmt::format("an item of kind {} with {} bytes broke the protocol",
                                             static_cast<std::uint32_t>(item.header.kind),
                                             item.header.body_bytes)});
    }
  }
}

bool small_track::accept(const protocols::item& item) {
  using protocols::item_kind;
  const protocols::item_header& header = item.header;
  if (header.kind == item_kind::eager) [[likely]] {
    if (!their_credit_.covers(header.body_bytes))
      return false;
    their_credit_.spend(header.body_bytes);
  } else if (header.kind == item_kind::credit) {
    return credit_.refund(header.tag_or_value);
  } else if (header.kind == item_kind::withdraw) {
    tell(known_.matching, withdrawal{to_.link, header.context_or_id});
    return true;
  } else if (header.kind != item_kind::announce && header.kind != item_kind::failure) {
    return settle({header.kind, header.context_or_id, header.tag_or_value});
  }
  tell(known_.matching, arrival{to_.link, item});
  return true;
}

bool small_track::settle(const protocols::control_item& answer) {
  using action = protocols::announced_sends::verdict::action;
  const auto verdict = announced_.settle(answer);
  if (!verdict)
    return false;
  operation& op = operation_of(*verdict->send);
  op.stage = operation::phase::matched;
  conceal(op);
  if (verdict->what == action::stream)
    tell(to_.large, stream_payload{&op, verdict->bytes});
  else if (verdict->what == action::succeed)
    finish(known_, op);
  else if (verdict->what == action::cancel)
    fail(known_, op, cancellation(op.more.cancelled.value_or(errc::cancelled)));
  else if (to_.id == known_.self)
    fail(known_, op, node_closed());
  else
    fail(known_, op,
         {errc::peer_lost,
          fmt::format("rank {} has closed its node without receiving it", op.rank)});
  if (flushing_)
    send_waiting();
  return true;
}

} // namespace troupe::actors
