#include "drivers/nic/post_queue.hpp"

#include "protocols/peer.hpp"

namespace troupe::drivers {

using protocols::index_of;

bool post_queue::try_post(work& item) {
  const std::size_t link = index_of(item.link);
  if (link >= has_posted_.size())
    has_posted_.resize(link + 1);
  const bool taken = nic_.post(item, ended_);
  has_posted_[link] = has_posted_[link] || taken;
  return taken;
}

void post_queue::post(work& item) {
  if (waiting_.contains(item.link) || !try_post(item))
    waiting_[item.link].items.push_back(&item);
}

void post_queue::post_receive(work& item) {
  if (!nic_.post(item, ended_))
    receives_.push_back(&item);
}

void post_queue::retry() {
  while (!receives_.empty() && nic_.post(*receives_.back(), ended_))
    receives_.pop_back();
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    auto& [link, waiting] = *next++;
    while (!waiting.items.empty() && try_post(*waiting.items.front()))
      waiting.items.pop_front();
    if (waiting.items.empty())
      waiting_.erase(link_id{link});
    else if (!has_posted_[index_of(link)] && clock::now() - waiting.since > connect_timeout_)
      drop(link, "timed out while connecting");
  }
}

void post_queue::drop(link_id link, const char* why) {
  if (index_of(link) < has_posted_.size())
    has_posted_[index_of(link)] = false;
  if (const auto dropped = waiting_.extract(link))
    for (work* const item : dropped.mapped().items)
      ended_.push_back({item, why});
}

} // namespace troupe::drivers
