// Planned copies. Every mistake that can be seen on the caller's side is rejected here.

#include <memory>
#include <utility>

#include "actors/api/posting.hpp"
#include "actors/services/copy/copy_service.hpp"
#include "actors/services/copy/messages.hpp"
#include "actors/transport/dependency_queue.hpp"
#include "drivers/copies/order_maker.hpp"
#include "protocols/copies/shapes.hpp"

namespace troupe {
namespace {

using detail::operation;

/// For `stream_waits`: the copy has been queued on the GPU's stream by the time this returns.
void put_on_stream(actors::copy_operation& op, const copy_options& options) {
  copies::order& order = op.order;
  const actors::environment& known = op.group->owner->known();
  if (!options.stream || options.after != nullptr || order.source() != known.self ||
      order.to.memory.node != known.self)
    copies::refuse_copy(
        errc::invalid_argument,
        "stream_waits needs a stream, both ends on this node, and no request to wait for");
  order.on_stream = options.stream;
  if (known.home.visit(true, [&] {
        known.home.deliver_and_settle(op.group->owner->node(),
                                      actors::for_service<actors::copy_service>(op));
      }))
    return;
  if (!known.home.has_stopped())
    copies::refuse_copy(errc::would_deadlock,
                        "stream_waits would have this handler wait for a lane");
  actors::reject_closed(op);
}

} // namespace

operation* group::post_copy(const detail::copy_work& work, detail::copy_end&& to,
                            const copy_options& options) const {
  auto& op = actors::make_operation<actors::copy_operation>(state_);
  op.detachable = work.only_plans ||
                  (to.get().detachable && (work.from == nullptr || work.from->get().detachable));
  op.edit_extras().container = std::move(to.owner);
  if (work.from != nullptr)
    op.source_owner = std::move(work.from->owner);
  if (work.only_plans)
    op.answer = &actors::give_result(op, copy_plan{});
  actors::set_deadline(op, options.deadline);
  try {
    drivers::make_order(state_->members, *state_->owner->known().memories, work, to.get(), op.order,
                        op.own);
    op.bytes = op.order.to.form.bytes();
    if (options.stream_waits) {
      put_on_stream(op, options);
      return &op;
    }
  } catch (const error& failure) {
    actors::reject(op, {static_cast<errc>(failure.code().value()), failure.what()});
    return &op;
  }
  if (!actors::await_stream(op, options.stream, {&op.own.front(), &op.own.back()}))
    return &op;
  if (operation* const earlier =
          options.after != nullptr
              ? detail::access::operation_of(const_cast<request&>(*options.after))
              : nullptr) {
    if (op.extras().awaits == nullptr)
      op.edit_extras().awaits = std::make_shared<actors::precondition>();
    op.extras().awaits->request.reset(actors::retain(*earlier));
  }
  actors::posting{}(actors::for_service<actors::copy_service>(op));
  return &op;
}

} // namespace troupe
