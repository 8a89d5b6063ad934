// A node's calls that concern its cluster, or one that it is a client of.

#include <algorithm>

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/api/calls.hpp"
#include "actors/api/derived_groups.hpp"
#include "actors/services/remote/actor_broker.hpp"

namespace troupe {

peer node::id() const {
  return engine()->known().self;
}

std::string node::address() const {
  return engine()->address();
}

std::vector<member> node::members() const {
  return engine()->cluster().state()->members();
}

cluster_state node::state() const {
  const std::shared_ptr<detail::engine> runner = engine();
  return runner->known().is_member ? runner->cluster().state()->get().summary
                                   : cluster_state{runner->known().self};
}

group node::make_group(std::vector<peer> peers, std::string_view name) const {
  return actors::group_of_peers(*engine(), std::move(peers), name);
}

owning_request<peer> node::start_connect(std::string_view address,
                                         const call_options& options) const {
  return owning_request<peer>{actors::start_connect(*engine(), address, options)};
}

peer node::connect(std::string_view address, const call_options& options) const {
  detail::require_may_block("connect");
  return start_connect(address, options).take();
}

void node::disconnect(peer server) const {
  const std::shared_ptr<detail::engine> runner = engine();
  const actors::environment& known = runner->known();
  if (known.universe.contains(server) || std::ranges::count(members(), server, &member::id) != 0)
    throw error{errc::invalid_argument,
                fmt::format("{} is no connection of a client; a node leaves by closing",
                            known.partitions.name_of(server))};
  runner->post_to<actors::actor_broker>(actors::end_visit{server});
  known.progress.nudge();
}

} // namespace troupe
