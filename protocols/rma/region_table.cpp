#include "protocols/rma/region_table.hpp"

namespace troupe::protocols {

void region_table::expose(std::uint64_t secret, std::uint64_t bytes, std::uint64_t terms) {
  regions_.emplace(secret, region{bytes, terms});
}

const region_table::region* region_table::find(std::uint64_t secret) const noexcept {
  const auto found = regions_.find(secret);
  return found != regions_.end() ? &found->second : nullptr;
}

bool region_table::open(link_id link, std::uint64_t secret, const std::optional<remote_key>& key) {
  origin& from = origins_[link];
  const auto found = regions_.find(secret);
  if (found != regions_.end() && !found->second.is_released && !from.is_leaving && !from.is_lost &&
      found->second.holders.emplace(link, key).second)
    return from.held.insert(secret).second;
  if (key && !from.is_lost)
    actions_.push_back({action::kind::close_key, link, secret, *key});
  return false;
}

bool region_table::allows(link_id link, const rma_header& access,
                          std::uint64_t bytes) const noexcept {
  const bool is_atomic =
      access.kind == rma_kind::fetch_add || access.kind == rma_kind::compare_swap;
  const bool puts = access.kind == rma_kind::put || access.kind == rma_kind::long_put;
  const std::uint64_t plain_right = puts ? region_terms::write : region_terms::read;
  const region* const its = find(access.region);
  return its != nullptr && its->holders.contains(link) &&
         !check_access(its->bytes, its->terms, is_atomic ? region_terms::atomic : plain_right,
                       access.offset, bytes);
}

void region_table::give_back(link_id link, std::uint64_t secret) {
  if (origin& from = origins_[link]; from.held.contains(secret))
    from.returned.insert(secret);
}

void region_table::take_back(link_id link, absl::FunctionRef<bool(std::uint64_t secret)> needs) {
  origin& from = origins_[link];
  std::erase_if(from.returned, [&](std::uint64_t secret) {
    if (needs(secret))
      return false;
    const std::optional<remote_key> key = regions_.at(secret).holders.extract(link).mapped();
    from.held.erase(secret);
    if (key && !from.is_lost)
      actions_.push_back({action::kind::close_key, link, secret, *key});
    free_if_unheld(secret);
    if (from.is_leaving && from.held.empty() && !from.is_lost)
      actions_.push_back({action::kind::link_clear, link});
    return true;
  });
}

const region_table::region* region_table::lend(std::uint64_t secret) noexcept {
  const auto found = regions_.find(secret);
  if (found == regions_.end() || found->second.is_released)
    return nullptr;
  ++found->second.loans;
  return &found->second;
}

void region_table::end_loan(std::uint64_t secret) {
  --regions_.at(secret).loans;
  free_if_unheld(secret);
}

void region_table::release(std::uint64_t secret) {
  const auto found = regions_.find(secret);
  if (found == regions_.end() || std::exchange(found->second.is_released, true))
    return;
  for (const auto& each : found->second.holders)
    actions_.push_back({action::kind::revoke, each.first, secret});
  free_if_unheld(secret);
}

void region_table::release_all() {
  for (auto next = regions_.begin(); next != regions_.end();)
    release((next++)->first);
}

void region_table::leave(link_id link) {
  origin& from = origins_[link];
  from.is_leaving = true;
  if (from.held.empty())
    actions_.push_back({action::kind::link_clear, link});
  for (const std::uint64_t secret : from.held)
    if (!regions_.at(secret).is_released)
      actions_.push_back({action::kind::revoke, link, secret});
}

void region_table::lose(link_id link) {
  origin& from = origins_[link];
  from.is_lost = true;
  from.returned = from.held;
}

void region_table::free_if_unheld(std::uint64_t secret) {
  const auto found = regions_.find(secret);
  if (!found->second.is_released || !found->second.holders.empty() || found->second.loans != 0)
    return;
  regions_.erase(found);
  actions_.push_back({action::kind::free, {}, secret});
}

} // namespace troupe::protocols
