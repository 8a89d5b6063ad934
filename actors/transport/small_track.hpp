#pragma once

#include <memory>

#include "actors/transport/packet_reader.hpp"
#include "actors/transport/rendezvous_sender.hpp"
#include "actors/transport/try_post.hpp"
#include "protocols/copy.hpp"
#include "protocols/fifo.hpp"
#include "protocols/strategy.hpp"

namespace troupe::actors {

/// Carries one peer's eager messages, RTSs and control messages, in both directions. Owns
/// each send until it has left, in all its pieces.
class small_track
    : public lane_actor<post_send, post_framed, discard, cancel, reconsider, send_message,
                        send_brief, send_control, send_cts, payload_exposed, piece_sent,
                        borrow_memory, packet_received, connected, window_lent, writable,
                        packet_sent, flush, stop_sending, peer_down, group_revoked, report_waits,
                        collect_counters, unanswered, expect_reading, confirm_arrival> {
public:
  small_track(caf::actor_config& config, const environment& known, const route* to);

  bool on(const send_now& send) noexcept;
  bool on(const send_tiny& send) noexcept;
  bool on(const send_headed& send) noexcept;
  bool on(const packets_received& packets) noexcept {
    awaits_answer_ = false;
    return reader_.match_in_order(*packets.events);
  }
  bool on(const await_eager& request) noexcept {
    const bool has_come = reader_.await(request);
    awaits_answer_ = awaits_answer_ && !has_come;
    return has_come;
  }
  void on(post_send send);
  void on(post_framed send) { add_to_backlog(*send.op); }
  void on(discard request);
  void on(send_message send);
  void on(send_brief send);
  void on(cancel request);
  [[gnu::noinline]] void on(reconsider request);
  [[gnu::noinline]] void on(send_control control);
  void on(send_cts cts);
  void on(payload_exposed send);
  void on(borrow_memory request) { rendezvous_.on(request); }
  void on(piece_sent piece) {
    rendezvous_.on(piece);
    stop_awaiting_reading();
  }
  void on(packet_received packet) {
    awaits_answer_ = false;
    reader_.read(packet.bytes);
  }
  void on(unanswered wait);
  void on(expect_reading writes);
  void on(connected link);
  void on(window_lent answer);
  void on(writable event);
  void on(packet_sent event);
  void on(flush request);
  void on(confirm_arrival request);
  void on(stop_sending request);
  void on(peer_down link);
  [[gnu::noinline]] void on(const group_revoked& group);
  void on(const report_waits& request);
  void on(collect_counters request);

  crossing crossing_of(packet_received packet) const noexcept {
    return {to_.id, packet.bytes.size(), false};
  }

  responsibility responsible_for() const noexcept override { return {.link = to_.id}; }

private:
  /// Expects nothing more of the peer, if it only had to read and no long send is left.
  void stop_awaiting_reading() noexcept {
    if (awaits_only_reading_ && rendezvous_.announced.size() == 0)
      awaits_answer_ = false;
  }

  /// Copies an eager payload into the packet.
  void fill(std::byte* body, std::span<const std::byte> payload) noexcept {
    if (payload.size() > protocols::longest_vector_copy) [[unlikely]]
      fill_long(body, payload);
    else
      protocols::copy_bytes(body, payload.data(), payload.size());
  }
  [[gnu::noinline]] void fill_long(std::byte* body, std::span<const std::byte> payload) noexcept;

  friend packet_reader;
  friend rendezvous_sender;

  enum class flushing : std::uint8_t { no, yes, then_fence, at_fence };

  /// Of the rail that carries this track. The link must be connected.
  const rail_traits& traits() const noexcept { return link_->rails.front().joint->traits; }

  bool goes_eagerly(const operation& op) const noexcept {
    return op.where.size <= eager_limit_ && !op.strict && credit_.covers(op.where.size);
  }

  bool goes_eagerly_with_head(const operation& op) const noexcept {
    return goes_eagerly(op) &&
           head_bytes(op) + protocols::item_bytes(op.where.size) <= out_.packet_limit();
  }

  static std::size_t head_bytes(const operation& op) noexcept {
    return op.framed == operation::framing::headed ? protocols::head_cache::most_bytes : 0;
  }

  protocols::meter& meter_of(protocols::service_id service) noexcept {
    return meters_[(*to_.services)[service].traits.counted_as];
  }

  void resume_flush() {
    if (pending_confirmation_ != nullptr) [[unlikely]]
      confirm_if_drained();
    if (flushing_ != flushing::no)
      report_if_flushed();
  }

  /// Takes an item about what this end has sent. Returns false if that breaks the protocol.
  bool accept_answer(const protocols::item& item);
  std::byte* write_head(std::byte* out, const operation& op) noexcept;
  std::byte* write_eager_header(std::byte* out, std::uint64_t context, std::uint64_t tag,
                                std::size_t bytes) noexcept;
  void expect_answer();
  std::byte* write_eager(std::byte* out, const operation& op);
  [[gnu::noinline]] void add_to_backlog(operation& op);
  void enter_backlog(operation& op);
  void remove_from_backlog(operation& op);
  void send_waiting();
  std::size_t next_item_bytes();
  std::byte* write_next_item(std::byte* out);
  void report_if_flushed();
  [[gnu::noinline]] void confirm_if_drained();
  bool message_is_next() noexcept;
  std::span<const std::byte> next_message_part() noexcept;
  [[gnu::noinline]] std::byte* write_message_part(std::byte* out);
  void report_written();
  [[gnu::noinline]] void queue_brief(transfer& op, std::uint32_t handler);
  std::byte* write_brief(std::byte* out, const operation& op, std::uint32_t handler);
  std::size_t next_part_of(const transfer& op) const noexcept;
  std::byte* write_part_of(std::byte* out, transfer& op);

  const route& to_;
  const link_rails* link_ = nullptr;
  outlet out_;
  std::size_t waiting_ = 0; ///< Sends in the backlog, outgoing messages, and control items.
  std::uint64_t eager_limit_ = 0;
  protocols::credit_balance credit_; ///< What this end may send.
  std::uint64_t eager_context_ = 0;  ///< Context of the last eager message.
  protocols::meter_by_protocol meters_;
  protocols::brief_format brief_;
  std::unique_ptr<protocols::strategy> backlog_;
  backlog_count count_;
  const operation* newest_ = nullptr; ///< The last to join the backlog, while it is there.
  protocols::fifo<protocols::control_item> control_;
  protocols::fifo<protocols::cts> cts_bodies_; ///< The bodies of the CTS items in `control_`.
  protocols::fifo<outgoing_message*> messages_;
  outgoing_message* written_ = nullptr; ///< Sent messages, until their service is told.
  std::size_t message_offset_ = 0;      ///< How much of `messages_.front()` has left.
  bool messages_turn_ = true;
  bool reminder_due_ = false;

  // Whether outgoing messages come fast enough to be batched.
  std::uint32_t messages_since_poll_ = 0;
  std::uint64_t polls_seen_ = 0;

  // Whether long eager payloads come fast enough to bypass the caches.
  std::uint64_t long_bytes_since_pause_ = 0;
  std::uint64_t pauses_seen_ = 0;

  // When to knock at a peer that does not answer.
  bool awaits_answer_ = false; ///< The peer must act on what was sent, and has been silent since.
  bool awaits_only_reading_ = false; ///< All that the peer must do is to read long payloads.
  bool is_check_due_ = false;        ///< The track will be told `unanswered`.
  std::optional<timers::clock::time_point> silent_since_;
  timers::clock::time_point slow_at_; ///< When the peer last outlasted the least patience.
  int knock_backoff_ = 1;             ///< Multiplies the patience before a knock.

  protocols::head_cache heads_;
  packet_reader reader_;
  rendezvous_sender rendezvous_;
  flushing flushing_ = flushing::no;
  std::shared_ptr<void> pending_confirmation_; ///< From `confirm_arrival`.
  bool is_confirming_ = false;                 ///< A confirmation's fence is under way.
  bool has_finished_ = false;                  ///< The peer knows that no message will follow.
  shared_loss lost_;
};

} // namespace troupe::actors
