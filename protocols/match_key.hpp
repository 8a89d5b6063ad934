#pragma once

#include <cstddef>
#include <cstdint>

#include <absl/container/flat_hash_map.h>
#include <absl/numeric/int128.h>

#include "protocols/queued.hpp"

namespace troupe::protocols {

/// The part of a message, or of a receive, that matching compares.
struct match_key {
  std::uint64_t context;
  std::uint64_t tag;
  link_id link;

  bool operator==(const match_key&) const = default;
};

/// A hash by two multiplications. The default one costs as much as the rest of a match.
inline std::uint64_t mix(const match_key& key) noexcept {
  constexpr std::uint64_t golden = 0x9e37'79b9'7f4a'7c15;
  const std::uint64_t rest = (key.context + static_cast<std::uint64_t>(key.link)) * golden;
  const absl::uint128 product = absl::uint128{key.tag + rest} * golden;
  return absl::Uint128High64(product) ^ absl::Uint128Low64(product);
}

/// Which parts of a key a receive looks at.
struct match_pattern {
  std::uint64_t mask;
  bool any_source;

  bool operator==(const match_pattern&) const = default;

  static match_pattern of(const queued& receive) noexcept {
    return {receive.mask, receive.link == any_link};
  }

  /// The key of every receive of this pattern that accepts `message`.
  match_key view(const match_key& message) const noexcept {
    return {message.context, message.tag & mask, any_source ? any_link : message.link};
  }
};

inline match_key key_of(const queued& receive) noexcept {
  return {receive.context, receive.tag, receive.link};
}

inline bool accepts(const queued& receive, const match_key& message) noexcept {
  return receive.context == message.context && receive.tag == (message.tag & receive.mask) &&
         (receive.link == message.link || receive.link == any_link);
}

/// Chains by key, with no entry for an empty one. One key lives outside the hash map, because
/// most programs use the same source and tag many times in a row.
template <class Chain>
class keyed_chains {
public:
  /// The chain for `key`, which the caller must not leave empty.
  Chain& obtain(const match_key& key) {
    if (near_.empty() && (far_.empty() || !far_.contains(key)))
      near_key_ = key;
    else if (near_.empty() || near_key_ != key)
      return far_[key];
    return near_;
  }

  /// Calls `change` with the chain for `key`, if it has elements. `change` may empty it.
  template <class Change>
  void update(const match_key& key, Change change) noexcept {
    if (!near_.empty() && near_key_ == key) {
      change(near_);
    } else if (const auto found = far_.empty() ? far_.end() : far_.find(key); found != far_.end()) {
      change(found->second);
      if (found->second.empty())
        far_.erase(found);
    }
  }

  auto* front(const match_key& key) noexcept {
    decltype(near_.front()) first = nullptr;
    update(key, [&](const Chain& chain) { first = chain.front(); });
    return first;
  }

private:
  struct hash {
    std::size_t operator()(const match_key& key) const noexcept {
      constexpr std::uint64_t run = 16;
      // Abseil places a key by all but the low 7 bits, and filters by those. Stepping both keeps
      // a run of tags in neighbouring slots, and so in few cache lines.
      return mix({key.context, key.tag / run, key.link}) + key.tag % run * 129;
    }
  };

  match_key near_key_{};
  Chain near_;
  absl::flat_hash_map<match_key, Chain, hash> far_;
};

} // namespace troupe::protocols
