#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <set>

#include <absl/functional/function_ref.h>

#include "actors/services/cluster/forwarder.hpp"
#include "protocols/fault.hpp"

namespace troupe::detail {
class directory;
} // namespace troupe::detail

namespace troupe::actors {

/// What a handle follows.
struct followed {
  enum class type : std::uint8_t { role, name, topic };

  type kind = type::role;
  std::string name; ///< Of a role, as a view has it.
  std::string key = {};
  /// The interface that the actor must have. Without it, an earlier handle has checked the
  /// messages.
  std::optional<std::set<std::string>> interface = {};

  /// For people: `the entity "7" of the type "account"`.
  std::string describe() const;
};

/// A handle that follows an actor. Messages wait here while the directory's locator finds the
/// actor.
class follower final : public forwarder {
public:
  static constexpr std::size_t most_waiting = 100'000;

  follower(caf::actor_config& config, std::shared_ptr<detail::directory> owner, followed what)
      : forwarder{config}, owner_{std::move(owner)}, what_{std::move(what)} {}
  ~follower() override;

  using caf::abstract_actor::enqueue;
  seam::enqueue_result enqueue(caf::mailbox_element_ptr element, seam::context* host) override;

  const followed& what() const noexcept { return what_; }

  /// Has the next message look for the actor again, if `is_stale` is true of the current target.
  void forget_if(absl::FunctionRef<bool(const caf::strong_actor_ptr&, peer owner)> is_stale);

  /// For the locator. Forgets the target if the member `owner` has it, or in any case without an
  /// `owner`. Then waits for the threads that are sending the target a message.
  void leave(std::optional<peer> owner);

  bool awaits_locator();

  // For the locator. Each returns whether no message waits any more.

  /// Passes the messages on. `owner` is the member that has the actor, if that is known.
  bool deliver_to(const caf::strong_actor_ptr& target, peer owner);

  enum class refusal : std::uint8_t {
    of_requests, ///< The other messages go on waiting.
    dropping,    ///< The others are dropped, as for a node that is dead.
    of_all,
  };

  bool refuse(const protocols::fault& why, refusal how);

private:
  void bounce(caf::mailbox_element& element, const protocols::fault& why, bool tells_sender) const;

  const std::shared_ptr<detail::directory> owner_;
  const followed what_;
  std::atomic<int> senders_ = 0;
  std::mutex mutex_;
  caf::strong_actor_ptr target_;
  peer target_owner_{};
  bool is_local_ = false;                                         ///< The target is an `instance`.
  std::unique_ptr<std::deque<caf::mailbox_element_ptr>> waiting_; ///< While the locator has it.
};

} // namespace troupe::actors
