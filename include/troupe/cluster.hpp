// Actors that a cluster places, restarts and finds. See docs/clusters.md.
#pragma once

#include <chrono>

#include <troupe/actors.hpp>

namespace troupe {

/// After which exits an actor is restarted, as in OTP.
enum class restart : std::uint8_t {
  permanent, ///< All.
  transient, ///< Those with an error other than `user_shutdown`.
  temporary, ///< None.
};

/// When a singleton or an entity that has ended is started again.
struct restart_policy {
  restart when = restart::transient;
  /// After more failures than this within `period`, the actor stays down for a period.
  int max_restarts = 3;
  std::chrono::nanoseconds period = std::chrono::seconds{5};
};

/// What a factory is told of the actor that it is to spawn.
struct activation {
  std::string key = {}; ///< An entity's; empty for a singleton.
  /// The number of the view under which the actor starts. A later activation on another member has
  /// a higher number, so this is a fencing token: a store that refuses lower numbers is safe from
  /// an old activation that has been frozen.
  std::uint64_t view = 0;
};

/// Options of `cluster::subscribe`.
struct subscribe_options {
  /// The most messages of the topic that the subscriber may leave unread.
  std::size_t queue = 100'000;
};

namespace detail {
class directory;
} // namespace detail

/// A node's handle to the singletons, entities, names and topics of one cluster. It is cheap to
/// copy, any thread or actor may use it, and no call blocks. Names and keys have 1 to 1,024 bytes.
class cluster {
public:
  /// The cluster that `member` belongs to. Throws `errc::invalid_argument` if it is in none.
  explicit cluster(const node& member);

  /// The cluster at `addresses`, separated by commas. `client` connects to one of them when it
  /// needs to, and to another when that fails.
  cluster(const node& client, std::string_view addresses);

  /// Offers to run the singleton `name`, which runs on one of the members that offer to.
  /// `spawn(activation)` returns an actor of this system, or throws.
  template <class Factory>
  void add_singleton(std::string_view name, Factory spawn,
                     const restart_policy& policy = {restart::permanent}) const {
    add(kind::singleton, name, erased(std::move(spawn)), policy);
  }

  /// Offers to run a share of the entities of `type`, each of which starts on its first message.
  template <class Factory>
  void add_entity_type(std::string_view type, Factory spawn,
                       const restart_policy& policy = {}) const {
    add(kind::entity, type, erased(std::move(spawn)), policy);
  }

  /// A handle to the singleton `name`, which follows it through restarts and moves.
  template <class Handle = caf::actor>
  Handle singleton(std::string_view name) const {
    return follow<Handle>(kind::singleton, name, {});
  }

  /// A handle to the entity of `type` with `key`, which follows it through restarts and moves.
  template <class Handle = caf::actor>
  Handle entity(std::string_view type, std::string_view key) const {
    return follow<Handle>(kind::entity, type, key);
  }

  /// A handle to whichever actor is published as `name` when a message is sent.
  template <class Handle = caf::actor>
  Handle named(std::string_view name) const {
    return follow<Handle>(kind::name, name, {});
  }

  /// What is sent to this handle goes to every subscriber of the topic.
  caf::actor topic(std::string_view name) const {
    return follow<caf::actor>(kind::topic, name, {});
  }

  /// Sends `subscriber` the messages of `topic`, and keeps it alive until it quits or unsubscribes.
  /// It is sent `subscribed` once every member knows of the subscription.
  template <class Handle>
  void subscribe(std::string_view topic, const Handle& subscriber,
                 const subscribe_options& options = {}) const {
    set_subscription(topic, caf::actor_cast<caf::strong_actor_ptr>(subscriber), options);
  }

  /// Ends a subscription. Messages that are on their way may still arrive.
  template <class Handle>
  void unsubscribe(std::string_view topic, const Handle& subscriber) const {
    set_subscription(topic, caf::actor_cast<caf::strong_actor_ptr>(subscriber), std::nullopt);
  }

private:
  enum class kind : std::uint8_t { singleton, entity, name, topic };

  struct factory {
    std::function<caf::strong_actor_ptr(const activation&)> spawn;
    std::set<std::string> interface;
  };

  template <class Factory>
  factory erased(Factory spawn) const {
    using handle = std::invoke_result_t<Factory&, const activation&>;
    return {[spawn = std::move(spawn)](const activation& what) mutable {
              return caf::actor_cast<caf::strong_actor_ptr>(spawn(what));
            },
            system().message_types<handle>()};
  }

  template <class Handle>
  Handle follow(kind what, std::string_view name, std::string_view key) const {
    static const std::set<std::string> interface = system().message_types<Handle>();
    return caf::actor_cast<Handle>(follow(what, name, key, interface));
  }

  caf::actor_system& system() const;
  void add(kind what, std::string_view name, factory made, const restart_policy& policy) const;
  caf::strong_actor_ptr follow(kind what, std::string_view name, std::string_view key,
                               const std::set<std::string>& interface) const;
  void set_subscription(std::string_view topic, const caf::strong_actor_ptr& subscriber,
                        std::optional<subscribe_options> options) const;

  std::shared_ptr<detail::directory> directory_;
};

} // namespace troupe
