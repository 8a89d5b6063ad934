#pragma once

#include <map>
#include <set>

#include "actors/services/remote/actor_message.hpp"
#include "actors/services/remote/exit_watch.hpp"
#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

class name_service;

/// With `of`, the name is withdrawn only if that actor still has it.
struct withdraw_name {
  std::string name;
  std::optional<caf::actor_id> of;
};

/// Who waits for an answer: a peer, and the number of its call.
using asker = std::pair<peer, std::uint64_t>;

/// The name service's published actors, and the peers that wait for a name to appear here.
class name_table : actor_part {
public:
  name_table(const environment& known, name_service* owner) noexcept
      : actor_part{known}, owner_{owner} {}

  bool empty() const noexcept { return names_.empty(); }
  bool contains(const std::string& name) const { return names_.contains(name); }
  std::vector<std::string> all() const;

  /// Returns those who were waiting for the name.
  std::vector<asker> publish(const name_message& claim);
  void withdraw(const withdraw_name& request);

  /// The actor; or else `unknown_name` with some of the names, and then `from` goes on waiting.
  name_message seek(const asker& from, const std::string& name);
  void stop_seeking(const asker& from) { seekers_.erase(from); }
  void lose(peer id);

  /// Tells the actor with that name to quit, or else all of them.
  void dismiss(const std::optional<std::string>& only = {}) const;
  void clear() { names_.clear(); }

private:
  struct published {
    caf::strong_actor_ptr actor;
    std::set<std::string> interface;
    exit_watch watch;
  };

  name_service* owner_;
  std::map<std::string, published> names_;
  std::map<asker, std::string> seekers_;
};

} // namespace troupe::actors
