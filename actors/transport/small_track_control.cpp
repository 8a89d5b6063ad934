// The control messages of services. They need no credit, since each service bounds its own.

#include <cstring>

#include "actors/transport/peer_actor.hpp"
#include "actors/transport/poller.hpp"
#include "actors/transport/small_track.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {

using protocols::control_kind;
using protocols::item_bytes;

namespace {

// CAF counts references, and each count waits until the last packet's stores have reached the other
// core. So past the first few outgoing messages between two polls, short ones leave in batches.
constexpr std::uint32_t unbatched_messages = 8;
constexpr std::uint32_t messages_per_batch = 64;
constexpr std::size_t batched_bytes = 512;

std::byte* write_part(std::byte* out, const outgoing_message& message,
                      std::span<const std::byte> part, bool has_more) noexcept {
  std::memcpy(protocols::write_header(out, {control_kind{message.service, has_more}.encode(),
                                            static_cast<std::uint32_t>(part.size()),
                                            message.words.first, message.words.second}),
              part.data(), part.size());
  return out + item_bytes(part.size());
}

} // namespace

void small_track::on(send_message send) {
  outgoing_message& message = *send.message;
  const std::size_t bytes = item_bytes(message.bytes.size());
  const std::uint64_t polls = known_.progress.polls();
  burst_ = std::exchange(burst_began_, polls) == polls ? burst_ + 1 : 0;
  const bool batched = burst_ >= unbatched_messages && bytes <= batched_bytes && out_.is_open();
  if (waiting_ == 0 && !batched && bytes <= out_.packet_limit() && out_.fits(bytes)) [[likely]] {
    write_part(out_.packet(), message, message.bytes, false);
    out_.send(bytes);
    protocols::count(meter_of(message.service).sent, message.bytes.size());
  } else if (lost_ == nullptr) {
    messages_.push_back(&message);
    ++waiting_;
    if (!batched || burst_ % messages_per_batch == 0)
      return send_waiting();
    if (!std::exchange(reminder_due_, true))
      tell(link_->rails.front().by->polled_by, remind{{to_.link, track_kind::small}});
    return;
  }
  message.next = nullptr;
  (*to_.services)[message.service].actor.send(messages_sent{&message});
}

/// Outgoing messages and the backlog take turns, so that neither starves the other.
bool small_track::message_is_next() noexcept {
  return !messages_.empty() && (messages_turn_ || backlog_->next() == nullptr);
}

std::span<const std::byte> small_track::next_message_part() noexcept {
  const auto rest = messages_.front()->bytes.subspan(message_offset_);
  return rest.first(std::min(rest.size(), out_.packet_limit() - item_bytes(0)));
}

std::byte* small_track::write_message_part(std::byte* out) {
  outgoing_message& message = *messages_.front();
  const std::span<const std::byte> part = next_message_part();
  messages_turn_ = false;
  message_offset_ += part.size();
  const bool is_last = message_offset_ == message.bytes.size();
  protocols::count(meter_of(message.service).sent, part.size(), is_last);
  out = write_part(out, message, part, !is_last);
  if (!is_last)
    return out;
  message_offset_ = 0;
  messages_.pop_front();
  --waiting_;
  if (written_ != nullptr && written_->service != message.service)
    report_written();
  message.next = std::exchange(written_, &message);
  return out;
}

void small_track::report_written() {
  const protocols::service_id service = written_->service;
  (*to_.services)[service].actor.send(messages_sent{std::exchange(written_, nullptr)});
}

void small_track::on(send_brief send) {
  transfer& op = *send.op;
  const std::size_t bytes = protocols::brief_format::bytes(op.where.size);
  if (waiting_ != 0 || !out_.fits(bytes)) [[unlikely]]
    return queue_brief(op, send.handler);
  write_brief(out_.packet(), op, send.handler);
  out_.send(bytes);
  finish(known_, op);
}

