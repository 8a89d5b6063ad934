#pragma once

#include "actors/services/cluster/directory.hpp"

namespace troupe::actors {

/// What the instances of one role share.
struct instance_home {
  std::shared_ptr<detail::directory> owner;
  std::string role;
};

/// The address of a singleton or an entity on the member that runs it. Once that actor is being
/// stopped or has ended, messages go on to its successor, so a handover loses none.
class instance final : public forwarder {
public:
  instance(caf::actor_config& config, std::shared_ptr<const instance_home> home, std::string key,
           caf::strong_actor_ptr actor)
      : forwarder{config}, home_{std::move(home)}, key_{std::move(key)}, actor_{std::move(actor)} {}

  using caf::abstract_actor::enqueue;
  seam::enqueue_result enqueue(caf::mailbox_element_ptr element, seam::context* host) override;

  /// Takes the message only if the actor can have it. It never passes it on.
  bool try_enqueue(caf::mailbox_element_ptr& element, seam::context* host);

  const std::string& role() const noexcept { return home_->role; }
  const std::string& key() const noexcept { return key_; }

  /// The actor gets no more messages. Returns false if that was so already.
  bool begin_stopping();

  /// Asks the actor to quit after the messages that it has; or ends it at once.
  void stop(bool is_graceful);

  /// For the actor's own exit, on whichever thread that is.
  void note_end();

  bool is_stopping();
  bool has_actor();

private:
  bool is_over() const noexcept;

  const std::shared_ptr<const instance_home> home_;
  const std::string key_;
  std::mutex mutex_;
  caf::strong_actor_ptr actor_; ///< Until it has ended.
  caf::strong_actor_ptr successor_;
  bool is_stopping_ = false;
};

} // namespace troupe::actors
