#include "actors/services/copy/copy_service.hpp"

#include "actors/services/copy/initiator.hpp"
#include "actors/services/copy/pipeline.hpp"
#include "actors/services/copy/planner.hpp"
#include "actors/services/rma/operation.hpp"
#include "actors/services/rma/rma_service.hpp"
#include "drivers/copies/memories.hpp"
#include "protocols/copies/control_fields.hpp"

namespace troupe::actors {
namespace {

/// An empty message says that its sender is closing, and takes no more.
using copy_message = std::optional<copies::control_message>;

} // namespace

copy_service::copy_service(caf::actor_config& config, const service_context& transport,
                           const rma_service* rma)
    : service_actor{config, transport} {
  actors_ = {this, &home().spawn<copy_initiator>(transport, &actors_),
             &home().spawn<copy_planner>(transport, &actors_),
             &home().spawn<copy_pipeline>(transport, &actors_), rma->target()};
}

void copy_service::on(start_operation request) {
  tell(actors_.initiator, request);
}

void copy_service::on(cancel request) {
  tell(actors_.initiator, request);
}

void copy_service::on(stage_payload request) {
  const operation& receive = *request.op;
  const copies::pattern all{1, 0, {{request.bytes, 1}}};
  auto& copy = make_operation<copy_operation>(nullptr);
  copy.order = {
      .from =
          copies::end{
              {request.from}, copies::lender::send, receive.extras().announced.id, false, all},
      .to = {.memory = known_.memories->locate(receive.where), .form = all}};
  copy.own.back() = receive.where;
  copy.stages = {request.from, request.op, {}};
  tell(actors_.initiator, start_operation{&copy});
}

void copy_service::on(gpu_seen seen) {
  tell(actors_.planner, std::move(seen));
}

void copy_service::on(control_to request) {
  if (request.to == known_.self)
    return deliver(request.to, std::move(request.message));
  linked_.contains(request.to) ? send(request.to, request.message) : hold_back(std::move(request));
}

/// A link may never come, as when the peer has no such lane. So an order can still be withdrawn.
void copy_service::hold_back(control_to request) {
  const auto [held, is_first] = held_.try_emplace(request.to);
  const auto* const withdrawal = std::get_if<copies::withdraw>(&request.message);
  const auto is_withdrawn = [&](const copies::control_message& each) {
    const auto* const order = std::get_if<copies::order>(&each);
    return order != nullptr && order->id == withdrawal->id;
  };
  if (withdrawal != nullptr && held->second.remove_if(is_withdrawn) != 0)
    return deliver(request.to, copies::ended{withdrawal->id, copies::wire_fault{errc::cancelled}});
  held->second.push_back(std::move(request.message));
  if (is_first)
    transport_.watch(request.to);
}

void copy_service::on(peer_up link) {
  const peer id = link.link->rails.front().to->id;
  tell(actors_.planner, link);
  linked_.insert(id);
  if (const auto held = held_.extract(id); held && !is_closed_)
    for (const copies::control_message& each : held.mapped())
      send(id, each);
}

void copy_service::send(peer to, const copies::control_message& message) {
  transport_.send(to, copy_message{message});
}

void copy_service::on(control_arrived message) {
  const peer from = message.from->id;
  auto decoded = transport_.read<copy_message>(message, "a copy");
  if (!decoded)
    return;
  if (!*decoded)
    return report_silent({from, "is closing its node", false});
  if (is_closed_)
    return transport_.send(from, copy_message{});
  callers_.insert(from);
  deliver(from, std::move(**decoded));
}

void copy_service::on(const peer_down& peer) {
  callers_.erase(peer.id);
  linked_.erase(peer.id);
  held_.erase(peer.id);
  report_silent({peer.id, peer.why->cause, true});
}

void copy_service::report_silent(const peer_silent& silent) {
  tell(actors_.planner, silent);
  tell(actors_.initiator, silent);
}

void copy_service::deliver(peer from, copies::control_message message) {
  std::visit(
      [&]<class Message>(Message& decoded) {
        if constexpr (std::same_as<Message, copies::ended>)
          tell(actors_.initiator, control_from<Message>{from, std::move(decoded)});
        else
          tell(actors_.planner, control_from<Message>{from, std::move(decoded)});
      },
      message);
}

/// The initiator passes it on to the planner, once this node's own copies have ended.
void copy_service::on(drain request) {
  tell(actors_.initiator, request);
}

/// Tells the peers that no answer will come, since a waiting peer might hold up this node's last
/// sends.
void copy_service::on(drained /*planner*/) {
  is_closed_ = true;
  for (const peer each : std::exchange(callers_, {}))
    transport_.send(each, copy_message{});
  transport_.report_drained();
}

void copy_service::on(const report_waits& request) {
  tell(actors_.initiator, request);
}

} // namespace troupe::actors
