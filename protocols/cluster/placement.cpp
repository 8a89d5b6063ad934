#include "protocols/cluster/placement.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "protocols/name_hash.hpp"

namespace troupe::clusters {
namespace {

constexpr char singleton_mark = 's';
constexpr char entity_mark = 'e';

/// The hosts of `role` that are not draining.
std::vector<peer> takers_of(const view& current, const std::string& role) {
  const auto found = current.hosts.find(role);
  std::vector<peer> takers = found != current.hosts.end() ? found->second : std::vector<peer>{};
  for (const member_entry& each : current.members)
    if (each.is_draining)
      std::erase(takers, each.id);
  return takers;
}

std::optional<peer> choose(const std::vector<peer>& takers, std::string_view role,
                           std::size_t shard) {
  if (takers.empty() || is_singleton(role))
    return takers.empty() ? std::nullopt : std::optional{takers.front()};
  return std::ranges::max(takers, {}, [&](peer each) {
    return protocols::name_hash({reinterpret_cast<const char*>(&each), sizeof each}, shard);
  });
}

} // namespace

std::string singleton_role(std::string_view name) {
  return singleton_mark + std::string{name};
}

std::string entity_role(std::string_view type) {
  return entity_mark + std::string{type};
}

bool is_singleton(std::string_view role) noexcept {
  return role.starts_with(singleton_mark);
}

std::string_view name_in(std::string_view role) noexcept {
  return role.substr(std::min<std::size_t>(1, role.size()));
}

std::string describe_role(std::string_view role) {
  return fmt::format("the {} {:?}", is_singleton(role) ? "singleton" : "entity type",
                     name_in(role));
}

std::size_t shard_of(std::string_view role, std::string_view key) noexcept {
  return is_singleton(role) ? 0 : protocols::name_hash(key) % shard_count;
}

std::optional<peer> owner_of(const view& current, const std::string& role, std::size_t shard) {
  return choose(takers_of(current, role), role, shard);
}

void handover::set_view(const view& current) {
  number_ = current.number;
  const auto hosts = current.hosts.find(role_);
  others_ = hosts != current.hosts.end() ? hosts->second : std::vector<peer>{};
  std::erase(others_, self_);
  // A newer view may have a host that this one lacks.
  std::erase_if(released_, [&](const auto& each) { return each.second < number_; });
  const std::vector<peer> takers = takers_of(current, role_);
  for (std::size_t shard = 0; shard < (is_singleton(role_) ? 1 : shard_count); ++shard)
    owned_[shard] = choose(takers, role_, shard) == self_;
  held_ &= owned_;
  take_up();
}

void handover::note_released(peer host, std::uint64_t view_number) {
  released_[host] = std::max(released_[host], view_number);
  take_up();
}

void handover::take_up() {
  if (std::ranges::all_of(others_, [&](peer each) {
        return released_.contains(each) && released_.at(each) == number_;
      }))
    held_ = owned_;
}

} // namespace troupe::clusters
