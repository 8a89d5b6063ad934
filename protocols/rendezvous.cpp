#include "protocols/rendezvous.hpp"

namespace troupe::protocols {

std::optional<announced_sends::verdict>
announced_sends::settle(const control_item& answer) noexcept {
  const auto found = sends_.find(answer.id);
  if (found == sends_.end())
    return std::nullopt;
  const entry send = found->second;
  verdict result{verdict::action::succeed, send.send, answer.value};
  if (answer.kind == item_kind::grant && answer.value > 0 && answer.value <= send.bytes)
    result.what = verdict::action::stream;
  else if (answer.kind == item_kind::withdrawn && send.withdrawing)
    result.what = verdict::action::cancel;
  else if (answer.kind == item_kind::declined)
    result.what = verdict::action::fail;
  else if (answer.kind != item_kind::done)
    return std::nullopt;
  sends_.erase(found);
  return result;
}

} // namespace troupe::protocols
