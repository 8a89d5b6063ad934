#pragma once

#include <memory>

#include "actors/lane_actor.hpp"
#include "actors/outlet.hpp"
#include "actors/trial.hpp"
#include "protocols/credit.hpp"
#include "protocols/fifo.hpp"
#include "protocols/rendezvous.hpp"
#include "protocols/strategy.hpp"

namespace troupe::actors {

/// Carries one peer's eager messages, letters, errands, announcements and control items, in both
/// directions. Owns each send until it has left, in all its pieces.
class small_track
    : public lane_actor<post_send, post_signed, discard, cancel, reconsider, send_letter,
                        send_active, send_errand, send_control, send_grant, payload_exposed,
                        piece_sent, borrow_memory, packet_received, connected, window_lent,
                        writable, packet_sent, flush, stop_sending, link_down, group_revoked,
                        survey, tally> {
public:
  small_track(caf::actor_config& config, const directory& known, const route* to);

  void on(post_send send);
  void on(post_signed send);
  void on(discard request);
  void on(send_letter send);
  void on(send_active send);
  void on(send_errand send);
  void on(cancel request);
  [[gnu::noinline]] void on(reconsider request);
  [[gnu::noinline]] void on(send_control control);
  void on(send_grant grant);
  void on(payload_exposed send);
  void on(piece_sent piece);
  void on(borrow_memory request);
  void on(packet_received packet);
  void on(connected link);
  void on(window_lent answer);
  void on(writable event);
  void on(packet_sent event);
  void on(flush request);
  void on(stop_sending request);
  void on(link_down link);
  [[gnu::noinline]] void on(const group_revoked& group);

  // In recovery/surveys.cpp.
  void on(const survey& request);

  // In insight/tallies.cpp.
  void on(tally request);

  crossing crossing_of(packet_received packet) const noexcept {
    return {to_.id, packet.bytes.size(), false};
  }

private:
  enum class flushing : std::uint8_t { no, yes, then_fence, at_fence };

  bool goes_eagerly(const operation& op) const noexcept {
    return op.where.size <= eager_limit_ && !op.strict && credit_.covers(op.where.size);
  }

  /// The same for one that may have a word before it.
  bool goes_whole(const operation& op) const noexcept {
    return goes_eagerly(op) &&
           word_bytes(op) + protocols::item_bytes(op.where.size) <= out_.packet_limit();
  }

  static std::size_t word_bytes(const operation& op) noexcept {
    return op.kind == operation::type::signed_send ? protocols::item_bytes(sizeof *op.more.word)
                                                   : 0;
  }

  static std::byte* write_word(std::byte* out, const operation& op) noexcept;
  std::byte* write_eager(std::byte* out, const operation& op);
  [[gnu::noinline]] void add_to_backlog(operation& op);
  void enter_backlog(operation& op);
  void remove_from_backlog(operation& op);
  void send_waiting();
  std::size_t next_item_bytes();
  std::byte* write_next_item(std::byte* out);
  void report_if_flushed();

  // In small_track_letters.cpp.
  bool letter_is_next() noexcept;
  std::span<const std::byte> next_letter_part() noexcept;
  [[gnu::noinline]] std::byte* write_letter_part(std::byte* out);

  // In small_track_errands.cpp.
  [[gnu::noinline]] void queue_active(operation& op, std::uint32_t handler);
  std::byte* write_errand(std::byte* out, const operation& op);
  bool accept_brief(std::span<const std::byte>& packet);
  bool accept_errand(const protocols::item& item);

  // In small_track_rendezvous.cpp.
  void prepare_announcement(operation& op);
  std::byte* write_announcement(std::byte* out, operation& op);
  void prefetch_announced();
  void conceal(operation& op);
  bool serve(const protocols::control_item& answer, const protocols::grant& piece);
  bool conclude(const std::optional<protocols::announced_sends::verdict>& verdict);

  // In small_track_receive.cpp.
  [[gnu::noinline]] void accept_from_client(std::span<const std::byte> packet);
  [[gnu::noinline]] std::span<const std::byte> accept_first(std::span<const std::byte> packet);
  bool accept(const protocols::item& item);
  void accept_letter(const protocols::item& item, std::span<const std::byte> rest);
  bool accept_eager(const protocols::item& item);

  const route& to_;
  const link_rails* link_ = nullptr;
  outlet out_;
  std::size_t waiting_ = 0; ///< Sends in the backlog, letters, and control items.
  std::uint64_t eager_limit_ = 0;
  protocols::credit_balance credit_;       ///< What this end may send.
  protocols::credit_balance their_credit_; ///< What the peer may send.
  protocols::meter eager_meter_;
  protocols::meter errand_meter_;
  protocols::meter letter_meter_;
  protocols::brief_format brief_;
  std::unique_ptr<protocols::strategy> backlog_;
  backlog_census census_;
  const operation* newest_ = nullptr; ///< The last to join the backlog, while it is there.
  protocols::fifo<protocols::control_item> control_;
  protocols::fifo<protocols::grant> grants_; ///< The bodies of those in `control_`.
  protocols::fifo<letter*> letters_;
  letter* written_ = nullptr;     ///< Those that the postmaster has yet to be told of.
  std::size_t letter_offset_ = 0; ///< How much of the first has left.
  bool letters_turn_ = true;
  bool reminder_due_ = false;
  std::uint32_t burst_ = 0;       ///< Letters since the lane last polled.
  std::uint64_t burst_began_ = 0; ///< The number of that poll.
  protocols::announced_sends announced_;
  std::vector<std::pair<const driver_entry*, std::span<const std::byte>>> to_prefetch_;
  protocols::amount_by_rail served_{};
  flushing flushing_ = flushing::no;
  bool has_finished_ = false; ///< It has told the peer that no further message will come.
  bool broken_ = false;
  shared_loss lost_;
};

} // namespace troupe::actors
