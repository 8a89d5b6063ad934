// The main lane's part in the others: making them, passing on their news, counting and closing
// them.

#include <fmt/format.h>

#include "actors/api/engine.hpp"
#include "actors/api/sequels.hpp"
#include "actors/runtime/blocking.hpp"
#include "actors/runtime/operation_pool.hpp"
#include "drivers/limits.hpp"
#include "protocols/name_hash.hpp"

namespace troupe::detail {
namespace {

using drivers::control_plane;
using protocols::lane_key;

std::optional<lane_key> addressee_of(const control_plane::news& what) {
  if (const auto* const endpoint = std::get_if<drivers::endpoint_address>(&what))
    return endpoint->lane;
  if (const auto* const word = std::get_if<control_plane::confirmed>(&what))
    return word->lane;
  if (const auto* const end = std::get_if<control_plane::lane_ended>(&what))
    return end->lane;
  if (const auto* const made = std::get_if<control_plane::socket_made>(&what))
    return made->lane;
  return std::nullopt;
}

} // namespace

std::shared_ptr<engine> engine::add_lane(std::string_view name, const lane_options& options) {
  if (is_parents())
    throw error{errc::closed, "cannot make a lane: the node is the parent process's"};
  drivers::fill_standard_streams();
  drivers::require_threads(1);
  protocols::settings own = settings_.specialised(protocols::resource::lane, options.settings);
  own.listen.clear();
  auto made = drivers::make_drivers({own, heap_, spans_hosts_, false, registering_,
                                     !address_.empty(), spans_hosts_ && pass_.size > 1},
                                    options_);
  collective_choices chosen{own, options_, made};
  auto trace = drivers::trace_file::open(own, pass_.universe().first);
  const lane_key key{protocols::name_hash(name) | 1};

  const std::lock_guard lock{lanes_mutex_};
  const auto refusal = [&](errc code, const std::string& why) {
    return error{code,
                 fmt::format("rank {}: cannot make the lane {:?}: {}", world()->rank, name, why)};
  };
  if (lanes_ended_)
    throw refusal(errc::closed, "this node has been closed");
  if (lanes_.contains(key))
    throw refusal(errc::name_taken, "there is one already");
  if (lanes_.size() == max_lanes)
    throw refusal(errc::limit_exceeded, fmt::format("there are {}, which is the limit", max_lanes));
  control_->share();
  std::shared_ptr<engine> added{new engine{
      *this, key, std::move(own), options.pool ? access::free_list_of(*options.pool) : nullptr}};
  added->start_trace(std::move(trace), *this, name);
  added->start_actors(std::move(made), std::move(chosen), std::nullopt, std::nullopt);
  lanes_.emplace(key, added);
  while (auto early = early_news_.extract(key))
    added->pass_on(early.mapped().first, std::move(early.mapped().second));
  for (const auto& [id, why] : losses_)
    added->pass_on(id, why);
  return added;
}

void engine::hear(protocols::peer_id id, control_plane::news what) {
  const std::optional<lane_key> key = addressee_of(what);
  if (key == lane_key::main)
    return pass_on(id, std::move(what));
  std::unique_lock lock{lanes_mutex_};
  if (key) {
    if (const auto found = lanes_.find(*key); found != lanes_.end())
      found->second->pass_on(id, std::move(what));
    else
      early_news_.emplace(*key, std::pair{id, std::move(what)});
    return;
  }
  const auto* const why = std::get_if<protocols::loss>(&what);
  for (const auto& each : lanes_)
    why != nullptr ? each.second->pass_on(id, *why)
                   : each.second->pass_on(id, std::get<control_plane::reached>(what));
  if (why != nullptr) {
    std::erase_if(early_news_, [&](const auto& each) { return each.second.first == id; });
    if (known_.universe.contains(id) && (!losses_.contains(id) || losses_.at(id).how < why->how))
      losses_.insert_or_assign(id, *why);
  }
  lock.unlock();
  pass_on(id, std::move(what));
}

void engine::pass_on(protocols::peer_id id, control_plane::news what) {
  if (auto* const peer = std::get_if<control_plane::reached>(&what))
    post(actors::peer_reached{id, std::move(peer->routes)});
  else if (auto* const endpoint = std::get_if<drivers::endpoint_address>(&what))
    post(actors::address_received{id, std::move(*endpoint)});
  else if (auto* const why = std::get_if<protocols::loss>(&what))
    post(actors::peer_gone{id, std::move(*why)});
  else if (auto* const end = std::get_if<control_plane::lane_ended>(&what))
    post(actors::peer_gone{id, std::move(end->why)});
  else if (auto* const made = std::get_if<control_plane::socket_made>(&what))
    post(actors::socket_made{id, made->rail, std::move(made->socket), std::move(made->failure)});
  else
    post(actors::peer_ready{id});
}

std::vector<traffic_counter> engine::counters() {
  std::vector<std::shared_ptr<engine>> all = other_lanes(false);
  if (actors::lane::served() != nullptr && (!all.empty() || !lane_.is_served()))
    throw error{errc::would_deadlock, "code that runs on a lane cannot read the counters of other "
                                      "lanes; ask from another thread or an unpinned actor"};
  const auto inside_a_step = [] {
    return error{errc::would_deadlock, "the counters cannot be read inside a step of the engine"};
  };
  // A reduction or a destructor can run inside a post, which holds the lane without serving it.
  if (actors::lane::served() == nullptr &&
      actors::reasons_not_to_block > (actors::on_scheduler ? 1 : 0))
    throw inside_a_step();
  all.push_back(shared_from_this());
  protocols::counter_sheet sheet;
  for (const std::shared_ptr<engine>& each : all) {
    actors::lane& home = each->lane_;
    if (home.visit(true, [&] { home.see_through(*each->node_, actors::collect_counters{&sheet}); }))
      continue;
    if (home.has_stopped())
      throw error{errc::closed, "this node has been closed, so it has no counters"};
    throw inside_a_step();
  }
  return sheet.rows(known_.self, known_.universe);
}

void engine::report_stalls() {
  post(actors::report_stall{true});
  for (const std::shared_ptr<engine>& each : other_lanes(false))
    each->post(actors::report_stall{true});
}

std::vector<std::shared_ptr<engine>> engine::other_lanes(bool are_last) {
  const std::lock_guard lock{lanes_mutex_};
  lanes_ended_ |= are_last;
  std::vector<std::shared_ptr<engine>> all;
  all.reserve(lanes_.size());
  for (const auto& each : lanes_)
    all.push_back(each.second);
  return all;
}

/// They close side by side with this one, which lets go of the control sockets after the last.
void engine::close_lanes(deadline limit) {
  for (const std::shared_ptr<engine>& each : other_lanes(true)) {
    post(actors::lane_closing{});
    operation& op = each->start_close(limit);
    when_finished(op, [self = shared_from_this(), &op] {
      self->post(actors::lane_closed{op.failure() != nullptr ? std::optional{*op.failure()}
                                                             : std::nullopt});
      actors::release(op);
    });
  }
}

} // namespace troupe::detail
