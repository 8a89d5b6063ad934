#include "actors/engine.hpp"

#include <fmt/format.h>

#include "actors/completion.hpp"
#include "actors/driver_actor.hpp"
#include "actors/matcher.hpp"
#include "actors/operation_pool.hpp"
#include "actors/poller.hpp"
#include "drivers/cpu_quota.hpp"
#include "drivers/environment.hpp"
#include "drivers/process_barrier.hpp"
#include "drivers/registry.hpp"
#include "drivers/service_thread.hpp"
#include "drivers/shm/heap.hpp"

namespace troupe::detail {
namespace {

bool crowded(const drivers::ticket& pass) {
  return pass.size > pass.processors || pass.size > drivers::cpu_quota();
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
               drivers::seat place)
    : owned_{std::move(owned)}, embedded_{owned_ == nullptr}, settings_{std::move(settings)},
      heap_{std::move(heap)}, pass_{place.pass}, lane_{system, settings_.delivery == "mailbox"},
      known_{lane_, pace_, control_, settings_, pass_.self()}, pace_{known_, crowded(pass_)},
      control_{std::move(place),
               {[this](protocols::peer_id id, drivers::card card) {
                  post(actors::card_received{id, std::move(card)});
                },
                [this](protocols::peer_id id, protocols::loss why) {
                  post(actors::peer_gone{id, std::move(why)});
                }}} {}

std::shared_ptr<engine> engine::start(caf::actor_system* host, const node_options& options,
                                      const std::function<drivers::seat()>& take_seat) {
  if (host != nullptr && !is_configured(host->config()))
    throw error{errc::cannot_join, "call troupe::configure before making the actor system"};
  protocols::settings settings;
  const auto warnings = settings.read_environment(drivers::environment());
  if (host != nullptr)
    for (const auto& [name, text] : actors::seam::given_options(host->config()))
      settings.set(name, text, "troupe." + name);
  for (const auto& [name, text] : options.settings)
    settings.set(name, text, "the setting " + name);
  auto heap = std::make_shared<drivers::shared_heap>();
  auto made = drivers::make_drivers({settings, heap}, options);
  drivers::seat place = take_seat();
  // The launcher has warned already.
  if (!place.launcher && place.pass.rank == 0)
    for (const std::string& warning : warnings)
      fmt::print(stderr, "troupe: {}\n", warning);

  // Quick only while the process has one thread.
  drivers::enable_process_barrier();
  std::shared_ptr<own_system> owned;
  if (host == nullptr) {
    const drivers::signals_blocked for_new_threads;
    owned = std::make_shared<own_system>();
  }
  caf::actor_system& system = host != nullptr ? *host : owned->system;
  std::shared_ptr<engine> self{
      new engine{system, std::move(owned), std::move(settings), std::move(heap), std::move(place)}};

  actors::lane& home = self->lane_;
  actors::directory& known = self->known_;
  known.node = &home.spawn<actors::node_actor>(known);
  known.matching = &home.spawn<actors::matcher>(known);
  known.drivers.reserve(made.size()); // Actors keep pointers to the entries.
  for (auto& [name, instance] : made) {
    auto& entry = known.drivers.emplace_back(
        actors::driver_entry{name, normalised(instance->declare()), instance->latency()});
    entry.polled_by = &home.spawn<actors::poller>(known, &instance->source(), &entry);
    entry.actor = &home.spawn<actors::driver_actor>(known, std::move(instance), &entry);
  }
  self->pace_.start();
  self->control_.start();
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
  operation* const op = &start_close(settings_.close_timeout);
  pace_.wait({&op, 1}, actors::progress::clock::time_point::max());
  if (op->failure() != nullptr)
    fmt::print(stderr, "troupe: {}\n", actors::error_of(*op).what());
  actors::release(*op);
  stop();
}

void engine::stop() noexcept {
  std::call_once(stopped_, [&] {
    control_.stop();
    pace_.stop();
    lane_.retire();
    owned_.reset();
  });
}

} // namespace troupe::detail
