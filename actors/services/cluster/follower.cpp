#include "actors/services/cluster/follower.hpp"

#include <thread>

#include <fmt/format.h>

#include "actors/services/cluster/instance.hpp"
#include "actors/services/remote/proxy.hpp"
#include "protocols/cluster/placement.hpp"

namespace troupe::actors {

std::string followed::describe() const {
  if (kind != type::role)
    return fmt::format("the {} {:?}", kind == type::name ? "actor named" : "topic", name);
  return clusters::is_singleton(name)
             ? clusters::describe_role(name)
             : fmt::format("the entity {:?} of the type {:?}", key, clusters::name_in(name));
}

follower::~follower() {
  owner_->forget(what_);
}

seam::enqueue_result follower::enqueue(caf::mailbox_element_ptr element, seam::context* host) {
  std::unique_lock lock{mutex_};
  if (waiting_ == nullptr && target_ != nullptr && !has_ended(target_)) [[likely]] {
    if (is_local_ && static_cast<instance*>(target_->get())->try_enqueue(element, host))
      return seam::enqueue_result(true);
    // A blocking sender may poll the lane inside this call, and so must hold no lock.
    const caf::strong_actor_ptr target = target_;
    const int unawaited = element->mid.is_request() ? 0 : 1;
    senders_ += unawaited;
    lock.unlock();
    target->get()->enqueue(std::move(element), host);
    senders_ -= unawaited;
    return seam::enqueue_result(true);
  }
  const bool is_first = waiting_ == nullptr;
  if (is_first)
    waiting_ = std::make_unique<std::deque<caf::mailbox_element_ptr>>();
  if (waiting_->size() < most_waiting)
    waiting_->push_back(std::exchange(element, nullptr));
  lock.unlock();
  if (element != nullptr)
    bounce(*element,
           {errc::limit_exceeded,
            fmt::format("{} messages wait while it is found, which is the limit", most_waiting)},
           true);
  else if (is_first)
    owner_->locate(ctrl());
  return seam::enqueue_result(true);
}

void follower::forget_if(absl::FunctionRef<bool(const caf::strong_actor_ptr&, peer)> is_stale) {
  caf::strong_actor_ptr stale;
  const std::lock_guard lock{mutex_};
  if (target_ != nullptr && is_stale(target_, target_owner_))
    stale.swap(target_);
}

void follower::leave(std::optional<peer> owner) {
  bool has_left = false;
  forget_if([&](const caf::strong_actor_ptr& /*target*/, peer its) {
    return has_left = owner.value_or(its) == its;
  });
  while (has_left && senders_ != 0)
    std::this_thread::yield();
}

bool follower::awaits_locator() {
  const std::lock_guard lock{mutex_};
  return waiting_ != nullptr;
}

/// Later messages join the queue until it is empty, so that none overtakes.
bool follower::deliver_to(const caf::strong_actor_ptr& target, peer owner) {
  caf::strong_actor_ptr before = target;
  std::unique_lock lock{mutex_};
  before.swap(target_);
  target_owner_ = owner;
  is_local_ = forwarder_of<instance>(target_) != nullptr;
  while (target_ != nullptr && !has_ended(target) && !waiting_->empty()) {
    caf::mailbox_element_ptr next = std::move(waiting_->front());
    waiting_->pop_front();
    lock.unlock();
    target->get()->enqueue(std::move(next), nullptr);
    lock.lock();
  }
  if (waiting_->empty())
    waiting_.reset();
  return waiting_ == nullptr;
}

bool follower::refuse(const protocols::fault& why, refusal how) {
  std::vector<caf::mailbox_element_ptr> refused;
  std::unique_lock lock{mutex_};
  for (caf::mailbox_element_ptr& each : *waiting_)
    if (how != refusal::of_requests || each->mid.is_request())
      refused.push_back(std::exchange(each, nullptr));
  std::erase(*waiting_, nullptr);
  const bool is_empty = waiting_->empty();
  if (is_empty)
    waiting_.reset();
  lock.unlock();
  for (const caf::mailbox_element_ptr& each : refused)
    bounce(*each, why, how == refusal::of_all);
  return is_empty;
}

void follower::bounce(caf::mailbox_element& element, const protocols::fault& why,
                      bool tells_sender) const {
  const fault whole{why.code, fmt::format("cannot reach {}: {}", what_.describe(), why.cause)};
  if (element.mid.is_request() ||
      (tells_sender && element.sender != nullptr && !has_ended(element.sender)))
    send_error(element.sender, element.mid, to_caf_error(whole), nullptr);
  else
    owner_->warn_once(whole);
}

} // namespace troupe::actors
