// Keeps two copies of every shard on the right nodes. It holds no state that a successor would
// need.

#include <algorithm>
#include <cstdio>
#include <map>
#include <stdexcept>

#include "kv.hpp"

namespace kv {
namespace {

using namespace std::chrono_literals;

std::string store_name(troupe::peer id) {
  return "kv.store." + to_string(id);
}

/// Keeps one node's copies alive, and findable.
caf::behavior store(caf::event_based_actor* self) {
  const auto copies = std::make_shared<std::map<std::int32_t, caf::actor>>();
  self->set_down_handler([=](const caf::down_msg& down) {
    std::erase_if(*copies, [&](const auto& entry) { return entry.second == down.source; });
  });
  return {[=](caf::get_atom, std::int32_t shard) { return (*copies)[shard]; },
          [=](caf::put_atom, std::int32_t shard, const caf::actor& copy) {
            if (copy)
              self->monitor(copy);
            (*copies)[shard] = copy;
            return true;
          }};
}

class supervisor : public caf::blocking_actor {
public:
  supervisor(caf::actor_config& config, std::shared_ptr<troupe::node> node)
      : blocking_actor{config}, node_{std::move(node)} {}

  void act() override {
    router_ = system().spawn(router, node_);
    node_->watch_members(caf::actor_cast<caf::actor>(this));
    for (bool settled = true;; settled = try_to_lead()) {
      await_news(settled ? 24h : 100ms);
      while (await_news(0ms)) {
      }
    }
  }

private:
  struct site {
    troupe::member member;
    caf::actor store;
    caf::actor copy = {};
    std::int64_t version = -1;
  };

  bool await_news(std::chrono::milliseconds limit) {
    bool came = true;
    receive([](const troupe::member_joined&) {},
            [](const troupe::member_lost& lost) { std::printf("%s\n", lost.reason.c_str()); },
            [](const caf::down_msg&) {}, caf::after(limit) >> [&] { came = false; });
    return came;
  }

  /// Returns false if it is worth trying again without any news.
  bool try_to_lead() {
    try {
      if (!leads_) {
        node_->publish(router_, service_name);
        std::printf("%s supervises\n", node_->address().c_str());
      }
      leads_ = true;
      std::vector<site> sites;
      for (const troupe::member& each : node_->members())
        sites.push_back({each, node_->lookup(each.id, store_name(each.id))});
      ask<bool>(router_, caf::close_atom_v);
      for (std::int32_t shard = 0; shard < shard_count && !sites.empty(); ++shard)
        place(shard, sites);
      send(router_, caf::open_atom_v);
      return true;
    } catch (const troupe::error& failure) {
      return failure.code() == troupe::errc::name_taken;
    } catch (const std::runtime_error&) {
      return false;
    }
  }

  /// Each node has a score for each shard, and the best two get it. So few copies ever move.
  void place(std::int32_t shard, std::vector<site> sites) {
    std::ranges::sort(sites, {}, [&](const site& each) {
      return hash_of(std::to_string(shard) + to_string(each.member.id));
    });
    for (site& each : sites) {
      each.copy = ask<caf::actor>(each.store, caf::get_atom_v, shard);
      each.version = each.copy ? ask<std::int64_t>(each.copy, caf::get_atom_v) : -1;
    }
    const site newest = *std::ranges::max_element(sites, {}, &site::version);
    const std::span<site> chosen = std::span{sites}.first(std::min<std::size_t>(sites.size(), 2));
    for (site& each : chosen)
      respawn_if_absent(shard, each, newest);
    const caf::actor first = chosen[0].copy;
    const caf::actor second = chosen.size() > 1 ? chosen[1].copy : nullptr;
    if (newest.copy && newest.copy != first)
      ask<bool>(newest.copy, caf::join_atom_v, first);
    second ? ask<bool>(first, caf::join_atom_v, second) : ask<bool>(first, caf::join_atom_v);
    for (const site& each : std::span{sites}.subspan(chosen.size()))
      ask<bool>(each.store, caf::put_atom_v, shard, caf::actor{});
    for (const site& each : chosen) {
      demonitor(each.copy);
      monitor(each.copy);
    }
    send(router_, caf::update_atom_v, shard, first, second);
  }

  void respawn_if_absent(std::int32_t shard, site& at, const site& newest) {
    if (at.copy)
      return;
    at.copy = node_->remote_spawn(at.member.id, shard_type, caf::make_message());
    ask<bool>(at.store, caf::put_atom_v, shard, at.copy);
    std::printf("shard %d: spawned at %s, %s%s\n", shard, at.member.address.c_str(),
                newest.copy ? "from its copy at " : "empty",
                newest.copy ? newest.member.address.c_str() : "");
  }

  template <class Result, class... Arguments>
  Result ask(const caf::actor& whom, const Arguments&... arguments) {
    Result answer{};
    std::string problem;
    request(whom, 2 * patience, arguments...)
        .receive([&](const Result& result) { answer = result; },
                 [&](const caf::error& failure) { problem = troupe::describe(failure); });
    if (!problem.empty())
      throw std::runtime_error{problem};
    return answer;
  }

  std::shared_ptr<troupe::node> node_;
  caf::actor router_;
  bool leads_ = false;
};

} // namespace

void serve(caf::actor_system& system, const std::shared_ptr<troupe::node>& node) {
  node->publish(system.spawn(store), store_name(node->id()));
  system.spawn<supervisor>(node);
}

} // namespace kv
