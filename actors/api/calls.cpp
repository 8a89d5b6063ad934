#include "actors/api/calls.hpp"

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
