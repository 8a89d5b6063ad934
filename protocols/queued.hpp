#pragma once

#include <cstdint>

#include <troupe/driver.hpp>

#include "protocols/chain.hpp"

namespace troupe::protocols {

/// Stands for every link in a receive.
inline constexpr link_id any_link{0xffff'ffff};

inline constexpr std::uint64_t whole_tag = ~std::uint64_t{0};

/// What the protocols see of a send or a receive. It waits in one queue at a time.
struct queued {
  chain_hook<queued> hook;
  std::uint64_t context = 0; ///< Keeps groups and scopes apart.
  std::uint64_t tag = 0;
  std::uint64_t mask = whole_tag;
  std::uint64_t order = 0; ///< Set by the queue: lower is older.
  link_id link = any_link;
  int priority = 0;
};

struct hook_of_queued {
  chain_hook<queued>& operator()(queued& element) const noexcept { return element.hook; }
};

using queue = chain<queued, hook_of_queued>;

} // namespace troupe::protocols
