// Where singletons and entities run, and when they may start there.
#pragma once

#include <bitset>
#include <string_view>

#include "protocols/cluster/view.hpp"

namespace troupe::clusters {

/// Entities move by the shard. A singleton has only shard 0.
inline constexpr std::size_t shard_count = 1024;

/// What members offer to host, as a view names it.
std::string singleton_role(std::string_view name);
std::string entity_role(std::string_view type);
bool is_singleton(std::string_view role) noexcept;

/// For people: `the singleton "clock"`, or `the entity type "account"`.
std::string describe_role(std::string_view role);

/// The name that was given to `singleton_role` or `entity_role`.
std::string_view name_in(std::string_view role) noexcept;

std::size_t shard_of(std::string_view role, std::string_view key) noexcept;

/// A singleton stays with the member that offered first. Each shard of entities goes to the member
/// with the highest score for it, so a change moves only the shards of those who come or go.
std::optional<peer> owner_of(const view& current, const std::string& role, std::size_t shard);

/// The shards of one role that one member may run.
///
/// Each host tells the others when it has stopped all that a view gives to somebody else. A member
/// takes up a shard once all have said so for its own view. None of them can take that shard in a
/// later view until this member has released it in turn, or has lost its lease for good.
class handover {
public:
  handover(std::string role, peer self) : role_{std::move(role)}, self_{self} {}

  void set_view(const view& current);
  void note_released(peer host, std::uint64_t view_number);

  bool owns(std::size_t shard) const noexcept { return owned_[shard]; }
  bool may_run(std::size_t shard) const noexcept { return held_[shard]; }

  /// The other hosts in the present view.
  const std::vector<peer>& others() const noexcept { return others_; }

private:
  void take_up();

  std::string role_;
  peer self_;
  std::uint64_t number_ = 0;
  std::vector<peer> others_;
  std::map<peer, std::uint64_t> released_;
  std::bitset<shard_count> owned_;
  std::bitset<shard_count> held_;
};

} // namespace troupe::clusters
