// A small track's letters. They need no credit, since the postmaster keeps windows of its own.

#include <cstring>

#include "actors/poller.hpp"
#include "actors/progress.hpp"
#include "actors/remote/postmaster.hpp"
#include "actors/small_track.hpp"

namespace troupe::actors {
namespace {

using protocols::item_bytes;
using protocols::item_kind;

// CAF counts references, and each count waits until the last packet's stores have reached the other
// core. So past the first few letters between two polls, short ones leave in batches.
constexpr std::uint32_t unbatched_letters = 8;
constexpr std::uint32_t letters_per_batch = 64;
constexpr std::size_t batched_bytes = 512;

std::byte* write_part(std::byte* out, item_kind kind, const letter& mail,
                      std::span<const std::byte> part) noexcept {
  std::memcpy(protocols::write_header(out, {kind, static_cast<std::uint32_t>(part.size()),
                                            mail.packed.attachments.size(), mail.label}),
              part.data(), part.size());
  return out + item_bytes(part.size());
}

} // namespace

void small_track::on(send_letter send) {
  const std::span<const std::byte> whole = send.mail->packed.bytes;
  const std::size_t bytes = item_bytes(whole.size());
  const std::uint64_t polls = known_.pace.polls();
  burst_ = std::exchange(burst_began_, polls) == polls ? burst_ + 1 : 0;
  const bool batched = burst_ >= unbatched_letters && bytes <= batched_bytes && out_.is_open();
  if (waiting_ == 0 && !batched && bytes <= out_.packet_limit() && out_.fits(bytes)) [[likely]] {
    write_part(out_.packet(), item_kind::letter, *send.mail, whole);
    out_.send(bytes);
    protocols::count(letter_meter_.sent, whole.size());
  } else if (lost_ == nullptr) {
    letters_.push_back(send.mail);
    ++waiting_;
    if (!batched || burst_ % letters_per_batch == 0)
      return send_waiting();
    if (!std::exchange(reminder_due_, true))
      tell(link_->rails.front().by->polled_by, remind{{to_.link, track_kind::small}});
    return;
  }
  tell(known_.post, letter_moved{send.mail});
}

/// Letters and sends take turns, so that neither starves the other.
bool small_track::letter_is_next() noexcept {
  return !letters_.empty() && (letters_turn_ || backlog_->next() == nullptr);
}

std::span<const std::byte> small_track::next_letter_part() noexcept {
  const auto rest = std::span{letters_.front()->packed.bytes}.subspan(letter_offset_);
  return rest.first(std::min(rest.size(), out_.packet_limit() - item_bytes(0)));
}

std::byte* small_track::write_letter_part(std::byte* out) {
  letter* const mail = letters_.front();
  const std::span<const std::byte> part = next_letter_part();
  letters_turn_ = false;
  letter_offset_ += part.size();
  const bool is_last = letter_offset_ == mail->packed.bytes.size();
  protocols::count(letter_meter_.sent, part.size(), is_last);
  if (!is_last)
    return write_part(out, item_kind::letter_part, *mail, part);
  out = write_part(out, item_kind::letter, *mail, part);
  letter_offset_ = 0;
  letters_.pop_front();
  --waiting_;
  mail->next = std::exchange(written_, mail);
  return out;
}

} // namespace troupe::actors
