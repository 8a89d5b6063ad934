#include "actors/runtime/pinned_actor.hpp"

#include "actors/runtime/lane.hpp"

namespace troupe::actors {

seam::enqueue_result pinned_actor::enqueue(caf::mailbox_element_ptr element,
                                           seam::context* /*sender*/) {
  return seam::handle::base::enqueue(std::move(element), &home_);
}

void pinned_actor::launch(seam::context* /*spawner*/, bool lazy, bool hide) {
  seam::handle::base::launch(&home_, lazy, hide);
}

pinned_actor::behavior_type pinned_actor::make_behavior() {
  return {[this](const envelope& letter) { home_.open_mail(letter); }};
}

} // namespace troupe::actors
