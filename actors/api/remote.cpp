// The calls of <troupe/actors.hpp> that concern other nodes' actors.

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/api/calls.hpp"
#include "actors/api/waiting.hpp"
#include "actors/services/cluster/name_service.hpp"
#include "actors/services/remote/proxy.hpp"

namespace troupe {
namespace {

using actors::call;
using actors::fault_in_name;
using actors::name_message_kind;
using detail::engine;
using detail::operation;

std::shared_ptr<call> about(call::type kind, name_message_kind question, std::string_view verb,
                            std::string_view name) {
  constexpr std::size_t most_shown = 100;
  return std::make_shared<call>(call{kind,
                                     fmt::format("{} {:?}", verb, name.substr(0, most_shown)),
                                     std::nullopt,
                                     {question, 0, std::string{name}}});
}

operation* post_for_handle(engine& owner, std::shared_ptr<call> asked,
                           std::optional<destination> where, detail::wanted_handle wanted,
                           const call_options& options) {
  const protocols::membership& world = owner.known().partitions.of(owner.known().self).members;
  auto why = fault_in_name(asked->question.text);
  if (const int* const rank = where ? std::get_if<int>(&*where) : nullptr) {
    asked->where = world.peer_of(*rank);
    if (!world.has_rank(*rank))
      why = {errc::invalid_rank, fmt::format("there is no rank {}; the world has ranks 0 to {}",
                                             *rank, world.size - 1)};
  } else if (where) {
    asked->where = std::get<peer>(*where);
  }
  if (why)
    return actors::reject_call(owner, std::move(asked), std::move(*why));
  return actors::start_handle_call(owner, std::move(asked), std::move(wanted), options);
}

} // namespace

caf::actor_system& detail::system_of(const engine& owner) {
  if (!owner.embedded())
    throw error{errc::invalid_argument,
                "actors need a node inside their system; make it with troupe::node{system}"};
  return owner.known().system;
}

std::shared_ptr<detail::caf_context> detail::lane_of(engine& owner) {
  return owner.known().users.pinning();
}

void detail::require_may_block(std::string_view call) {
  require_may_wait(call, fmt::format("use start_{}", call));
}

operation* detail::post_publish(engine& owner, caf::strong_actor_ptr actor,
                                std::set<std::string> interface, std::string_view name,
                                const call_options& options) {
  auto asked = about(call::type::publish, name_message_kind::claim, "publishing", name);
  auto why = fault_in_name(name);
  if (actor == nullptr)
    why = {errc::invalid_argument, "the handle is empty"};
  if (why)
    return actors::reject_call(owner, std::move(asked), std::move(*why));
  asked->question.actor = std::move(actor);
  asked->question.interface = std::move(interface);
  return actors::start_call(owner, std::move(asked), options.deadline);
}

void node::unpublish(std::string_view name) const {
  engine()->post_to<actors::name_service>(actors::withdraw_name{std::string{name}, std::nullopt});
}

operation* detail::post_lookup(engine& owner, std::optional<destination> where,
                               std::string_view name, wanted_handle wanted,
                               const call_options& options) {
  return post_for_handle(owner,
                         about(call::type::lookup, name_message_kind::seek, "lookup of", name),
                         where, std::move(wanted), options);
}

operation* detail::post_spawn(engine& owner, destination where, std::string_view type,
                              const caf::message& arguments, wanted_handle wanted,
                              const call_options& options) {
  auto asked = about(call::type::spawn, name_message_kind::spawn, "spawning", type);
  asked->question.arguments = arguments;
  return post_for_handle(owner, std::move(asked), where, std::move(wanted), options);
}

operation* detail::post_room(engine& owner, const caf::strong_actor_ptr& receiver,
                             const wait_options& options) {
  const actors::proxy* const remote = actors::proxy::of(receiver, owner.known());
  return actors::start_broker_call(owner,
                                   remote != nullptr ? remote->to.through : owner.known().self,
                                   remote != nullptr ? receiver : nullptr, options.deadline);
}

void detail::watch_members(engine& owner, const caf::strong_actor_ptr& watcher) {
  system_of(owner);
  if (watcher == nullptr)
    throw error{errc::invalid_argument, "watch_members needs a handle that is not empty"};
  owner.cluster().state()->watch_members(watcher);
}

void detail::watch_state(engine& owner, const caf::strong_actor_ptr& watcher) {
  system_of(owner);
  if (watcher == nullptr)
    throw error{errc::invalid_argument, "watch_state needs a handle that is not empty"};
  owner.cluster().state()->watch_state(watcher);
}

peer detail::peer_of(const engine& owner, const caf::strong_actor_ptr& actor) {
  if (const actors::proxy* const remote = actors::proxy::of(actor, owner.known()))
    return remote->to.through;
  if (actor == nullptr || actor->node() != system_of(owner).node())
    throw error{errc::invalid_argument, "the handle is empty, or did not come through this node"};
  return owner.known().self;
}

} // namespace troupe
