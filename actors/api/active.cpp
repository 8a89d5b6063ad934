// Active messages and remote calls, at both ends.

#include <fmt/format.h>
#include <troupe/group.hpp>

#include "actors/api/handlers.hpp"
#include "actors/api/posting.hpp"
#include "actors/runtime/packets.hpp"
#include "actors/services/rma/rma_service.hpp"
#include "actors/services/rma/target.hpp"

namespace troupe {
namespace {

using actors::handler_entry;
using actors::rma_operation;
using detail::operation;
using shared_group = std::shared_ptr<const detail::group_state>;

[[gnu::cold, gnu::noinline]] void reject_size(operation& op, const char* what,
                                              std::uint64_t limit) {
  actors::reject(op, {errc::limit_exceeded, fmt::format("{} has at most {} bytes", what, limit)});
}

template <class Form>
operation* submit_message(rma_operation& op, handler_name name, const wait_options& options,
                          Form&& form) {
  actors::set_deadline(op, options.deadline);
  const bool is_rpc = op.what == rma_operation::action::rpc;
  actors::name_handler(op, name);
  if (!op.group->members.has_rank(op.rank) || !actors::has_memory(op)) [[unlikely]]
    actors::reject_arguments(op);
  else if (!is_rpc && op.where.size > max_active_bytes) [[unlikely]]
    reject_size(op, "an active message, unlike a remote call,", max_active_bytes);
  else
    form(actors::for_service<actors::rma_service>(op));
  return &op;
}

template <class Form>
operation* submit_rpc(rma_operation& op, handler_name name, const const_layout& header,
                      const wait_options& options, Form&& form) {
  if (header.size() > max_rpc_header_bytes) {
    actors::name_handler(op, name);
    reject_size(op, "a header", max_rpc_header_bytes);
    return &op;
  }
  op.edit_extras().held = buffer{header.size()};
  if (header.size() != 0)
    header.gather(0, op.edit_extras().held);
  return submit_message(op, name, options, form);
}

rma_operation& make_message(const shared_group& group, rma_operation::action what, int destination,
                            std::uint64_t tag, detail::payload&& data) {
  return actors::attach(actors::make_rma(group, what, destination, tag), std::move(data));
}

/// A departed peer's link is kept while a group's list of peers is alive. A handler stays for good,
/// so it gets a copy of the list, which the node does not track.
shared_group with_own_list(detail::group_state group) {
  if (auto& listed = group.members.listed)
    listed = std::make_shared<const protocols::peer_list>(*listed);
  return std::make_shared<const detail::group_state>(std::move(group));
}

} // namespace

actors::handler_entry actors::entry_for(const std::shared_ptr<const detail::group_state>& group,
                                        handler_name name, bool for_rpc,
                                        const setting_values& given) {
  const detail::engine& owner = *group->owner;
  const bool pooled =
      owner.settings().specialised(protocols::resource::handler, given).zero_copy_am;
  return {protocols::handler_key(name.hash(), group->context, for_rpc), std::string{name.text()},
          with_own_list(*group), pooled ? owner.known().packets.get() : nullptr};
}

void actors::add_entry(handler_entry entry) {
  if (entry.name.empty() || (!entry.on_message && !entry.on_call && entry.target == nullptr))
    throw error{errc::invalid_argument, "a handler needs a name and a function"};
  detail::engine& owner = *entry.group->owner;
  owner.claim_handler(entry.key, entry.name);
  if (entry.target == nullptr)
    owner.progress().expect_arrivals();
  if (!owner.known().home.post_now(
          owner.node(),
          forward<rma_service, add_handler>{owner.service<rma_service>(),
                                            {std::make_shared<handler_entry>(std::move(entry))}}))
    throw error{errc::closed, "cannot register a handler: " + actors::node_closed().cause};
}

void group::on_active(handler_name name, std::function<void(const active_message&)> function,
                      const setting_values& settings) const {
  handler_entry entry = actors::entry_for(state_, name, false, settings);
  entry.on_message = std::move(function);
  actors::add_entry(std::move(entry));
}

void group::on_active(handler_name name, const completion& target,
                      const setting_values& settings) const {
  handler_entry entry = actors::entry_for(state_, name, false, settings);
  const std::shared_ptr<detail::sink>& sink = detail::access::sink_of(target);
  if (!sink->runs_users_code())
    entry.target = sink;
  else
    entry.on_message = [sink](const active_message& message) {
      event happened;
      happened.result = {message.source, message.tag, message.bytes};
      happened.data = message.keep();
      sink->offer(happened, nullptr);
    };
  actors::add_entry(std::move(entry));
}

void group::on_rpc(handler_name name, std::function<void(rpc&)> function) const {
  handler_entry entry = actors::entry_for(state_, name, true, {});
  entry.on_call = std::move(function);
  actors::add_entry(std::move(entry));
}

[[gnu::flatten]] operation* group::post_active(int destination, handler_name name,
                                               std::uint64_t tag, std::span<const std::byte> data,
                                               const wait_options& options) const {
  rma_operation& op =
      actors::make_rma(state_, rma_operation::action::active, destination, tag, data);
  op.detachable = false;
  return submit_message(op, name, options, actors::posting{});
}

[[gnu::flatten]] operation* group::post_active(int destination, handler_name name,
                                               std::uint64_t tag, detail::payload&& data,
                                               const wait_options& options) const {
  return submit_message(
      make_message(state_, rma_operation::action::active, destination, tag, std::move(data)), name,
      options, actors::posting{});
}

attempt group::attempt_active(int destination, handler_name name, std::uint64_t tag,
                              detail::payload&& data, const wait_options& options) const {
  rma_operation& op =
      make_message(state_, rma_operation::action::active, destination, tag, std::move(data));
  actors::trying form;
  return form.result(*submit_message(op, name, options, form));
}

operation* group::post_rpc(int destination, handler_name name, std::uint64_t tag,
                           const const_layout& header, detail::payload&& body,
                           const wait_options& options) const {
  return submit_rpc(
      make_message(state_, rma_operation::action::rpc, destination, tag, std::move(body)), name,
      header, options, actors::posting{});
}

attempt group::attempt_rpc(int destination, handler_name name, std::uint64_t tag,
                           const const_layout& header, detail::payload&& body,
                           const wait_options& options) const {
  rma_operation& op =
      make_message(state_, rma_operation::action::rpc, destination, tag, std::move(body));
  actors::trying form;
  return form.result(*submit_rpc(op, name, header, options, form));
}

active_message::active_message(detail::arrived_call& call) noexcept
    : source{call.about.source}, tag{call.about.tag}, bytes{call.about.bytes}, data{call.data},
      call_{call} {}

buffer active_message::keep() const {
  return call_.kept.empty() ? detail::copy_of(call_.data, call_.to->free_list) : call_.kept;
}

operation* rpc::post_receive(detail::payload&& into) {
  detail::arrived_call& arrived = call();
  operation& op = actors::attach(
      actors::make_operation(arrived.to->group,
                             {operation::type::receive, arrived.about.source, arrived.body}),
      std::move(into));
  op.context = protocols::payload_context;
  if (arrived.body == 0) {
    actors::reject(op, {errc::invalid_argument, "the body of a remote call can be received once"});
  } else if (!actors::has_memory(op)) {
    actors::reject_arguments(op);
  } else {
    arrived.body = 0;
    actors::posting{}(actors::post_receive{&op});
  }
  return &op;
}

} // namespace troupe
