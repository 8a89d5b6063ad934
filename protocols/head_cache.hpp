// A head goes before a service's tagged message, and mostly repeats an earlier one but for a count.
// Both ends of a track remember the same few heads, so that a repeat takes a single word.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "protocols/wire.hpp"

namespace troupe::protocols {

struct message_head {
  std::uint64_t name;
  std::uint64_t count; ///< Its low half may change without making the head a new one.
  head_body body;
};

/// The heads of one direction of one track. Each end has a cache, and the two stay equal.
class head_cache {
public:
  static constexpr std::size_t most_bytes = item_bytes(sizeof(head_body));

  static constexpr bool is_repeat(std::uint64_t word) noexcept {
    return (static_cast<std::uint32_t>(word) & ~(slots - 1)) == mark;
  }

  /// Writes `head` in at most `most_bytes`, and returns its end.
  std::byte* write(std::byte* out, const message_head& head) noexcept {
    const std::uint32_t slot = slot_of(head);
    if (!repeats(head, slot)) {
      remember(head);
      return write_item(out, item_kind::head, head.name, head.count, head.body);
    }
    const std::uint64_t word = head.count << 32 | mark | slot;
    std::memcpy(out, &word, sizeof word);
    return out + sizeof word;
  }

  /// Takes an item of the kind `head`.
  message_head read(const item& whole) noexcept {
    const message_head head{whole.header.context_or_id, whole.header.tag_or_value,
                            read_body<head_body>(whole.body)};
    remember(head);
    return head;
  }

  /// Takes a word that `is_repeat`. Nothing if it names a head that has never come.
  std::optional<message_head> read(std::uint64_t word) const noexcept {
    std::optional<message_head> head = known_[word % slots];
    if (head)
      head->count = head->count >> 32 << 32 | word >> 32;
    return head;
  }

private:
  static constexpr std::uint32_t mark = 1U << 28;
  static constexpr std::uint32_t slots = 8;

  static std::uint32_t slot_of(const message_head& head) noexcept {
    std::uint64_t hash = head.name;
    for (const std::uint64_t word : head.body.bytes)
      hash = (hash + word) * 0x9e37'79b9'7f4a'7c15;
    return static_cast<std::uint32_t>(hash >> 56) % slots;
  }

  bool repeats(const message_head& head, std::uint32_t slot) const noexcept {
    const std::optional<message_head>& known = known_[slot];
    return known && known->name == head.name && known->count >> 32 == head.count >> 32 &&
           known->body == head.body;
  }

  void remember(const message_head& head) noexcept { known_[slot_of(head)] = head; }

  std::array<std::optional<message_head>, slots> known_;
};

} // namespace troupe::protocols
