#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <absl/container/node_hash_map.h>

#include "protocols/rma/header.hpp"
#include "protocols/sorted_keys.hpp"

namespace troupe::protocols {

/// The regions of one target that an origin holds. It gives one back once the target has revoked it
/// and no access to it is unanswered.
class open_regions {
public:
  struct region {
    std::uint64_t bytes = 0;
    std::uint64_t terms = 0;
    std::optional<remote_key> key = {};
    std::shared_ptr<std::byte> mapped = {};
    std::size_t unanswered = 0;
    bool is_revoked = false;
  };

  /// Null if no access may start: the region must be opened first, or is being given back.
  const region* usable(std::uint64_t secret) noexcept {
    return recent_ != nullptr && recent_secret_ == secret ? recent_ : look_up(secret);
  }

  bool holds(std::uint64_t secret) const noexcept { return all_.contains(secret); }

  void open(std::uint64_t secret, region opened) { all_[secret] = std::move(opened); }

  void map(std::uint64_t secret, std::shared_ptr<std::byte> start) noexcept {
    if (const auto found = all_.find(secret); found != all_.end())
      found->second.mapped = std::move(start);
  }

  void unmap_all() noexcept {
    for (auto& each : all_)
      each.second.mapped.reset();
  }

  void begin_access(std::uint64_t secret) { ++all_.at(secret).unanswered; }

  // These two return whether the region must be given back now.

  bool end_access(std::uint64_t secret) {
    --all_.at(secret).unanswered;
    return drop_if_unused(secret);
  }

  bool revoke(std::uint64_t secret) {
    if (!holds(secret))
      return false;
    all_.at(secret).is_revoked = true;
    recent_ = nullptr;
    return drop_if_unused(secret);
  }

  /// Returns the secrets of all, which must be given back. No access may be unanswered.
  std::vector<std::uint64_t> drop_all() {
    std::vector<std::uint64_t> secrets = sorted_keys(all_);
    all_.clear();
    recent_ = nullptr;
    return secrets;
  }

private:
  [[gnu::noinline]] const region* look_up(std::uint64_t secret) noexcept {
    const auto found = all_.find(secret);
    if (found == all_.end() || found->second.is_revoked)
      return nullptr;
    recent_secret_ = secret;
    return recent_ = &found->second;
  }

  bool drop_if_unused(std::uint64_t secret) {
    const region& its = all_.at(secret);
    return its.is_revoked && its.unanswered == 0 && all_.erase(secret) != 0;
  }

  std::uint64_t recent_secret_ = 0;
  const region* recent_ = nullptr;
  absl::node_hash_map<std::uint64_t, region> all_;
};

} // namespace troupe::protocols
