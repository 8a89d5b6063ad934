#include "actors/services/cluster/client_table.hpp"

#include "actors/services/remote/proxy.hpp"

namespace troupe::actors {
namespace {

/// A member that thaws may read what a client sent long ago, when that client has moved to another
/// member. So this forwarder closes for good when the lease ends, or those old messages would
/// arrive after newer ones.
class client_forwarder final : public forwarder {
public:
  client_forwarder(caf::actor_config& config, std::shared_ptr<membership_state> member,
                   caf::strong_actor_ptr handle)
      : forwarder{config}, member_{std::move(member)}, handle_{std::move(handle)} {}

  using caf::abstract_actor::enqueue;

  seam::enqueue_result enqueue(caf::mailbox_element_ptr element, seam::context* host) override {
    if (member_->serves() && member_->identity() == opened_by_ && !is_closed_) [[likely]]
      return handle_->get()->enqueue(std::move(element), host);
    if (element->mid.is_request())
      send_error(element->sender, element->mid, to_caf_error(outside_majority(opened_by_)), host);
    if (!is_closed_.exchange(true))
      end();
    return seam::enqueue_result(true);
  }

private:
  const std::shared_ptr<membership_state> member_;
  const caf::strong_actor_ptr handle_;
  const peer opened_by_ = member_->identity();
  std::atomic<bool> is_closed_ = false;
};

} // namespace

bool client_table::add(const caf::strong_actor_ptr& locator) {
  if (locator == nullptr || locators_.contains(locator->address()) || !owner_.add_sender())
    return false;
  locators_.emplace(locator->address(), caf::actor_cast<caf::actor>(locator));
  self_.monitor(locator);
  return true;
}

void client_table::remove(const caf::actor_addr& locator) {
  if (locators_.erase(locator) != 0)
    owner_.remove_sender();
}

caf::strong_actor_ptr client_table::make_handle_for_client(caf::strong_actor_ptr handle) const {
  return make_forwarder<client_forwarder>(self_.system(), owner_.from().membership,
                                          std::move(handle));
}

void client_table::send_away() {
  // They subscribe again elsewhere, and must get nothing twice.
  owner_.topics().unsubscribe_clients();
  for (auto& each : locators_)
    if (const caf::actor locator = std::exchange(each.second, nullptr))
      self_.request(locator, caf::infinite, caf::close_atom_v)
          .then([this, which = each.first](bool /*has_gone*/) { remove(which); },
                [this, which = each.first](const caf::error& /*why*/) { remove(which); });
}

void client_table::clear() {
  while (!locators_.empty())
    remove(caf::actor_addr{locators_.begin()->first});
}

} // namespace troupe::actors
