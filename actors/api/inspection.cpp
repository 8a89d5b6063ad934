#include "actors/api/inspection.hpp"

#include <fmt/format.h>

#include "actors/api/calls.hpp"

namespace troupe::actors {

protocols::link_plan inspect(const node& self, int rank) {
  detail::engine& engine = *detail::access::engine_of(self);
  inspect_link request{engine.world()->members.peer_of(rank), {}};
  auto answer = request.answer.get_future();
  if (!engine.post(std::move(request)))
    throw error{errc::closed, "this node has been closed"};
  engine.progress().nudge();
  try {
    return answer.get();
  } catch (const error& failure) {
    throw error{static_cast<errc>(failure.code().value()),
                fmt::format("rank {} {}", rank, failure.what()),
                {rank}};
  }
}

cluster_description describe_cluster(const node& client, peer server, deadline limit) {
  name_message reports{};
  run_call(*detail::access::engine_of(client),
           {call::type::describe,
            "asking the cluster for its status",
            server,
            {name_message_kind::describe, 0},
            [&](peer /*from*/, name_message& answer) { reports = std::move(answer); }},
           limit);
  return {protocols::parse_reports(reports.text), std::move(reports.interface)};
}

void declare_dead(const node& client, peer server, std::set<std::string> members) {
  run_call(*detail::access::engine_of(client),
           {call::type::declare_dead,
            "declaring members dead",
            server,
            {name_message_kind::declare_dead, 0, {}, {}, {}, std::move(members)}},
           call_options{}.deadline);
}

} // namespace troupe::actors
