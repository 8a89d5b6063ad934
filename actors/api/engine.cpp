#include "actors/api/engine.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/api/record_buffer.hpp"
#include "actors/runtime/operation_pool.hpp"
#include "actors/transport/completion.hpp"
#include "actors/transport/dependency_queue.hpp"
#include "actors/transport/driver_actor.hpp"
#include "actors/transport/errors.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/poller.hpp"
#include "actors/transport/supervisor.hpp"
#include "drivers/control/socket_control_plane.hpp"
#include "drivers/copies/memories.hpp"
#include "drivers/cpu_quota.hpp"
#include "drivers/environment.hpp"
#include "drivers/gpu/gpu_code.hpp"
#include "drivers/join/gather.hpp"
#include "drivers/join/open_session.hpp"
#include "drivers/limits.hpp"
#include "drivers/memory/packet_free_list.hpp"
#include "drivers/process_barrier.hpp"
#include "drivers/service_thread.hpp"
#include "drivers/shm/heap.hpp"

namespace troupe::detail {
namespace {

bool crowded(const drivers::job_session& place) {
  return place.shares_processors || place.neighbours > drivers::cpu_quota();
}

bool has_spare_processor(const drivers::job_session& place) {
  return drivers::allowed_processors() > 1 &&
         2 * place.neighbours <=
             std::min<double>(std::thread::hardware_concurrency(), drivers::cpu_quota());
}

/// A job on one host runs without /proc too, though it then cannot be merged with another.
std::uint64_t host_of(const drivers::job_session& place) try {
  return drivers::host_identity();
} catch (const std::system_error&) {
  if (place.spans_hosts() || place.service)
    throw;
  return 0;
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

engine::engine(foundation on, drivers::job_session place, std::shared_ptr<std::mutex> registering,
               const simulation& simulated)
    : owned_{std::move(on.owned)}, cluster_{std::move(on.cluster)}, embedded_{owned_ == nullptr},
      is_simulated_{simulated != nullptr}, settings_{std::move(on.settings)},
      heap_{std::move(on.heap)}, options_{.drivers = on.options.drivers,
                                          .collective_drivers = on.options.collective_drivers},
      ticket_{place.pass}, partitions_{ticket_.universe(), place.programs},
      memories_{std::make_shared<const drivers::memories>(ticket_.self(), heap_)},
      address_{place.service ? place.service->address() : ""}, crowded_{crowded(place)},
      has_spare_processor_{has_spare_processor(place)}, spans_hosts_{place.spans_hosts()},
      host_{host_of(place)}, local_{place.local_rank, place.neighbours},
      registering_(std::move(registering)),
      control_(simulated
                   ? simulated(std::bind_front(&lane_table::hear, &lanes_))
                   : std::make_shared<drivers::socket_control_plane>(
                         std::move(place), settings_, std::bind_front(&lane_table::hear, &lanes_))),
      lane_(embedded_ ? *on.host : owned_->system, settings_.delivery == "mailbox"),
      known_(make_environment(embedded_ ? *on.host : owned_->system, protocols::lane_key::main,
                              nullptr)) {
  if (known_.is_member)
    known_.serves_until = std::chrono::steady_clock::time_point{};
}

engine::engine(const engine& main, protocols::lane_key key, protocols::settings settings,
               std::shared_ptr<packet_free_list> packets)
    : cluster_{main.cluster_}, embedded_{main.embedded_},
      is_simulated_{main.is_simulated_}, settings_{std::move(settings)}, heap_{main.heap_},
      options_{main.options_}, ticket_{main.ticket_},
      partitions_{main.partitions_}, memories_{main.memories_}, crowded_{main.crowded_},
      has_spare_processor_{main.has_spare_processor_}, spans_hosts_{main.spans_hosts_},
      host_{main.host_}, local_{main.local_}, control_{main.control_},
      lane_(main.known_.system, settings_.delivery == "mailbox"),
      known_(make_environment(main.known_.system, key, std::move(packets))) {}

actors::environment engine::make_environment(caf::actor_system& system, protocols::lane_key key,
                                             std::shared_ptr<packet_free_list> packets) {
  if (packets == nullptr && settings_.alloc_default_packet_pool)
    packets = std::make_shared<packet_free_list>(settings_);
  return {self_,
          system,
          system.node(),
          lane_,
          users_,
          tasks_,
          progress_,
          *control_,
          settings_,
          ticket_.self(),
          ticket_.universe(),
          partitions_,
          host_,
          !address_.empty(),
          address_,
          key,
          std::move(packets),
          memories_};
}

void engine::start_trace(std::optional<drivers::trace_file> file, const engine& main,
                         std::string_view lane_name) {
  if (!file)
    return;
  const std::string self = partitions_.name_of(known_.self);
  lane_.trace_with(std::make_unique<actors::tracer>(
      drivers::trace_writer{std::move(*file), known_.self, known_.key, partitions_,
                            main.address_.empty() ? self : main.address_, lane_name},
      fmt::format("{}: the trace {:?}", self, settings_.trace)));
}

void engine::start_actors(drivers::driver_set made, collective_choices chosen) {
  self_ = weak_from_this();
  known_.node = node_ = &lane_.spawn<actors::node_actor>(known_, &services_);
  matcher_ = &lane_.spawn<actors::matcher>(known_, node_);
  node_->adopt(*matcher_, lane_.spawn<actors::dependency_queue>(known_, node_));
  supervisor_ = &lane_.spawn<actors::supervisor>(known_, node_, &services_);
  add_standard_services(*this, std::move(chosen), *cluster_->state());
  known_.memcpy_bandwidth = made.memcpy_bandwidth;
  known_.shares_heap = made.shares_heap;
  add_drivers(std::move(made));
  if (embedded_ && known_.key == protocols::lane_key::main)
    progress_.expect_arrivals();
  progress_.start(!is_simulated_, [this](operation& op) {
    if (!post(
            actors::follow{actors::retain(op), static_cast<std::uint8_t>(actors::follow_up::wake)}))
      actors::release(op);
  });
}

std::size_t engine::claim_slot() noexcept {
  static constinit std::atomic<std::size_t> claimed = 0;
  return claimed++;
}

/// Skips the rails that the lane has already.
void engine::add_drivers(drivers::driver_set made) {
  known_.unavailable = std::move(made.unavailable);
  for (auto& [end, for_this_host, instance, locks] : made.rails) {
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

std::shared_ptr<engine> engine::start(caf::actor_system* host, const node_options& options,
                                      std::optional<drivers::job_session> given,
                                      const simulation& simulated) {
  if (host != nullptr && !is_configured(host->config()))
    throw error{errc::cannot_join, "call troupe::configure before making the actor system"};
  drivers::fill_standard_streams();
  protocols::settings settings;
  const auto warnings = settings.read_environment(drivers::environment());
  if (host != nullptr)
    for (const auto& [name, text] : actors::seam::given_options(host->config()))
      settings.set(name, text, "troupe." + name);
  for (const auto& [name, text] : options.settings)
    settings.set(name, text, "the setting " + name);
  settings.check();
  drivers::check_driver_names(settings, options);
  settings.gpu_aware = settings.gpu_aware ? *settings.gpu_aware : drivers::has_gpu_code();
  // Registering for these barriers is quick only while the process has one thread.
  drivers::enable_process_barrier();
  drivers::enable_host_barrier();
  drivers::job_session place = given ? std::move(*given) : drivers::open_session(settings, options);
  settings.fit_to_job(place.pass.size);
  drivers::allow_descriptors_for(place.pass.size);
  // The launcher has warned already.
  if (!place.launcher && place.pass.rank == 0)
    for (const std::string& warning : warnings)
      drivers::logger{settings}.warning("{}", warning);
  // The engine's threads, with those of its own actor system and of a member.
  if (simulated == nullptr)
    drivers::require_threads((host == nullptr ? 7 : 4) + (place.service ? 2 : 0));
  const auto cluster = std::make_shared<cluster_session>();
  if (place.service)
    cluster->prepare_member(place, settings);
  const bool reports = settings.report_on_sigusr1.value_or(bool{place.launcher});
  std::shared_ptr<engine> self = assemble({host, nullptr, std::move(settings), options,
                                           std::make_shared<drivers::shared_heap>(), cluster},
                                          std::move(place), simulated);
  cluster->start(self, reports);
  // This actor of CAF's ends after the application's, while the system still works.
  if (host != nullptr && simulated == nullptr)
    host->spawn_serv()->get()->attach_functor([self] {
      const std::shared_ptr<engine> last = self->for_closing();
      last->shut_down();
      last->progress_.join();
    });
  return self;
}

std::shared_ptr<engine> engine::assemble(foundation on, drivers::job_session place,
                                         const simulation& simulated) {
  protocols::settings& settings = on.settings;
  // The detour copies twice, which pays only while sender and receiver run at the same time.
  if (crowded(place))
    settings.shm_detour = settings.shm_detour.value_or(false);
  auto registering = std::make_shared<std::mutex>();
  auto made = drivers::make_drivers({settings,
                                     on.heap,
                                     place.spans_hosts(),
                                     !settings.alloc_default_device,
                                     registering,
                                     place.service.has_value(),
                                     !place.contacts.empty(),
                                     {place.local_rank, place.neighbours}},
                                    on.options);
  collective_choices chosen{settings, on.options, made};
  if (place.pass.rank == 0)
    for (const std::string& warning : made.warnings)
      drivers::logger{settings}.warning("{}", warning);
  auto trace = drivers::trace_file::open(settings, place.pass.universe().first);
  if (on.host == nullptr && on.owned == nullptr) {
    const drivers::signals_blocked for_new_threads;
    const actors::seam::logger_returned afterwards;
    on.owned = std::make_shared<own_system>();
  }
  const bool networked = place.spans_hosts();
  std::shared_ptr<engine> self{
      new engine{std::move(on), std::move(place), std::move(registering), simulated}};
  if (networked)
    std::call_once(self->networked_, [] {});

  self->start_trace(std::move(trace), *self, "main lane");
  self->start_actors(std::move(made), std::move(chosen));
  // The main lane's failure to reach a peer must not end the links of the others.
  if (!self->settings_.alloc_default_device)
    self->control_->share();
  self->control_->start();
  return self;
}

std::shared_ptr<engine> engine::renew(drivers::job_session place) const {
  drivers::fill_standard_streams();
  return assemble(
      {embedded_ ? &known_.system : nullptr, owned_, settings_, options_, heap_, cluster_},
      std::move(place), nullptr);
}

std::shared_ptr<engine> engine::current() {
  std::shared_ptr<engine> now = known_.is_member && !is_abandoned() ? cluster_->current() : nullptr;
  return now != nullptr ? now : shared_from_this();
}

std::shared_ptr<engine> engine::for_closing() {
  if (!is_abandoned())
    cluster_->pin_engine();
  return current();
}

/// The peers have given up this identity or are about to, so unsent messages are not waited for.
void engine::retire() noexcept {
  is_retired_ = true;
  operation* const op = &start_close(std::chrono::milliseconds{20});
  progress_.wait({&op, 1}, actors::progress_engine::clock::time_point::max());
  actors::release(*op);
  stop();
  progress_.join();
}

std::shared_ptr<engine> engine::add_lane(std::string_view name, const lane_options& options) {
  if (is_abandoned())
    throw error{errc::closed, fmt::format("cannot make a lane: {}", why_abandoned())};
  drivers::fill_standard_streams();
  drivers::require_threads(1);
  protocols::settings own = settings_.specialised(protocols::resource::lane, options.settings);
  own.listen.clear();
  auto made = drivers::make_drivers({own, heap_, spans_hosts_, false, registering_,
                                     !address_.empty(), spans_hosts_ && ticket_.size > 1, local_},
                                    options_);
  collective_choices chosen{own, options_, made};
  auto trace = drivers::trace_file::open(own, ticket_.universe().first);
  return lanes_.add(name, [&](protocols::lane_key key) {
    control_->share();
    std::shared_ptr<engine> added{new engine{
        *this, key, std::move(own), options.pool ? access::free_list_of(*options.pool) : nullptr}};
    added->start_trace(std::move(trace), *this, name);
    added->start_actors(std::move(made), std::move(chosen));
    return added;
  });
}

void engine::reach_other_hosts(bool is_for_job) {
  std::call_once(networked_, [&] {
    drivers::fill_standard_streams();
    drivers::driver_set made =
        drivers::make_drivers({settings_, heap_, true, !settings_.alloc_default_device,
                               registering_, true, is_for_job, local_},
                              options_);
    if (!lane_.enter())
      return;
    add_drivers(std::move(made));
    lane_.leave();
  });
}

void engine::report_stalls() {
  lane_.post(*supervisor_, actors::report_stall{true});
  for (const std::shared_ptr<engine>& each : lanes_.all())
    each->report_stalls();
}

std::shared_ptr<const group_state> engine::world() {
  const protocols::membership& members = partitions_.of(known_.self).members;
  return std::make_shared<const group_state>(group_state{
      shared_from_this(), &known_, members, members.rank_of(known_.self), 0, default_matching()});
}

std::shared_ptr<const group_state> engine::universe() {
  return std::make_shared<const group_state>(group_state{
      shared_from_this(), &known_, ticket_.universe(), ticket_.rank, 0, default_matching()});
}

std::optional<match_by> engine::default_matching() const noexcept {
  return settings_.alloc_default_matching_engine ? std::optional{match_by::rank_and_tag}
                                                 : std::nullopt;
}

void engine::claim_handler(std::uint64_t key, std::string_view name) {
  const std::lock_guard lock{handlers_mutex_};
  if (!handler_keys_.insert(key).second)
    throw error{errc::name_taken,
                fmt::format("rank {}: this group has a handler {:?} on this lane already",
                            world()->rank, name)};
}

operation& engine::start_close(deadline limit) {
  operation& op = actors::make_operation(world(), {operation::type::close});
  op.edit_extras().deadline = limit.when();
  if (is_abandoned()) {
    actors::finish(known_, op);
  } else if (known_.key == protocols::lane_key::main && !is_retired_) {
    cluster_->hand_over_then(limit, [this, &op, limit] { begin_close(op, limit); });
    cluster_->leave_after(op, limit);
  } else {
    begin_close(op, limit);
  }
  return op;
}

void engine::begin_close(operation& op, deadline limit) {
  if (known_.key == protocols::lane_key::main)
    control_->begin_leaving();
  for (const auto& [id, each] : streams_.close())
    each->abandon();
  lanes_.close(limit);
  if (!post(actors::post_close{&op}))
    actors::finish(known_, op);
}

void engine::shut_down() noexcept {
  constexpr std::chrono::nanoseconds after_exception = std::chrono::milliseconds{500};
  close_and_report(std::uncaught_exceptions() > exceptions_at_start_
                       ? std::min(settings_.close_timeout, after_exception)
                       : settings_.close_timeout);
  stop();
}

void engine::abandon(const char* why) noexcept {
  why_abandoned_ = why;
  kept_for_good_ = weak_from_this().lock();
  lane_.freeze();
}

void engine::close_and_report(deadline limit) noexcept {
  operation* const op = &start_close(limit);
  progress_.wait({&op, 1}, actors::progress_engine::clock::time_point::max());
  if (op->failure() != nullptr)
    drivers::logger::error("{}", actors::error_of(*op).what());
  actors::release(*op);
}

void engine::stop() noexcept {
  if (is_abandoned())
    return;
  std::call_once(stopped_, [&] {
    if (known_.key == protocols::lane_key::main && !is_retired_)
      cluster_->stop();
    if (known_.key == protocols::lane_key::main)
      control_->stop();
    for (const std::shared_ptr<engine>& each : lanes_.seal())
      each->stop();
    progress_.stop();
    lane_.enter();
    tasks_.stop();
    lane_.deliver_and_settle(*node_, actors::room_made{});
    users_.stop();
    lane_.leave();
    lane_.retire();
    owned_.reset();
  });
}

} // namespace troupe::detail
