// The calls of <troupe/cluster.hpp>.

#include <fmt/format.h>
#include <troupe/cluster.hpp>

#include "actors/api/calls.hpp"
#include "actors/services/cluster/directory.hpp"
#include "drivers/join/seeds.hpp"
#include "protocols/cluster/placement.hpp"

namespace troupe {
namespace {

void check_name(std::string_view name) {
  if (const auto why = actors::fault_in_name(name))
    throw error{why->code, why->cause};
}

} // namespace

cluster::cluster(const node& member) {
  const std::shared_ptr<detail::engine> runner = detail::access::engine_of(member);
  detail::system_of(*runner);
  directory_ = runner->cluster().own_directory();
  if (directory_ == nullptr && runner->known().is_member)
    throw error{errc::closed, "this node has been closed"};
  if (directory_ == nullptr)
    throw error{errc::invalid_argument,
                "this node is in no cluster; set TROUPE_LISTEN or TROUPE_JOIN, or give the "
                "addresses of a cluster to be its client"};
}

cluster::cluster(const node& client, std::string_view addresses) {
  std::string canonical;
  try {
    canonical = fmt::to_string(fmt::join(drivers::split_addresses(addresses), ","));
  } catch (const std::runtime_error& failure) {
    throw error{errc::invalid_argument,
                fmt::format("the addresses are {:?}, but {}", addresses, failure.what())};
  }
  directory_ = detail::access::engine_of(client)->cluster().client_directory(canonical);
}

caf::actor_system& cluster::system() const {
  return directory_->from().system;
}

void cluster::add(kind what, std::string_view name, factory made,
                  const restart_policy& policy) const {
  constexpr std::size_t most_roles = 1024;
  check_name(name);
  const std::string role =
      what == kind::singleton ? clusters::singleton_role(name) : clusters::entity_role(name);
  const auto refusal = [&](errc code, std::string_view why) {
    return error{code, fmt::format("cannot add {}: {}", clusters::describe_role(role), why)};
  };
  if (directory_->from().membership == nullptr)
    throw refusal(errc::invalid_argument, "only a member can, and this is a client");
  if (policy.max_restarts < 0 || policy.period <= std::chrono::seconds{0} ||
      policy.period > std::chrono::days{365})
    throw refusal(errc::invalid_argument,
                  "its max_restarts must be 0 or more, and its period above 0 and at most a year");
  if (!directory_->is_hosting())
    throw refusal(errc::closed, "this node is closing");
  if (directory_->roles().size() >= most_roles)
    throw refusal(
        errc::limit_exceeded,
        fmt::format("a member has at most {} singletons and types of entity", most_roles));
  if (!directory_->add_role(role, {std::move(made.spawn), std::move(made.interface), policy}))
    throw refusal(errc::name_taken, "this node has added it already");
}

caf::strong_actor_ptr cluster::follow(kind what, std::string_view name, std::string_view key,
                                      const std::set<std::string>& interface) const {
  using type = actors::followed::type;
  check_name(name);
  if (what == kind::entity)
    check_name(key);
  if (what == kind::name || what == kind::topic)
    return directory_->follow(
        {what == kind::name ? type::name : type::topic, std::string{name}, {}, interface});
  return directory_->follow(
      {type::role,
       what == kind::singleton ? clusters::singleton_role(name) : clusters::entity_role(name),
       std::string{key}, interface});
}

void cluster::set_subscription(std::string_view topic, const caf::strong_actor_ptr& subscriber,
                               std::optional<subscribe_options> options) const {
  check_name(topic);
  if (!actors::seam::is_of(subscriber, system().node()))
    throw error{errc::invalid_argument, "a subscriber must be an actor of this system"};
  if (options && options->queue == 0)
    throw error{errc::invalid_argument, "a subscriber's queue must hold at least one message"};
  if (options)
    directory_->subscribe(std::string{topic}, subscriber, options->queue);
  else
    directory_->topics().unsubscribe(std::string{topic}, subscriber.get());
}

} // namespace troupe
