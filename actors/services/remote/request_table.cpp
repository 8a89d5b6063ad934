#include "actors/services/remote/request_table.hpp"

#include <algorithm>

namespace troupe::actors {

using protocols::peer_id;

std::optional<peer_id> request_table::pass(const caf::strong_actor_ptr& sender, caf::message_id id,
                                           peer_id from, peer_id to) {
  const auto found = asked_.find(key_of(sender, id));
  if (found == asked_.end())
    return std::nullopt;
  // Notices come from different nodes, so a later one may be the first to arrive.
  asked& request = found->second;
  request.early_passes.emplace_back(from, to);
  for (;;) {
    const auto next =
        std::ranges::find(request.early_passes, request.to, [](auto pass) { return pass.first; });
    if (next == request.early_passes.end())
      break;
    request.to = next->second;
    request.early_passes.erase(next);
  }
  request.kept = sender;
  return request.to;
}

caf::strong_actor_ptr request_table::find_sender(const caf::node_id& node, caf::actor_id id) const {
  const auto found = std::ranges::find_if(asked_, [&](const auto& entry) {
    return seam::is_of(entry.second.kept, node) && entry.second.kept->id() == id;
  });
  return found != asked_.end() ? found->second.kept : nullptr;
}

void request_table::forget_ended_senders() {
  absl::erase_if(asked_, [](const auto& entry) {
    const caf::strong_actor_ptr sender = entry.second.sender.lock();
    return sender == nullptr || sender->get()->getf(caf::abstract_actor::is_terminated_flag);
  });
}

std::vector<request_table::asked> request_table::lose(peer_id lost) {
  std::vector<asked> unanswered;
  absl::erase_if(asked_, [&](const auto& entry) {
    if (entry.second.to == lost)
      unanswered.push_back(entry.second);
    return entry.second.to == lost;
  });
  absl::erase_if(owed_, [&](const auto& entry) { return entry.second == lost; });
  return unanswered;
}

} // namespace troupe::actors