void small_track::queue_brief(transfer& op, std::uint32_t handler) {
  op.framed = operation::framing::brief;
  op.head.words.first = handler;
  add_to_backlog(op);
}

std::byte* small_track::write_brief(std::byte* out, const operation& op, std::uint32_t handler) {
  protocols::pack(op.where, brief_.write(out, handler, op.tag, op.where.size));
  protocols::count(meter_of(protocol_kind::one_sided).sent, op.where.size);
  return out + protocols::brief_format::bytes(op.where.size);
}

/// How much of the memory of a control message or a notice its next item takes.
std::size_t small_track::next_part_of(const transfer& op) const noexcept {
  return std::min(op.where.size - op.sent, out_.packet_limit() - item_bytes(op.head.size));
}

/// Only the first item has the header. The last one finishes `op`.
std::byte* small_track::write_part_of(std::byte* out, transfer& op) {
  const std::size_t part = next_part_of(op);
  const bool is_last = op.sent + part == op.where.size;
  const std::size_t header = std::exchange(op.head.size, std::uint8_t{0});
  protocols::item_kind kind = op.head.kind;
  if (op.framed == operation::framing::control) {
    const protocols::service_id service = control_kind::decode(kind).service;
    kind = control_kind{service, !is_last, static_cast<std::uint8_t>(header)}.encode();
    protocols::count(meter_of(service).sent, part, is_last);
  }
  std::byte* const body =
      protocols::write_header(out, {kind, static_cast<std::uint32_t>(header + part),
                                    op.head.words.first, op.head.words.second});
  std::memcpy(body, op.head.bytes.data(), header);
  if (part == op.where.size)
    protocols::pack(op.where, body + header);
  else
    op.where.gather(op.sent, {body + header, part});
  op.sent += part;
  if (is_last) {
    op.sent = 0;
    remove_from_backlog(op);
    finish(known_, op);
  }
  return out + item_bytes(header + part);
}

bool small_track::accept_brief(std::span<const std::byte>& packet) {
  const auto message = link_ != nullptr ? brief_.read(packet) : std::nullopt;
  if (!message)
    return false;
  protocols::count(meter_of(protocol_kind::one_sided).received, message->payload.size());
  to_.services->brief_handler.send(
      brief_arrived{to_.link, message->handler, message->tag, message->payload});
  return true;
}

bool small_track::accept_control(const protocols::item& item, std::span<const std::byte> rest) {
  // The rest of a batch is in another core's cache, and is read too slowly for the hardware to
  // guess.
  if (constexpr std::size_t ahead = 192; rest.size() > ahead)
    __builtin_prefetch(&rest[ahead]);
  const control_kind kind = control_kind::decode(item.header.kind);
  const service_address to = (*to_.services)[kind.service].actor;
  if (!to) [[unlikely]]
    return false;
  protocols::count(meter_of(kind.service).received, item.body.size() - kind.header_bytes,
                   !kind.has_more);
  if (kind.has_more || !partial_.empty()) [[unlikely]]
    if (reassemble(item))
      return true;
  to.send(control_arrived{&to_, {item.header.context_or_id, item.header.tag_or_value}, item.body});
  return true;
}

/// Returns false if the item is a whole message.
bool small_track::reassemble(const protocols::item& item) {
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
    broken_ = true;
    partial_.clear();
    tell(to_.peer, link_broken{dynamic_cast<const std::bad_alloc*>(&failure) != nullptr
                                   ? "there is no memory for a control message"
                                   : failure.what()});
    return true;
  }
  if (kind.has_more)
    return true;
  // The message may have to wait, so its bytes stay until the lane has settled.
  const auto whole =
      std::make_shared<std::vector<std::byte>>(std::move(partial_.extract(kind.service).mapped()));
  home().discard(whole);
  known_.progress.poll_before_leaving();
  service.actor.send(
      control_arrived{&to_, {item.header.context_or_id, item.header.tag_or_value}, *whole});
  return true;
}

} // namespace troupe::actors
