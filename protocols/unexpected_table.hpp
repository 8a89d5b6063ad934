#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "protocols/match_key.hpp"
#include "protocols/wire.hpp"

namespace troupe::protocols {

/// How many patterns with a partial mask get an index. The four without one always do.
inline constexpr std::size_t indexed_masks = 2;

/// A message that no receive has taken yet. Its body follows it in memory.
struct unexpected {
  /// Its place among all messages, then among those of each pattern that is indexed.
  std::array<chain_hook<unexpected>, 1 + 4 + indexed_masks> hooks;
  match_key key;
  std::uint32_t body_bytes;
  item_kind kind;
  bool is_claimed; ///< It counts as matched, so its sender cannot withdraw it.

  std::span<const std::byte> body() const noexcept {
    return {reinterpret_cast<const std::byte*>(this + 1), body_bytes};
  }
};

/// Owns the messages that wait for a receive. A receive finds its own in constant time, unless
/// its mask is partial and came too late for an index: then it scans them in order of arrival.
class unexpected_table {
public:
  /// If `linear`, it keeps no index, and every receive scans.
  explicit unexpected_table(bool linear = false) noexcept : linear_{linear} {}
  unexpected_table(const unexpected_table&) = delete;
  unexpected_table& operator=(const unexpected_table&) = delete;
  ~unexpected_table();

  bool empty() const noexcept { return all_.empty(); }

  /// Stores a copy of `body`.
  unexpected& add(const match_key& key, item_kind kind, std::span<const std::byte> body);

  /// The oldest message that `receive` accepts, if there is one.
  unexpected* find(const queued& receive);

  bool has_any_from(link_id link) const noexcept;

  /// Oldest first.
  std::vector<unexpected*> all() const;

  /// The messages of one context, oldest first.
  std::vector<unexpected*> all_of(std::uint64_t context) const;

  std::size_t index_count() const noexcept { return indexes_.size(); }

  /// Destroys `message`.
  void remove(unexpected& message) noexcept;

private:
  struct hook_at {
    std::size_t index = 0;

    chain_hook<unexpected>& operator()(unexpected& message) const noexcept {
      return message.hooks[index];
    }
  };

  using message_chain = chain<unexpected, hook_at>;

  /// Built when a receive first needs it, so that programs pay only for the wildcards they use.
  struct index {
    match_pattern pattern;
    hook_at hook;
    keyed_chains<message_chain> chains = {};
  };

  /// Records come in sizes that double, so that freed ones fit later messages.
  static constexpr std::size_t smallest_record = 192;
  static constexpr std::size_t record_sizes = 10;
  static constexpr std::size_t most_free_bytes = std::size_t{4} << 20;

  static std::size_t size_class(std::size_t body_bytes) noexcept;
  index* index_for(match_pattern pattern);

  message_chain all_;
  bool linear_;
  std::vector<index> indexes_;
  std::size_t masks_ = 0; ///< The indexes with a partial mask.
  std::array<unexpected*, record_sizes> free_lists_{};
  std::size_t free_bytes_ = 0;
};

} // namespace troupe::protocols
