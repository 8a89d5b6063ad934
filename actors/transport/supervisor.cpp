#include "actors/transport/supervisor.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/runtime/type_name.hpp"
#include "actors/transport/errors.hpp"
#include "actors/transport/node_actor.hpp"
#include "protocols/quantities.hpp"

namespace troupe::actors {
namespace {

constexpr std::uint64_t stall_timer = 1;

} // namespace

supervisor::supervisor(caf::actor_config& config, const environment& known, node_actor* node,
                       const service_table* services)
    : lane_actor{config, known}, node_{node}, services_{*services} {
  home().supervise_with([this](pinned_actor& actor, operation* op) {
    // The supervisor cannot be told of its own failure, since it might throw again.
    if (&actor == this)
      std::terminate();
    tell(this, actor_failed{actor.responsible_for(),
                            fmt::format("the actor {} has thrown: {}", type_name(typeid(actor)),
                                        current_failure()),
                            op != nullptr ? retain(*op) : nullptr});
  });
  watch_for_stall();
}

void supervisor::watch_for_stall() {
  if (known_.settings.stall_timeout.count() != 0)
    known_.progress.clocks().set(timers::clock::now() + known_.settings.stall_timeout, this,
                                 stall_timer);
}

void supervisor::on(report_stall request) {
  tell(node_, report_waits{std::make_shared<stall_report>(
                  known_, request.is_asked_for
                              ? "asked by SIGUSR1"
                              : "the same requests have waited for " +
                                    protocols::format_duration(known_.settings.stall_timeout))});
}

void supervisor::on(actor_failed failure) {
  drivers::logger::error("{}: {}", known_.partitions.name_of(known_.self), failure.what);
  if (failure.of.link)
    tell(node_, peer_broken{*failure.of.link, failure.what});
  else if (!failure.of.service)
    tell(node_, break_all_links{failure.what});
  failures_.push_back(std::move(failure));
  // A timer runs out only when no message waits, so every operation is then with an actor.
  known_.progress.clocks().set(timers::clock::now(), this);
  known_.progress.request_poll();
}

void supervisor::on(timeout timer) {
  if (timer.cookie == stall_timer) {
    watch_for_stall();
    return tell(node_, report_waits{std::make_shared<stall_report>(
                           known_, [this] { tell(this, report_stall{false}); })});
  }
  known_.progress.note_work();
  for (actor_failed& each : std::exchange(failures_, {}))
    tell(node_, report_waits{std::make_shared<stall_report>(
                    known_, [this, failure = std::move(each)](std::span<const operation_ref> held) {
                      fail_requests(failure, held);
                    })});
}

/// Only its owner can tell when an operation's memory is free, so a service's operations are
/// cancelled, and not failed here.
void supervisor::fail_requests(const actor_failed& failure, std::span<const operation_ref> held) {
  if (failure.of.service) {
    for (operation* const op : held)
      if (op->kind == operation::type::service &&
          op->owner.actor() == services_[*failure.of.service].actor.actor())
        tell(node_, cancel{retain(*op), errc::internal});
    tell(node_, drained{failure.of.service});
  }
  if (failure.op == nullptr)
    return;
  if (failure.op->stage != operation::phase::finished && std::ranges::count(held, failure.op) == 0)
    fail(known_, *failure.op, {errc::internal, failure.what});
  release(*failure.op);
}

} // namespace troupe::actors
