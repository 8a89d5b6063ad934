#include "actors/transport/small_track.hpp"

#include <cstring>
#include <map>

#include <fmt/format.h>

#include "actors/runtime/operation_pool.hpp"
#include "actors/runtime/progress.hpp"
#include "actors/transport/completion.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/poller.hpp"
#include "drivers/control/control_plane.hpp"
#include "protocols/copy.hpp"
#include "protocols/cost_model.hpp"

namespace troupe::actors {

using protocols::control_kind;
using protocols::item_bytes;
using protocols::item_kind;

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

small_track::small_track(caf::actor_config& config, const environment& known, const route* to)
    : lane_actor{config, known}, to_{*to}, out_{known.home, {to->link, track_kind::small}},
      backlog_{protocols::make_strategy(known.settings.strategy)}, reader_{known, *to, meters_},
      rendezvous_{known, *to, out_} {}

bool small_track::on(const send_now& send) noexcept {
  const std::size_t bytes = send.payload.size();
  if (waiting_ != 0 || bytes > eager_limit_ || !credit_.covers_easily(bytes) ||
      !out_.fits(item_bytes(bytes))) [[unlikely]]
    return false;
  std::byte* const start = out_.packet();
  std::byte* const body = write_eager_header(start, send.context, send.tag, bytes);
  const std::size_t whole = static_cast<std::size_t>(body - start) + protocols::padded(bytes);
  fill(body, send.payload);
  return out_.pass_on(whole);
}

/// Declines a message that would need a whole header.
bool small_track::on(const send_tiny& send) noexcept {
  const std::size_t bytes = send.payload.size();
  if (waiting_ != 0 || send.context != eager_context_ || !out_.fits_tiny() ||
      !credit_.covers_easily(bytes)) [[unlikely]]
    return false;
  std::byte* const packet = out_.packet();
  credit_.spend(bytes);
  protocols::count(meters_[protocol_kind::eager].sent, bytes);
  const std::uint64_t word = protocols::short_eager::word_of(send.tag, bytes);
  std::memcpy(packet, &word, sizeof word);
  protocols::copy_tiny(packet + sizeof word, send.payload.data(), bytes);
  return out_.pass_on_tiny(packet, protocols::padded(sizeof word + bytes));
}

/// While the lane is idle, a driver takes the memory of the next few messages back from the
/// receiver's cache. Only what goes beyond that gains by bypassing the caches.
void small_track::fill_long(std::byte* body, std::span<const std::byte> payload) noexcept {
  constexpr std::uint64_t longest_cached_burst = 32 << 10;
  // A wait for one short receive looks at its track without a poll.
  const std::uint64_t pauses =
      known_.progress.polls() + meters_[protocol_kind::eager].received.messages;
  if (std::exchange(pauses_seen_, pauses) != pauses && waiting_ == 0)
    long_bytes_since_pause_ = 0;
  long_bytes_since_pause_ += payload.size();
  if (out_.prefers_uncached() && long_bytes_since_pause_ > longest_cached_burst)
    protocols::copy_uncached(body, payload);
  else
    protocols::copy_to_shared(body, payload);
}

bool small_track::on(const send_headed& send) noexcept {
  const auto& [context, tag, payload] = send.message;
  const std::size_t most = protocols::head_cache::most_bytes + item_bytes(payload.size());
  if (waiting_ != 0 || payload.size() > eager_limit_ || !credit_.covers_easily(payload.size()) ||
      !out_.fits(most) || most > out_.packet_limit()) [[unlikely]]
    return false;
  std::byte* const start = out_.packet();
  std::byte* const body =
      write_eager_header(heads_.write(start, *send.head), context, tag, payload.size());
  fill(body, payload);
  out_.send(static_cast<std::size_t>(body - start) + protocols::padded(payload.size()));
  return true;
}

void small_track::on(post_send send) {
  operation& op = *send.op;
  if (waiting_ != 0 || !goes_eagerly(op) || !out_.fits(item_bytes(op.where.size)))
    return add_to_backlog(op);
  std::byte* const start = out_.packet();
  out_.send(static_cast<std::size_t>(write_eager(start, op) - start));
  finish(known_, op);
}

std::byte* small_track::write_head(std::byte* out, const operation& op) noexcept {
  return op.framed == operation::framing::headed
             ? heads_.write(out, *static_cast<const transfer&>(op).ahead)
             : out;
}

/// Also spends the message's credit, and counts it. Returns where its payload goes.
std::byte* small_track::write_eager_header(std::byte* out, std::uint64_t context, std::uint64_t tag,
                                           std::size_t bytes) noexcept {
  credit_.spend(bytes);
  protocols::count(meters_[protocol_kind::eager].sent, bytes);
  if (context != eager_context_ || !protocols::short_eager::holds(tag, bytes)) [[unlikely]] {
    eager_context_ = context;
    return protocols::write_header(
        out, {item_kind::eager, static_cast<std::uint32_t>(bytes), context, tag});
  }
  const std::uint64_t word = protocols::short_eager::word_of(tag, bytes);
  std::memcpy(out, &word, sizeof word);
  return out + sizeof word;
}

std::byte* small_track::write_eager(std::byte* out, const operation& op) {
  std::byte* const body = write_eager_header(out, op.context, op.tag, op.where.size);
  if (op.where.form == nullptr) [[likely]]
    fill(body, {op.where.base, op.where.size});
  else
    protocols::pack(op.where, body);
  // A caller that only sends would otherwise never see its refunds.
  if (credit_.low()) [[unlikely]]
    known_.progress.poll_before_leaving();
  return body + protocols::padded(op.where.size);
}

/// The peer's lane may be unattended, and nothing that crosses the link would then wake it.
void small_track::expect_answer() {
  known_.progress.note_demand();
  awaits_only_reading_ = false;
  if (!std::exchange(awaits_answer_, true))
    silent_since_.reset();
  if (!std::exchange(is_check_due_, true))
    known_.progress.expect_answer(this);
}

/// Those writes make no packets, so nothing else would have a silent peer knocked at.
void small_track::on(expect_reading writes) {
  if (writes.are_under_way && out_.is_open())
    known_.progress.note_long_transfer(traits());
  // The peer has either just read, or has had no time yet.
  stop_awaiting_reading();
  if (writes.are_under_way && !awaits_answer_) {
    expect_answer();
    awaits_only_reading_ = true;
  }
}

void small_track::on(unanswered wait) {
  constexpr int latencies_of_patience = 8;
  is_check_due_ = false;
  if (!awaits_answer_ || !out_.is_open() || to_.id == known_.self)
    return;
  silent_since_ = silent_since_.value_or(wait.now);
  const auto silence = wait.now - *silent_since_;
  const auto patience = wait.patience + latencies_of_patience * traits().latency;
  // A peer that a knock has helped hands its lane over by itself. One that is often slow to answer
  // all the same is busy with this link's own traffic, and knocks would only disturb it.
  if (silence >= patience && slow_at_ < *silent_since_)
    knock_backoff_ = wait.now - std::exchange(slow_at_, wait.now) < std::chrono::milliseconds{4}
                         ? std::min(2 * knock_backoff_, 32)
                         : 1;
  if (silence < knock_backoff_ * patience) {
    is_check_due_ = true;
    return known_.progress.expect_answer(this);
  }
  awaits_answer_ = false;
  known_.control.knock(to_.id, known_.key);
}

void small_track::add_to_backlog(operation& op) {
  if (lost_ != nullptr)
    return fail_by_loss(known_, op, *lost_);
  // Only callers' sends are limited. Services bound their own, and their peers need every one.
  const bool is_limited = op.kind == operation::type::send && op.is_callers();
  if (waiting_ + rendezvous_.announced.size() >= protocols::max_pending_sends && is_limited)
    return fail(known_, op,
                {errc::limit_exceeded,
                 fmt::format("{} sends to that rank are unfinished, which is the limit; wait for "
                             "some before posting more",
                             protocols::max_pending_sends)});
  op.stage = operation::phase::waiting;
  enter_backlog(op);
  send_waiting();
}

void small_track::enter_backlog(operation& op) {
  const bool is_control =
      op.framed == operation::framing::control || op.framed == operation::framing::brief;
  is_control ? backlog_->add_in_order(op) : backlog_->add(op);
  count_.enter(op);
  newest_ = &op;
  ++waiting_;
}

void small_track::remove_from_backlog(operation& op) {
  backlog_->remove(op);
  count_.leave(op);
  if (newest_ == &op)
    newest_ = nullptr;
  --waiting_;
}

/// Only the newest send can leave the backlog and rejoin it without a change of order.
void small_track::on(reconsider request) {
  operation& op = *request.op;
  if (newest_ != &op || op.stage != operation::phase::waiting)
    return;
  remove_from_backlog(op);
  const retry_reason why =
      request.refusal != nullptr ? count_.objection(known_.settings) : retry_reason::none;
  operation* waits = why == retry_reason::none ? stand_in_for(known_, op) : nullptr;
  if (waits == nullptr && request.refusal == nullptr)
    waits = &op;
  if (waits != nullptr) {
    waits->edit_extras().tried = true;
    enter_backlog(*waits);
  } else {
    *request.refusal = why != retry_reason::none ? why : retry_reason::no_packet;
  }
  if (waits != &op)
    finish(known_, op);
}

void small_track::on(send_control control) {
  if (control.item.kind == item_kind::credit)
    reader_.refund(control.item.value);
  if (lost_ != nullptr)
    return;
  control_.push_back(control.item);
  ++waiting_;
  send_waiting();
}

void small_track::on(send_cts cts) {
  if (lost_ != nullptr)
    return;
  cts_bodies_.push_back(cts.piece);
  on(send_control{{item_kind::cts, cts.id, cts.pieces}});
}

void small_track::send_waiting() {
  for (std::size_t bytes = next_item_bytes(); bytes != 0 && out_.reserve(bytes);) {
    std::byte* const start = out_.packet();
    const std::byte* const limit = start + out_.room();
    std::byte* end = start;
    do {
      end = write_next_item(end);
      bytes = next_item_bytes();
    } while (bytes != 0 && backlog_->aggregates() && std::cmp_less_equal(bytes, limit - end));
    out_.send(static_cast<std::size_t>(end - start));
  }
  if (waiting_ != 0 && out_.is_open() && traits().host_only)
    expect_answer();
  if (written_ != nullptr)
    report_written();
  rendezvous_.prefetch();
  resume_flush();
}

/// A goodbye on the control socket could overtake packets on a network, so the peer is asked first.
void small_track::report_if_flushed() {
  // The peer may be stuck in a receive ahead of the announced sends, so say that no more will come.
  if (waiting_ == 0 && rendezvous_.announced.size() != 0 && !std::exchange(has_finished_, true))
    return on(send_control{{item_kind::finished, 0}});
  if (flushing_ == flushing::at_fence || waiting_ != 0 || rendezvous_.announced.size() != 0 ||
      !out_.drained() || is_confirming_)
    return;
  if (flushing_ == flushing::then_fence && out_.is_open() && !traits().host_only) {
    flushing_ = flushing::at_fence;
    return on(send_control{{item_kind::fence, 0}});
  }
  flushing_ = flushing::no;
  tell(to_.peer, flushed{});
}

/// The size of the item that leaves next; 0 if none is ready.
std::size_t small_track::next_item_bytes() {
  if (waiting_ == 0 || !out_.is_open())
    return 0;
  if (!control_.empty())
    return item_bytes(control_.front().kind == item_kind::cts ? cts_bodies_.front().wire_bytes()
                                                              : 0);
  if (message_is_next())
    return item_bytes(next_message_part().size());
  operation& op = operation_of(*backlog_->next());
  if (op.framed == operation::framing::brief)
    return protocols::brief_format::bytes(op.where.size);
  if (op.framed == operation::framing::control || op.framed == operation::framing::notice)
    return item_bytes(static_cast<transfer&>(op).head.size +
                      next_part_of(static_cast<transfer&>(op)));
  if (op.stage == operation::phase::waiting) {
    if (goes_eagerly_with_head(op))
      return head_bytes(op) + item_bytes(op.where.size);
    // A send that lacks only credit may still go eagerly, so it is left as it is.
    if (op.where.size > eager_limit_)
      rendezvous_.prepare_rts(op);
  }
  return op.stage == operation::phase::exposing
             ? 0
             : head_bytes(op) + item_bytes(op.extras().announced.wire_bytes());
}

std::byte* small_track::write_next_item(std::byte* out) {
  if (!control_.empty()) {
    const protocols::control_item item = control_.front();
    control_.pop_front();
    --waiting_;
    if (item.kind == item_kind::cts || item.kind == item_kind::withdraw)
      expect_answer();
    else
      known_.progress.note_demand();
    if (item.kind != item_kind::cts)
      return protocols::write_header(out, {item.kind, 0, item.id, item.value});
    const protocols::cts piece = cts_bodies_.front();
    cts_bodies_.pop_front();
    return protocols::write_item(out, item.kind, item.id, item.value, piece, piece.wire_bytes());
  }
  if (message_is_next())
    return write_message_part(out);
  messages_turn_ = true;
  operation& op = operation_of(*backlog_->next());
  if (op.framed == operation::framing::control || op.framed == operation::framing::notice) {
    expect_answer();
    return write_part_of(out, static_cast<transfer&>(op));
  }
  remove_from_backlog(op);
  out = write_head(out, op);
  if (op.framed == operation::framing::brief) {
    out = write_brief(out, op,
                      static_cast<std::uint32_t>(static_cast<transfer&>(op).head.words.first));
  } else if (op.stage == operation::phase::waiting && goes_eagerly_with_head(op)) {
    out = write_eager(out, op);
  } else {
    expect_answer();
    known_.progress.note_long_transfer(traits());
    // Earlier sends may have their CTS, and can travel while the caller prepares the next.
    if (rendezvous_.announced.size() != 0 && !traits().host_only && !home().is_served())
      known_.progress.poll_before_leaving();
    return rendezvous_.write_rts(out, op);
  }
  finish(known_, op);
  return out;
}

void small_track::on(send_message send) {
  outgoing_message& message = *send.message;
  const std::size_t bytes = item_bytes(message.bytes.size());
  const std::uint64_t polls = known_.progress.polls();
  messages_since_poll_ = std::exchange(polls_seen_, polls) == polls ? messages_since_poll_ + 1 : 0;
  const bool batched =
      messages_since_poll_ >= unbatched_messages && bytes <= batched_bytes && out_.is_open();
  if (waiting_ == 0 && !batched && bytes <= out_.packet_limit() && out_.fits(bytes)) [[likely]] {
    write_part(out_.packet(), message, message.bytes, false);
    out_.send(bytes);
    protocols::count(meter_of(message.service).sent, message.bytes.size());
  } else if (lost_ == nullptr) {
    messages_.push_back(&message);
    ++waiting_;
    if (!batched || messages_since_poll_ % messages_per_batch == 0)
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
  protocols::count(meters_[protocol_kind::one_sided].sent, op.where.size);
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

void small_track::on(payload_exposed send) {
  operation& op = *send.op;
  if (send.key) {
    op.edit_extras().announced.readable |= 1U << send.rail;
    op.edit_extras().announced.keys.at(send.rail) = *send.key;
  }
  if (--op.edit_extras().exposing != 0)
    return;
  op.stage = operation::phase::exposed;
  if (op.extras().cancelled)
    return on(cancel{retain(op), *op.extras().cancelled});
  send_waiting();
}

bool small_track::accept_answer(const protocols::item& item) {
  if (item.header.kind == item_kind::credit)
    return credit_.refund(item.header.tag_or_value);
  // A receiver that computes would not read its socket.
  if (item.header.kind == item_kind::cts && !awaits_answer_ && link_ != nullptr &&
      link_->rails.front().by->can.needs_socket) {
    expect_answer();
    awaits_only_reading_ = true;
  }
  if (item.header.kind != item_kind::fenced)
    return rendezvous_.accept(item);
  // Only one fence is under way at a time, so a close may have been waiting for this fence.
  const bool has_confirmed = std::exchange(is_confirming_, false);
  pending_confirmation_ = nullptr;
  if (flushing_ != flushing::at_fence) {
    resume_flush();
    return has_confirmed;
  }
  flushing_ = flushing::no;
  tell(to_.peer, flushed{});
  return true;
}

void small_track::on(discard request) {
  tell(to_.matcher, request);
}

void small_track::on(cancel request) {
  operation& op = *request.op;
  // The peer would take the next control message for the rest of one that has partly left.
  if (op.framed == operation::framing::control && static_cast<transfer&>(op).sent != 0)
    return release(op);
  if (op.stage == operation::phase::waiting || op.stage == operation::phase::exposed) {
    remove_from_backlog(op);
    rendezvous_.deregister(op);
    fail(known_, op, cancellation(request.why));
    send_waiting();
  } else if (op.stage == operation::phase::exposing || op.stage == operation::phase::announced) {
    op.edit_extras().cancelled = op.extras().cancelled.value_or(request.why);
    if (op.stage == operation::phase::announced)
      if (const auto item = rendezvous_.announced.withdraw(op))
        on(send_control{*item});
  }
  release(op);
}

void small_track::on(const group_revoked& group) {
  std::vector<operation_ref> withdrawn;
  const auto consider = [&](protocols::queued& send) {
    if (operation& op = operation_of(send); op.is_tagged_send() && op.context == group.group)
      withdrawn.push_back(retain(op));
  };
  backlog_->for_each(consider);
  rendezvous_.announced.for_each(consider);
  // Withdrawing a send lets those behind it leave, so the newest are withdrawn first.
  std::ranges::reverse(withdrawn);
  for (operation* const op : withdrawn)
    on(cancel{op, group.terms.code()});
}

void small_track::on(connected link) {
  link_ = link.link;
  brief_ = link_->brief;
  reader_.open(*link_);
  rendezvous_.open(*link_);
  credit_ = protocols::credit_balance{link_->credit};
  eager_limit_ = protocols::eager_limit(*link_->rails.front().joint, known_.settings.eager_limit);
  out_.open(link_->rails.front(), eager_limit_ >= protocols::short_eager::most_tiny_bytes);
  send_waiting();
}

void small_track::on(window_lent answer) {
  out_.on(answer);
  send_waiting();
}

void small_track::on(writable event) {
  reminder_due_ = false;
  out_.on(event);
  if (waiting_ == 0)
    out_.borrow_ahead();
  send_waiting();
}

void small_track::on(packet_sent /*event*/) {
  out_.sent();
  send_waiting();
}

void small_track::on(flush request) {
  flushing_ = request.fence ? flushing::then_fence : flushing::yes;
  send_waiting();
}

void small_track::on(confirm_arrival request) {
  if (to_.id == known_.self || (!out_.is_open() && (link_ != nullptr || waiting_ == 0)))
    return;
  pending_confirmation_ = std::move(request.pending);
  resume_flush();
}

/// A fence would overtake the backlog. What lies in shared memory needs none: it outlives its
/// sender.
void small_track::confirm_if_drained() {
  if (waiting_ != 0 || !out_.drained() || is_confirming_ || flushing_ == flushing::at_fence)
    return;
  if (!out_.is_open() || traits().host_only) {
    pending_confirmation_ = nullptr;
    return;
  }
  is_confirming_ = true;
  expect_answer();
  on(send_control{{item_kind::fence, 0}});
}

void small_track::on(stop_sending /*request*/) {
  out_.stop();
  pending_confirmation_ = nullptr;
}

void small_track::on(peer_down link) {
  lost_ = std::move(link.why);
  known_.progress.forget(this);
  const auto lose = [&](protocols::queued& send) {
    fail_by_loss(known_, operation_of(send), *lost_);
  };
  std::map<std::uint64_t, protocols::queued*> oldest_first;
  rendezvous_.announced.take_all(
      [&](protocols::queued& send) { oldest_first.emplace(send.order, &send); });
  for (const auto& each : oldest_first)
    lose(*each.second);
  while (protocols::queued* const send = backlog_->next()) {
    remove_from_backlog(operation_of(*send));
    lose(*send);
  }
  for (outgoing_message* const message : std::exchange(messages_, {})) {
    message->next = nullptr;
    (*to_.services)[message->service].actor.send(messages_sent{message});
  }
  reader_.close();
  control_ = {};
  cts_bodies_ = {};
  waiting_ = 0;
  out_.close();
}

/// A stall report names only the first send of the backlog; the supervisor needs them all.
void small_track::on(const report_waits& request) {
  rendezvous_.announced.for_each([&](protocols::queued& send) {
    operation& op = operation_of(send);
    request.report->add(op,
                        op.stage == operation::phase::announced ? "no receive has taken it" : "");
  });
  if (request.report->wants_all())
    backlog_->for_each([&](protocols::queued& send) { request.report->add(operation_of(send)); });
  else if (protocols::queued* const first = backlog_->next())
    request.report->add(operation_of(*first),
                        out_.is_open() ? fmt::format("the first of {} that wait for room", waiting_)
                                       : "that rank has yet to answer");
}

void small_track::on(collect_counters request) {
  if (link_ == nullptr)
    return;
  for (const protocol_kind kind :
       {protocol_kind::eager, protocol_kind::actor, protocol_kind::one_sided})
    request.sheet->add(to_.id, link_->rails.front().joint->name, kind, meters_[kind]);
  for (const rail_route& rail : link_->rails)
    request.sheet->add(to_.id, rail.joint->name, protocol_kind::rendezvous,
                       {rendezvous_.served.at(rail.index), {}});
}

} // namespace troupe::actors
