#pragma once

#include <memory>
#include <mutex>
#include <set>

#include <troupe/node.hpp>

#include "actors/api/cluster_session.hpp"
#include "actors/api/lane_table.hpp"
#include "actors/api/open_streams.hpp"
#include "actors/api/process_hooks.hpp"
#include "actors/api/services.hpp"
#include "actors/runtime/access.hpp"
#include "actors/runtime/progress.hpp"
#include "actors/runtime/user_executor.hpp"
#include "actors/transport/node_actor.hpp"
#include "drivers/registry.hpp"

namespace troupe::drivers {
class shared_heap;
} // namespace troupe::drivers

namespace troupe::actors {
class supervisor;
} // namespace troupe::actors

namespace troupe::detail {

/// Builds a lane, its actors and its threads, and takes them down. The engine of a node's main
/// lane owns the others. Handles keep it alive after `stop`, when all it does is refuse their
/// posts.
class engine : public std::enable_shared_from_this<engine> {
public:
  /// Makes a control plane in place of the sockets. A simulated engine starts no thread, and
  /// runs only when it is polled.
  using simulation =
      std::function<std::shared_ptr<drivers::control_plane>(drivers::control_plane::reporter)>;

  /// Lives in `host`, or in a system of its own if that is null. Without a `given` session, the
  /// engine opens its own once the settings have been accepted.
  static std::shared_ptr<engine> start(caf::actor_system* host, const node_options& options,
                                       std::optional<drivers::job_session> given = {},
                                       const simulation& simulated = {});

  /// The engine that its node has now: another one, if the node has had to join its cluster again.
  std::shared_ptr<engine> current();

  /// As `current`, and the node keeps that engine from now on.
  std::shared_ptr<engine> for_closing();

  /// Makes the engine of the node's next identity.
  std::shared_ptr<engine> renew(drivers::job_session place) const;

  /// Closes and stops an engine that is not its node's any more.
  void retire() noexcept;

  /// Sends `message` to the node actor. Returns false if the engine has stopped.
  template <class Message, class... Then>
  bool post(Message message, Then... then) noexcept {
    return lane_.post(*node_, std::move(message), then...);
  }

  /// Asks the node actor to do something at once. Returns whether it has.
  template <class Message>
  bool ask(const Message& message) noexcept {
    return lane_.ask_idle(*node_, message);
  }

  /// The same as `lane::ask_leased`.
  template <class Message, class Result, class Otherwise>
  Result ask_leased(const Message& message, Result done, Otherwise otherwise) {
    return lane_.ask_leased(*node_, message, done, otherwise);
  }

  /// As `post` for a message to a service, in its order among the operations.
  template <class Service, class Message>
  bool post_to(Message message) noexcept {
    return post(actors::forward<Service, Message>{service<Service>(), std::move(message)});
  }

  /// Starts a service, with the number that it has on the wire and any further arguments of its
  /// constructor. Every node must do so before the service first sends.
  template <class Service, class... Arguments>
  Service* add_service(std::uint8_t number, Arguments&&... arguments) {
    const actors::service_id id{number};
    if (number >= protocols::max_services || services_[id].actor || !lane_.enter())
      throw error{errc::invalid_argument, "that service's number is taken, or the node has closed"};
    auto& made = lane_.spawn<Service>(actors::service_context{known_, node_, matcher_, id},
                                      std::forward<Arguments>(arguments)...);
    services_.add(id, made, Service::traits(settings_));
    by_slot_.at(slot_of<Service>) = {&made, id};
    lane_.leave();
    return &made;
  }

  /// These actors are gone once the engine has stopped, so use them only as addresses of messages.
  template <class Service>
  Service* service() const noexcept {
    return static_cast<Service*>(by_slot_[slot_of<Service>].first);
  }
  actors::node_actor& node() const noexcept { return *node_; }
  actors::matcher& matching() const noexcept { return *matcher_; }
  actors::supervisor& supervising() const noexcept { return *supervisor_; }

  template <class Service>
  actors::service_id id_of() const noexcept {
    return by_slot_[slot_of<Service>].second;
  }

  const actors::environment& known() const noexcept { return known_; }
  actors::progress_engine& progress() noexcept { return progress_; }
  drivers::shared_heap& heap() noexcept { return *heap_; }
  drivers::control_plane& control() noexcept { return *control_; }
  open_streams& streams() noexcept { return streams_; }
  lane_table& lanes() noexcept { return lanes_; }
  cluster_session& cluster() const noexcept { return *cluster_; }
  const std::string& address() const noexcept { return address_; }
  const protocols::settings& settings() const noexcept { return settings_; }
  const node_options& options() const noexcept { return options_; }
  /// The same for the nodes of one host.
  std::uint64_t host() const noexcept { return host_; }
  /// Not 0, and unlike that of any other lane of this process.
  std::uint32_t number() const noexcept { return hooks_.number(); }
  const drivers::ticket& ticket() const noexcept { return ticket_; }
  bool spans_hosts() const noexcept { return spans_hosts_; }
  bool embedded() const noexcept { return embedded_; }

