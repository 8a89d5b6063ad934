#include "protocols/copies/channel_graph.hpp"

#include <algorithm>

namespace troupe::copies {

void channel_graph::equip(const equipment& own) {
  if (std::exchange(equipment_, own) == own)
    return;
  own_ = advert_of(own);
  plans_.clear();
}

void channel_graph::learn(peer id, const link_figures& link, advert theirs) {
  forget(id);
  neighbours_[id] = {link, std::move(theirs)};
}

void channel_graph::forget(peer id) {
  if (neighbours_.erase(id) != 0)
    absl::erase_if(plans_, [&](const auto& each) { return each.first.to.node == id; });
}

bool channel_graph::knows(const memory_id& memory) const noexcept {
  if (memory.node == equipment_.node)
    return true;
  const auto found = neighbours_.find(memory.node);
  return found != neighbours_.end() &&
         (memory.kind != memory_kind::gpu ||
          std::ranges::count(found->second.theirs.buffers, memory) != 0);
}

const plan* channel_graph::find(const query& copy) {
  auto found = plans_.find(copy);
  if (found == plans_.end()) {
    std::vector<const advert*> adverts{&own_};
    advert between;
    if (const auto far = neighbours_.find(copy.to.node); far != neighbours_.end()) {
      between = advert_of(equipment_, far->second.link, far->first, far->second.theirs);
      adverts.insert(adverts.end(), {&between, &far->second.theirs});
    }
    if (plans_.size() >= most_plans)
      plans_.clear();
    found = plans_.emplace(copy, find_plan(adverts, copy)).first;
  }
  return found->second ? &*found->second : nullptr;
}

} // namespace troupe::copies
