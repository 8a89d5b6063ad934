#pragma once

#include <map>
#include <set>

#include "actors/services/cluster/membership_state.hpp"
#include "actors/transport/lane_actor.hpp"
#include "drivers/control/job.hpp"
#include "protocols/report.hpp"

namespace troupe::actors {

/// The cluster has agreed on a view.
struct view_installed {
  std::shared_ptr<const clusters::view> current;
  std::map<peer, drivers::ip_endpoint> reached_at; ///< For those that have answered a call.
};

/// The members and the clients that the name service deals with.
class member_table : actor_part {
public:
  struct change {
    std::vector<peer> joined;
    std::vector<peer> to_greet;          ///< The younger of two members opens their link.
    std::map<peer, std::string> removed; ///< Each with its `name_of` as a member.
  };

  member_table(const environment& known, membership_state& state) noexcept
      : actor_part{known}, state_{state} {}

  const std::map<peer, std::string>& members() const noexcept { return addresses_; }
  std::string name_of(peer id) const;

  /// Whether it is a member whose link has ended. It may be alive, and have names.
  bool is_unlinked(peer id) const noexcept { return unlinked_.contains(id); }

  void add_client(peer id) { clients_.insert(id); }
  bool is_client(peer id) const noexcept { return clients_.contains(id); }
  const std::set<peer>& clients() const noexcept { return clients_; }

  change install(const view_installed& news);
  void note_link_end(peer id);

  /// Takes the members with those identities or addresses for dead, or says why not.
  std::optional<fault> declare_dead(const std::set<std::string>& names) const;

  protocols::node_report describe(const protocols::traffic& so_far) const;

private:
  membership_state& state_;
  std::map<peer, std::string> addresses_;
  std::set<peer> unlinked_;
  std::set<peer> clients_;
};

} // namespace troupe::actors
