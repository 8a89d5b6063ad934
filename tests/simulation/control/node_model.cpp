#include "tests/simulation/control/node_model.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "drivers/cluster/member_sockets.hpp"
#include "tests/simulation/control/system_calls.hpp"

namespace troupe::simulation {
namespace {

protocols::rail_end own_rail() {
  return {"tcp", {.bandwidth = 1 << 30, .address = interface_name}, 1 << 16};
}

} // namespace

node_model::node_model(drivers::job_session place, const protocols::settings& settings,
                       link_observer& observer, std::function<void(peer)> note_unlinked)
    : id_{place.pass.self()}, observer_{observer}, note_unlinked_{std::move(note_unlinked)},
      control_{std::move(place), settings, [this](peer other, control_plane::news what) {
                 post([this, other, kept = std::make_shared<control_plane::news>(std::move(what))] {
                   hear(other, *kept);
                 });
               }} {
  control_.start();
  thread_ = std::thread{[this] { run(); }};
}

node_model::~node_model() {
  close();
  thread_.join();
  control_.stop();
}

const std::string& node_model::role() {
  static const std::string name = clusters::entity_role("many");
  return name;
}

void node_model::post(std::function<void()> task) {
  tasks_.push_back(std::move(task));
  bell_.ring();
}

void node_model::install(const clusters::view& next,
                         std::map<peer, drivers::ip_endpoint> reached_at) {
  post([this, next, reached_at = std::move(reached_at)] { follow(next, reached_at); });
}

void node_model::close() {
  post([this] {
    is_closed_ = true;
    control_.begin_leaving();
    for (const auto& [other, link] : std::exchange(links_, {})) {
      control_.hang_up(other, protocols::lane_key::main, std::nullopt);
      observer_.on_link_ended(id_, other, "is unlinked by this node's close");
    }
    control_.leave();
  });
}

void node_model::run() {
  while (!is_closed_) {
    std::vector<pollfd> awaited{{bell_.get(), POLLIN, 0}};
    for (const auto& [other, link] : links_)
      if (link.at >= stage::confirming && !link.has_failed)
        awaited.push_back({*link.rail, POLLIN, 0});
    drivers::await_any(awaited, 1h);
    bell_.clear();
    for (; !tasks_.empty() && !is_closed_; tasks_.pop_front())
      tasks_.front()();
    for (auto& [other, link] : links_)
      advance(other, link);
    observer_.on_step();
  }
}

/// A member greets those that are older, and each host tells the others what it has released.
void node_model::follow(const clusters::view& next,
                        const std::map<peer, drivers::ip_endpoint>& reached_at) {
  std::set<peer> before = std::exchange(members_, {});
  for (const clusters::member_entry& each : next.members) {
    members_.insert(each.id);
    if (before.erase(each.id) != 0 || each.id == id_)
      continue;
    const auto reached = reached_at.find(each.id);
    control_.meet(drivers::record_of(each),
                  reached != reached_at.end() ? std::optional{reached->second} : std::nullopt);
    if (!members_.contains(id_))
      link_to(each.id, true);
  }
  for (const peer each : before) {
    const auto how = next.removed.find(each);
    const bool has_left = how != next.removed.end() && how->second == clusters::departure::left;
    using kind = protocols::loss::kind;
    control_.dismiss(each, {has_left ? kind::left : kind::crashed, "has been removed"});
  }
  shards_.set_view(next);
  for (const peer each : shards_.others())
    link_to(each, true).unsent_release = next.number;
}

node_model::link_state& node_model::link_to(peer other, bool calls) {
  const auto [entry, is_new] = links_.try_emplace(other);
  if (is_new)
    observer_.on_link_begun(id_, other);
  if (is_new && calls)
    control_.call(other);
  return entry->second;
}

void node_model::hear(peer other, control_plane::news& what) {
  if (const auto* const why = std::get_if<protocols::loss>(&what))
    return end_link(other, why->cause);
  if (const auto* const theirs = std::get_if<drivers::endpoint_address>(&what))
    return hear_address(other, *theirs);
  const auto found = links_.find(other);
  if (found == links_.end())
    return;
  link_state& link = found->second;
  auto* const reached = std::get_if<control_plane::reached>(&what);
  auto* const made = std::get_if<control_plane::socket_made>(&what);
  if (reached != nullptr && link.at == stage::calling)
    offer(other, link, std::move(reached->routes));
  if (made != nullptr && link.at <= stage::connecting) {
    link.rail = std::move(made->socket);
    if (link.rail == nullptr)
      control_.suspect(other, made->failure, made->lane);
  }
  link.is_peer_ready = link.is_peer_ready || std::holds_alternative<control_plane::confirmed>(what);
}

void node_model::hear_address(peer other, const drivers::endpoint_address& theirs) {
  link_state& link = link_to(other, false);
  if (link.at > stage::offering)
    return;
  std::vector<protocols::ip_route> seen_from_here = theirs.routes;
  for (protocols::ip_route& each : seen_from_here)
    each = {each.theirs, each.mine, !each.is_outgoing};
  if (link.at == stage::calling)
    offer(other, link, seen_from_here);
  link.routes.insert(link.routes.end(), seen_from_here.begin(), seen_from_here.end());
  const protocols::rail_end mine = own_rail();
  const protocols::rail chosen =
      protocols::plan_link(
          {{&mine, 1}, {&theirs.offers.at(0).end, 1}, link.routes, false, control_.leads(other)})
          .rails.at(0);
  link.at = stage::connecting;
  control_.make_socket(
      other, {theirs.lane, 0, {interface_name, chosen.their_address, chosen.dials}, theirs.token});
}

void node_model::offer(peer other, link_state& link, std::vector<protocols::ip_route> routes) {
  link.at = stage::offering;
  link.routes = routes;
  drivers::endpoint_address mine{.routes = std::move(routes)};
  mine.offers.push_back({own_rail()});
  control_.introduce(other, std::move(mine));
}

void node_model::advance(peer other, link_state& link) {
  if (link.at == stage::connecting && link.rail != nullptr) {
    link.at = stage::confirming;
    control_.confirm(other, protocols::lane_key::main);
  }
  if (link.at == stage::confirming && link.is_peer_ready) {
    link.at = stage::connected;
    observer_.on_link_up(id_, other);
  }
  if (link.at == stage::connected && link.unsent_release != 0) {
    ::send(*link.rail, &link.unsent_release, sizeof link.unsent_release, 0);
    link.unsent_release = 0;
  }
  if (link.at >= stage::confirming && !link.has_failed)
    read_rail(other, link);
}

/// The simulated network never splits what one call has sent.
void node_model::read_rail(peer other, link_state& link) {
  std::uint64_t view_number = 0;
  ssize_t got = 0;
  while ((got = ::recv(*link.rail, &view_number, sizeof view_number, 0)) > 0)
    shards_.note_released(other, view_number);
  link.has_failed = got == 0 || errno != EAGAIN;
  if (link.has_failed)
    control_.suspect(other, "its rail has failed", protocols::lane_key::main);
}

void node_model::end_link(peer other, const std::string& why) {
  links_.erase(other);
  observer_.on_link_ended(id_, other, why);
  if (members_.contains(other))
    note_unlinked_(other);
  control_.forget(other);
}

} // namespace troupe::simulation
