#include "actors/engine.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/completion.hpp"
#include "actors/driver_actor.hpp"
#include "actors/matcher.hpp"
#include "actors/operation_pool.hpp"
#include "actors/poller.hpp"
#include "actors/remote/postmaster.hpp"
#include "actors/remote/registrar.hpp"
#include "drivers/cpu_quota.hpp"
#include "drivers/environment.hpp"
#include "drivers/join/take_seat.hpp"
#include "drivers/process_barrier.hpp"
#include "drivers/registry.hpp"
#include "drivers/service_thread.hpp"
#include "drivers/shm/heap.hpp"

namespace troupe::detail {
namespace {

bool crowded(const drivers::seat& place) {
  return place.shares_processors || place.neighbours > drivers::cpu_quota();
}

} // namespace

struct engine::own_system {
  static caf::actor_system_config& minimal(caf::actor_system_config& config) {
    actors::seam::prepare(config);
    actors::seam::make_minimal(config);
    return config;
  }

  caf::actor_system_config config;
  caf::actor_system system{minimal(config)};
};

engine::engine(caf::actor_system& system, std::shared_ptr<own_system> owned,
               protocols::settings settings, std::shared_ptr<drivers::shared_heap> heap,
               drivers::seat place, node_options options)
    : owned_{std::move(owned)}, embedded_{owned_ == nullptr}, settings_{std::move(settings)},
      heap_{std::move(heap)}, options_{.drivers = std::move(options.drivers)}, pass_{place.pass},
      address_{place.service ? place.service->address() : ""},
      lane_{system, settings_.delivery == "mailbox"}, known_{*this,
                                                             system,
                                                             system.node(),
                                                             lane_,
                                                             guests_,
                                                             pace_,
                                                             control_,
                                                             settings_,
                                                             pass_.self(),
                                                             pass_.world(),
                                                             place.service.has_value()},
      guests_{known_}, pace_{known_, crowded(place)}, control_{
                                                          std::move(place),
                                                          settings_.connect_timeout,
                                                          std::bind_front(&engine::hear, this)} {}

/// Passes over the rails that it has already.
void engine::add_drivers(drivers::driver_set made) {
  known_.unavailable = std::move(made.unavailable);
  for (auto& [end, for_this_host, instance] : made.rails) {
    const auto is_same = [&rail = end](const actors::driver_entry& each) {
      return each.end.name == rail.name && each.end.traits.address == rail.traits.address;
    };
    if (std::ranges::any_of(known_.drivers, is_same))
      continue;
    auto& entry = known_.drivers.emplace_back(
        actors::driver_entry{end, normalised(instance->declare()), for_this_host});
    entry.polled_by = &lane_.spawn<actors::poller>(known_, &instance->source(), &entry);
    entry.actor = &lane_.spawn<actors::driver_actor>(known_, std::move(instance), &entry);
  }
}

void engine::hear(protocols::peer_id id, drivers::switchboard::news what) {
  if (auto* const peer = std::get_if<drivers::switchboard::reached>(&what))
    post(actors::peer_reached{id, std::move(peer->routes)});
  else if (auto* const card = std::get_if<drivers::card>(&what))
    post(actors::card_received{id, std::move(*card)});
  else if (auto* const why = std::get_if<protocols::loss>(&what))
    post(actors::peer_gone{id, std::move(*why)});
  else
    post(actors::peer_ready{id});
}

std::shared_ptr<engine> engine::start(caf::actor_system* host, const node_options& options,
                                      std::optional<drivers::seat> given) {
  if (host != nullptr && !is_configured(host->config()))
    throw error{errc::cannot_join, "call troupe::configure before making the actor system"};
  protocols::settings settings;
  const auto warnings = settings.read_environment(drivers::environment());
  if (host != nullptr)
    for (const auto& [name, text] : actors::seam::given_options(host->config()))
      settings.set(name, text, "troupe." + name);
  for (const auto& [name, text] : options.settings)
    settings.set(name, text, "the setting " + name);
  drivers::check_driver_names(settings, options);
  // Quick only while the process has one thread.
  drivers::enable_process_barrier();
  drivers::seat place = given ? std::move(*given) : drivers::take_seat(settings, options);
  auto heap = std::make_shared<drivers::shared_heap>();
  auto made = drivers::make_drivers({settings, heap, place.spans_hosts()}, options);
  // The launcher has warned already.
  if (!place.launcher && place.pass.rank == 0)
    for (const std::string& warning : warnings)
      fmt::print(stderr, "troupe: {}\n", warning);

  std::shared_ptr<own_system> owned;
  if (host == nullptr) {
    const drivers::signals_blocked for_new_threads;
    const actors::seam::logger_returned afterwards;
    owned = std::make_shared<own_system>();
  }
  caf::actor_system& system = host != nullptr ? *host : owned->system;
  const auto own = place.service;
  const auto sponsor = place.sponsor;
  const bool networked = place.spans_hosts();
  std::shared_ptr<engine> self{new engine{system, std::move(owned), std::move(settings),
                                          std::move(heap), std::move(place), options}};
  if (networked)
    std::call_once(self->networked_, [] {});

  actors::lane& home = self->lane_;
  actors::directory& known = self->known_;
  known.node = &home.spawn<actors::node_actor>(known);
  known.matching = &home.spawn<actors::matcher>(known);
  known.post = &home.spawn<actors::postmaster>(known);
  known.names = &home.spawn<actors::registrar>(known, own, sponsor);
  self->add_drivers(std::move(made));
  self->pace_.start();
  self->control_.start();
  if (own)
    self->join_cluster(*own);
  // This actor of CAF's ends after the application's, while the system still works.
  if (host != nullptr)
    host->spawn_serv()->get()->attach_functor([self] { self->shut_down(); });
  return self;
}

std::shared_ptr<const group_state> engine::world() {
  return std::make_shared<const group_state>(
      group_state{shared_from_this(), pass_.world(), pass_.rank, 0});
}

operation& engine::start_close(deadline limit) {
  operation& op = actors::make_operation(world(), {operation::type::close});
  op.elaborate().deadline = limit.when();
  if (!post(actors::post_close{&op}))
    actors::finish(known_, op);
  return op;
}

void engine::shut_down() noexcept {
  close_and_report(settings_.close_timeout);
  stop();
}

void engine::close_and_report(deadline limit) noexcept {
  operation* const op = &start_close(limit);
  pace_.wait({&op, 1}, actors::progress::clock::time_point::max());
  if (op->failure() != nullptr)
    fmt::print(stderr, "troupe: {}\n", actors::error_of(*op).what());
  actors::release(*op);
}

void engine::stop() noexcept {
  std::call_once(stopped_, [&] {
    termination_.reset();
    stopping_.ring();
    {
      const std::lock_guard lock{searches_mutex_};
      searches_ended_ = true;
      searches_.clear();
    }
    control_.stop();
    pace_.stop();
    lane_.enter();
    guests_.stop();
    lane_.leave();
    lane_.retire();
    owned_.reset();
  });
}

} // namespace troupe::detail
