#include "actors/api/calls.hpp"

#include <fmt/format.h>

#include "actors/api/posting.hpp"
#include "actors/runtime/operation_pool.hpp"
#include "actors/services/cluster/name_service.hpp"
#include "actors/transport/completion.hpp"

namespace troupe::actors {
namespace {

operation& make_call(detail::engine& owner, std::shared_ptr<call> asked) {
  auto& op = make_operation<call_operation>(owner.world());
  op.asked = std::move(asked);
  return op;
}

} // namespace

operation* start_call(detail::engine& owner, std::shared_ptr<call> asked, deadline limit,
                      std::unique_ptr<detail::holder> result) {
  operation& op = make_call(owner, std::move(asked));
  op.edit_extras().deadline = limit.when();
  op.edit_extras().container = std::move(result);
  posting{}(for_service<name_service>(op));
  return &op;
}

operation* reject_call(detail::engine& owner, std::shared_ptr<call> asked, fault why) {
  operation& op = make_call(owner, std::move(asked));
  reject(op, std::move(why));
  return &op;
}

operation* start_handle_call(detail::engine& owner, std::shared_ptr<call> asked,
                             detail::wanted_handle wanted, const call_options& options) {
  asked->question.interface = std::move(wanted.interface);
  asked->keep = [slot = wanted.slot.get(), fill = wanted.fill](peer, name_message& answer) {
    fill(*slot, std::move(answer.actor));
  };
  return start_call(owner, std::move(asked), options.deadline, std::move(wanted.slot));
}

operation* start_connect(detail::engine& owner, std::string_view address,
                         const call_options& options) {
  auto result = std::make_unique<detail::holder_of<peer>>(peer{});
  const auto asked = std::make_shared<call>(
      call{call::type::connect,
           fmt::format("connecting to {:?}", address),
           std::nullopt,
           {name_message_kind::greet, 0},
           [slot = result.get()](peer from, name_message& /*answer*/) { slot->container = from; }});
  operation* const pending = start_call(owner, asked, options.deadline, std::move(result));
  owner.cluster().find_server(owner, asked, std::string{address}, options.deadline);
  return pending;
}

std::optional<fault> fault_in_name(std::string_view name) {
  constexpr std::size_t longest = 1024;
  if (!name.empty() && name.size() <= longest)
    return std::nullopt;
  return fault{errc::invalid_argument,
               fmt::format("a name has 1 to {} bytes, not {}", longest, name.size())};
}

void run_call(detail::engine& owner, call asked, deadline limit) {
  detail::access::adopt(*start_call(owner, std::make_shared<call>(std::move(asked)), limit)).wait();
}

operation* start_broker_call(detail::engine& owner, std::optional<peer> through,
                             caf::strong_actor_ptr receiver, deadline limit) {
  auto& op = make_operation<broker_operation>(owner.world());
  op.through = through;
  op.receiver = std::move(receiver);
  op.edit_extras().deadline = limit.when();
  posting{}(for_service<actor_broker>(op));
  return &op;
}

} // namespace troupe::actors