  std::shared_ptr<const group_state> world();
  std::shared_ptr<const group_state> universe();

  /// Starts to close. The operation has one reference, which is the caller's.
  operation& start_close(deadline limit);

  /// Closes, and prints what could not be sent.
  void close_and_report(deadline limit) noexcept;

  /// As `close_and_report`, and stops. While an exception unwinds past the node, the peers get only
  /// a moment.
  void shut_down() noexcept;

  /// From now on the engine neither acts nor is destroyed: in a forked child, or in a process that
  /// exits from inside it. `why` is a string literal, which ends the errors of later calls.
  void abandon(const char* why) noexcept;
  bool is_abandoned() const noexcept { return kept_for_good_ != nullptr; }
  const char* why_abandoned() const noexcept { return why_abandoned_; }

  /// Ends the threads and the actors of a node that has closed.
  void stop() noexcept;

  /// Throws `errc::name_taken` if this lane has had a handler with `key`.
  void claim_handler(std::uint64_t key, std::string_view name);

  /// Has each lane print what it waits for.
  void report_stalls();

  /// A number that no other claim of a message on this lane has.
  std::uint64_t next_claim() noexcept { return ++claims_; }

  /// Makes a further lane of this node.
  std::shared_ptr<engine> add_lane(std::string_view name, const lane_options& options);

  /// What `group_state::by` is for a group without a matcher of its own.
  std::optional<match_by> default_matching() const noexcept;

  /// A client, or a job on one host, makes its network drivers only when it needs them. Drivers
  /// that are made to reach another job need not encrypt.
  void reach_other_hosts(bool is_for_job = false);

private:
  /// What a node that is not embedded needs of CAF.
  struct own_system;

  /// Numbers the classes of services, so that finding one by its class takes no search.
  static std::size_t claim_slot() noexcept;
  template <class Service>
  static inline const std::size_t slot_of = claim_slot();

  /// What the engines of one node have in common.
  struct foundation {
    caf::actor_system* host; ///< Null if the node has a system of its own.
    std::shared_ptr<own_system> owned;
    protocols::settings settings;
    const node_options& options;
    std::shared_ptr<drivers::shared_heap> heap;
    std::shared_ptr<cluster_session> cluster;
  };

  void begin_close(operation& op, deadline limit);

  static std::shared_ptr<engine> assemble(foundation on, drivers::job_session place,
                                          const simulation& simulated);

  engine(foundation on, drivers::job_session place, std::shared_ptr<std::mutex> registering,
         const simulation& simulated);

  engine(const engine& main, protocols::lane_key key, protocols::settings settings,
         std::shared_ptr<packet_free_list> packets);

  actors::environment make_environment(caf::actor_system& system, protocols::lane_key key,
                                       std::shared_ptr<packet_free_list> packets);

  void start_trace(std::optional<drivers::trace_file> file, const engine& main,
                   std::string_view lane_name);
  void start_actors(drivers::driver_set made, collective_choices chosen);
  void add_drivers(drivers::driver_set made);

  std::shared_ptr<own_system> owned_;
  std::shared_ptr<cluster_session> cluster_;
  bool embedded_;
  bool is_simulated_;
  protocols::settings settings_;
  std::shared_ptr<drivers::shared_heap> heap_;
  node_options options_; ///< Only the makers of drivers are kept.
  drivers::ticket ticket_;
  protocols::partition_table partitions_;
  std::shared_ptr<const drivers::memories> memories_;
  std::string address_;
  bool crowded_;
  bool has_spare_processor_;
  bool spans_hosts_;
  std::uint64_t host_;
  drivers::local_place local_;
  std::shared_ptr<std::mutex> registering_;
  lane_table lanes_{*this};
  std::shared_ptr<drivers::control_plane> control_;
  alignas(128) actors::lane lane_;
  actors::node_actor* node_ = nullptr;
  actors::matcher* matcher_ = nullptr;
  actors::supervisor* supervisor_ = nullptr;
  std::array<std::pair<void*, actors::service_id>, protocols::max_services> by_slot_{};
  std::weak_ptr<engine> self_;
  actors::service_table services_;
  actors::environment known_;
  actors::user_executor users_{known_.system, lane_, progress_,
                               embedded_ && !is_simulated_ &&
                                   known_.key == protocols::lane_key::main};
  actors::user_tasks tasks_{lane_};
  actors::progress_engine progress_{lane_,     users_,   tasks_,
                                    settings_, crowded_, has_spare_processor_};
  std::once_flag networked_; ///< Passed once the network drivers have been made.
  std::once_flag stopped_;
  bool is_retired_ = false;

  open_streams streams_;

  std::atomic<std::uint64_t> claims_ = 0;
  std::mutex handlers_mutex_;
  std::set<std::uint64_t> handler_keys_;

  int exceptions_at_start_ = std::uncaught_exceptions();
  std::shared_ptr<engine> kept_for_good_; ///< This engine, once it has been abandoned.
  const char* why_abandoned_ = nullptr;
  process_hooks hooks_{*this};
};

/// Whether `troupe::configure` has seen `config`.
bool is_configured(const caf::actor_system_config& config);

} // namespace troupe::detail
