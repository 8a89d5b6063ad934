// A small track's errands. They need no credit, since each envoy keeps a window of its own.

#include "actors/completion.hpp"
#include "actors/one_sided/dispatcher.hpp"
#include "actors/one_sided/envoy.hpp"
#include "actors/small_track.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {

void small_track::on(send_active send) {
  operation& op = *send.op;
  const std::size_t bytes = protocols::brief_format::bytes(op.where.size);
  if (waiting_ != 0 || !brief_.holds(send.handler, op.tag) || !out_.fits(bytes)) [[unlikely]]
    return queue_active(op, send.handler);
  protocols::pack(op.where, brief_.write(out_.packet(), send.handler, op.tag, op.where.size));
  out_.send(bytes);
  protocols::count(errand_meter_.sent, op.where.size);
  finish(known_, op);
}

void small_track::queue_active(operation& op, std::uint32_t handler) {
  op.elaborate().errand = {protocols::errand_kind::active, handler, op.tag};
  add_to_backlog(op);
}

void small_track::on(send_errand send) {
  add_to_backlog(*send.op);
}

std::byte* small_track::write_errand(std::byte* out, const operation& op) {
  protocols::count(errand_meter_.sent, op.where.size);
  protocols::pack(op.where, protocols::write_errand(out, op.more.errand, op.where.size, brief_));
  return out + protocols::errand_bytes(op.more.errand, op.where.size, brief_);
}

bool small_track::accept_brief(std::span<const std::byte>& packet) {
  const auto message = link_ != nullptr ? brief_.read(packet) : std::nullopt;
  if (!message)
    return false;
  protocols::count(errand_meter_.received, message->payload.size());
  tell(known_.dispatching,
       active_arrived{to_.link, message->handler, message->tag, message->payload});
  return true;
}

bool small_track::accept_errand(const protocols::item& item) {
  if (!protocols::is_errand(item))
    return false;
  const protocols::errand_kind kind = protocols::kind_of(item);
  protocols::count(errand_meter_.received, item.body.size() - protocols::fixed_bytes(kind));
  if (kind >= protocols::errand_kind::resolved)
    tell(to_.asking, errand_arrived{to_.link, item});
  else
    tell(known_.dispatching, errand_arrived{to_.link, item});
  return true;
}

} // namespace troupe::actors
