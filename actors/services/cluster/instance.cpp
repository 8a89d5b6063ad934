#include "actors/services/cluster/instance.hpp"

namespace troupe::actors {

bool instance::is_over() const noexcept {
  return actor_ == nullptr || is_stopping_ || has_ended(actor_);
}

bool instance::try_enqueue(caf::mailbox_element_ptr& element, seam::context* host) {
  // Under the lock, so that no message comes after the one that asks the actor to quit.
  const std::lock_guard lock{mutex_};
  // A process that has just thawed has yet to stop its actors, so the lease is checked here too.
  if (is_over() || !home_->owner->from().membership->serves()) [[unlikely]]
    return false;
  actor_->get()->enqueue(std::move(element), host);
  return true;
}

seam::enqueue_result instance::enqueue(caf::mailbox_element_ptr element, seam::context* host) {
  if (try_enqueue(element, host)) [[likely]]
    return seam::enqueue_result(true);
  std::unique_lock lock{mutex_};
  const caf::strong_actor_ptr successor =
      successor_ != nullptr ? successor_
                            : home_->owner->follow({followed::type::role, role(), key_});
  // Handles elsewhere go on coming here after a restart, which keeps their messages in order.
  if (is_over())
    successor_ = successor;
  lock.unlock();
  follower& next = *forwarder_of<follower>(successor);
  next.forget_if([this](const caf::strong_actor_ptr& target, peer /*owner*/) {
    return target.get() == ctrl();
  });
  return next.enqueue(std::move(element), host);
}

bool instance::begin_stopping() {
  const std::lock_guard lock{mutex_};
  return !std::exchange(is_stopping_, true);
}

void instance::stop(bool is_graceful) {
  std::unique_lock lock{mutex_};
  const caf::strong_actor_ptr actor = actor_;
  lock.unlock();
  if (actor != nullptr)
    is_graceful ? dismiss(actor) : kill(actor);
}

void instance::note_end() {
  caf::strong_actor_ptr ended;
  const std::lock_guard lock{mutex_};
  ended.swap(actor_);
}

bool instance::is_stopping() {
  const std::lock_guard lock{mutex_};
  return is_stopping_;
}

bool instance::has_actor() {
  const std::lock_guard lock{mutex_};
  return actor_ != nullptr;
}

} // namespace troupe::actors
