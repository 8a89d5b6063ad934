#include "actors/api/calls.hpp"

#include "actors/completion.hpp"
#include "actors/operation_pool.hpp"

namespace troupe::actors {
namespace {

operation& make_call(detail::engine& owner, std::shared_ptr<call> asked) {
  operation& op = make_operation(owner.world(), {operation::type::call});
  op.elaborate().asked = std::move(asked);
  return op;
}

} // namespace

operation* start_call(detail::engine& owner, std::shared_ptr<call> asked, deadline limit,
                      std::unique_ptr<detail::holder> result) {
  operation& op = make_call(owner, std::move(asked));
  op.more.deadline = limit.when();
  op.more.owner = std::move(result);
  if (!owner.post(post_call{&op}))
    reject(op, node_closed());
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

} // namespace troupe::actors
