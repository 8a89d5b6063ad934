#include "actors/services/rma/handlers.hpp"

#include <fmt/format.h>

#include "actors/runtime/access.hpp"
#include "actors/runtime/blocking.hpp"

namespace troupe::actors {
namespace {

void call_handler(detail::arrived_call& arrived) noexcept {
  handler_entry& to = *arrived.to;
  rpc message = detail::access::make_call(arrived);
  try {
    to.on_message ? to.on_message(message) : to.on_call(message);
  } catch (...) {
    report_exception(to.group->rank, fmt::format("the handler {:?}", to.name), to.has_thrown);
  }
  // The sender waits until the body has gone somewhere.
  if (arrived.body != 0) [[unlikely]]
    message.receive(borrow(std::span<std::byte>{})).detach();
}

} // namespace

void handler_calls::run() noexcept {
  const users_code inside;
  known_.home.set_hosting(true);
  running_.swap(due_);
  for (detail::arrived_call& each : running_)
    call_handler(each);
  running_.clear();
  known_.home.set_hosting(false);
  if (std::exchange(reports_, false))
    owner_.send(calls_made{});
}

} // namespace troupe::actors
