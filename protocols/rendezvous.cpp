#include "protocols/rendezvous.hpp"

namespace troupe::protocols {

using decision = announced_sends::decision;

bool announced_sends::count_answer(entry& send, std::uint64_t pieces) noexcept {
  if (send.pieces == 0 && pieces <= max_rails + 1) // A receipt counts as a piece.
    send.pieces = static_cast<std::uint8_t>(pieces);
  if (pieces != send.pieces || send.answered == send.pieces)
    return false;
  ++send.answered;
  return true;
}

std::optional<decision> announced_sends::settle(const control_item& answer) noexcept {
  const auto found = sends_.find(answer.id);
  if (found == sends_.end())
    return std::nullopt;
  entry& send = found->second;
  if (answer.kind == item_kind::done)
    return count_answer(send, answer.value) ? piece_sent(answer.id) : std::nullopt;
  const bool withdrawn = answer.kind == item_kind::withdrawn && send.withdrawing;
  if (send.pieces != 0 || (!withdrawn && answer.kind != item_kind::declined))
    return std::nullopt;
  const decision result{withdrawn ? decision::action::cancel : decision::action::fail, send.send,
                        errc_from(answer.value)};
  sends_.erase(found);
  return result;
}

queued* announced_sends::accept_cts(const control_item& answer, const cts& piece) noexcept {
  const auto found = sends_.find(answer.id);
  if (found == sends_.end() || piece.rail >= max_rails)
    return nullptr;
  entry& send = found->second;
  const bool valid = piece.bytes != 0 && piece.bytes <= send.bytes &&
                     piece.offset <= send.bytes - piece.bytes &&
                     (piece.keyed == 0 || (send.writable >> piece.rail & 1U) != 0);
  return valid && count_answer(send, answer.value) ? send.send : nullptr;
}

std::optional<decision> announced_sends::piece_sent(std::uint64_t id) noexcept {
  const auto found = sends_.find(id);
  if (found == sends_.end())
    return std::nullopt;
  queued* const send = found->second.send;
  if (++found->second.gone < found->second.pieces)
    return decision{decision::action::wait, send};
  sends_.erase(found);
  return decision{decision::action::succeed, send};
}

} // namespace troupe::protocols
