#include "actors/api/lane_table.hpp"

#include <fmt/format.h>

#include "actors/api/continuations.hpp"
#include "actors/api/engine.hpp"
#include "actors/runtime/blocking.hpp"
#include "actors/runtime/operation_pool.hpp"
#include "protocols/name_hash.hpp"

namespace troupe::detail {
namespace {

using drivers::control_plane;
using protocols::lane_key;

/// Nothing for a report that concerns every lane.
std::optional<lane_key> addressee_of(const control_plane::news& what) {
  if (const auto* const endpoint = std::get_if<drivers::endpoint_address>(&what))
    return endpoint->lane;
  if (const auto* const confirmation = std::get_if<control_plane::confirmed>(&what))
    return confirmation->lane;
  if (const auto* const end = std::get_if<control_plane::lane_ended>(&what))
    return end->lane;
  if (const auto* const made = std::get_if<control_plane::socket_made>(&what))
    return made->lane;
  return std::nullopt;
}

void pass_on(engine& to, protocols::peer_id id, control_plane::news what) {
  if (auto* const peer = std::get_if<control_plane::reached>(&what))
    to.post(actors::peer_reached{id, std::move(peer->routes)});
  else if (auto* const endpoint = std::get_if<drivers::endpoint_address>(&what))
    to.post(actors::address_received{id, std::move(*endpoint)});
  else if (auto* const why = std::get_if<protocols::loss>(&what))
    to.post(actors::peer_gone{id, std::move(*why)});
  else if (auto* const end = std::get_if<control_plane::lane_ended>(&what))
    to.post(actors::peer_gone{id, std::move(end->why)});
  else if (auto* const made = std::get_if<control_plane::socket_made>(&what))
    to.post(actors::socket_made{id, made->rail, std::move(made->socket), std::move(made->failure)});
  else
    to.post(actors::peer_ready{id});
}

} // namespace

std::shared_ptr<engine> lane_table::add(std::string_view name,
                                        absl::FunctionRef<std::shared_ptr<engine>(lane_key)> make) {
  const lane_key key{protocols::name_hash(name) | 1};
  const std::lock_guard lock{mutex_};
  const auto refusal = [&](errc code, const std::string& why) {
    return error{code, fmt::format("rank {}: cannot make the lane {:?}: {}", main_.world()->rank,
                                   name, why)};
  };
  if (is_sealed_)
    throw refusal(errc::closed, "this node has been closed");
  if (lanes_.contains(key))
    throw refusal(errc::name_taken, "there is one already");
  if (lanes_.size() == max_lanes)
    throw refusal(errc::limit_exceeded, fmt::format("there are {}, which is the limit", max_lanes));
  std::shared_ptr<engine> added = lanes_.emplace(key, make(key)).first->second;
  while (auto early = early_news_.extract(key))
    pass_on(*added, early.mapped().first, std::move(early.mapped().second));
  for (const auto& [id, why] : losses_)
    pass_on(*added, id, why);
  return added;
}

std::vector<std::shared_ptr<engine>> lane_table::all() {
  const std::lock_guard lock{mutex_};
  std::vector<std::shared_ptr<engine>> all;
  all.reserve(lanes_.size());
  for (const auto& each : lanes_)
    all.push_back(each.second);
  return all;
}

std::vector<std::shared_ptr<engine>> lane_table::seal() {
  std::unique_lock lock{mutex_};
  is_sealed_ = true;
  lock.unlock();
  return all();
}

void lane_table::hear(peer id, news what) {
  if (const auto* const knock = std::get_if<control_plane::knocked>(&what)) {
    if (knock->lane == lane_key::main)
      return main_.progress().hear_knock();
    const std::lock_guard lock{mutex_};
    if (const auto found = lanes_.find(knock->lane); found != lanes_.end())
      found->second->progress().hear_knock();
    return;
  }
  const std::optional<lane_key> key = addressee_of(what);
  if (key == lane_key::main)
    return pass_on(main_, id, std::move(what));
  std::unique_lock lock{mutex_};
  if (key) {
    if (const auto found = lanes_.find(*key); found != lanes_.end())
      pass_on(*found->second, id, std::move(what));
    else
      early_news_.emplace(*key, std::pair{id, std::move(what)});
    return;
  }
  const auto* const why = std::get_if<protocols::loss>(&what);
  for (const auto& each : lanes_)
    why != nullptr ? pass_on(*each.second, id, *why)
                   : pass_on(*each.second, id, std::get<control_plane::reached>(what));
  if (why != nullptr) {
    std::erase_if(early_news_, [&](const auto& each) { return each.second.first == id; });
    if (main_.known().universe.contains(id) &&
        (!losses_.contains(id) || losses_.at(id).how < why->how))
      losses_.insert_or_assign(id, *why);
  }
  lock.unlock();
  pass_on(main_, id, std::move(what));
}

std::vector<traffic_counter> lane_table::counters() {
  std::vector<std::shared_ptr<engine>> every = all();
  if (actors::lane::served() != nullptr && (!every.empty() || !main_.known().home.is_served()))
    throw error{errc::would_deadlock, "code that runs on a lane cannot read the counters of other "
                                      "lanes; ask from another thread or an unpinned actor"};
  const auto inside_a_step = [] {
    return error{errc::would_deadlock, "the counters cannot be read inside a step of the engine"};
  };
  // A reduction or a destructor can run inside a post, which holds the lane without serving it.
  if (actors::lane::served() == nullptr &&
      actors::reasons_not_to_block > (actors::on_scheduler ? 1 : 0))
    throw inside_a_step();
  every.push_back(main_.shared_from_this());
  protocols::counter_sheet sheet;
  for (const std::shared_ptr<engine>& each : every) {
    actors::lane& home = each->known().home;
    if (home.visit(
            true, [&] { home.deliver_and_settle(each->node(), actors::collect_counters{&sheet}); }))
      continue;
    if (home.has_stopped())
      throw error{errc::closed, "this node has been closed, so it has no counters"};
    throw inside_a_step();
  }
  return sheet.rows(main_.known().self, main_.known().universe);
}

void lane_table::close(deadline limit) {
  for (const std::shared_ptr<engine>& each : seal()) {
    main_.post(actors::lane_closing{});
    operation& op = each->start_close(limit);
    when_finished(op, [self = main_.shared_from_this(), &op] {
      self->post(actors::lane_closed{op.failure() != nullptr ? std::optional{*op.failure()}
                                                             : std::nullopt});
      actors::release(op);
    });
  }
}

} // namespace troupe::detail
