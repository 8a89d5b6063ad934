// The items of active messages and remote memory.
//
// An origin first asks for a handler's number, or opens a region, and remembers the answer. So the
// target never refuses what follows. It releases a region once every origin has given it back.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>

#include <troupe/error.hpp>
#include <troupe/region.hpp>

#include "protocols/contexts.hpp"
#include "protocols/wire.hpp"

namespace troupe::protocols {

/// The most one-sided operations of one origin that may wait for an answer or a payload.
inline constexpr std::size_t max_unanswered = 1024;

enum class rma_kind : std::uint32_t {
  none,
  // From an origin. The target takes them in order.
  active,       ///< Holds its payload.
  long_active,  ///< `bytes` follow.
  rpc,          ///< Holds a header, and `bytes` follow.
  signal,       ///< An access of `bytes` has ended.
  put,          ///< Holds its payload.
  long_put,     ///< `bytes` follow.
  get,          ///< The result holds `bytes`.
  long_get,     ///< `bytes` follow, the other way.
  fetch_add,    ///< Adds `operand`, or does with it what a code in `expected` says.
  compare_swap, ///< Replaces `expected` with `operand`.
  flush,
  resolve,   ///< Asks for the handler whose key is `id`.
  open,      ///< Asks for `region`.
  give_back, ///< The origin has finished with `region`.
  // From a target.
  resolved, ///< `operand` is 1 if there is such a handler.
  opened,   ///< `bytes` and `operand` are as in the key, or 0. It may hold a `remote_key`.
  result, ///< Ends the one-sided operation `id`. `operand` is an atomic's find, or else any `errc`.
  revoke, ///< Asks to be given `region` back.
  refund, ///< Returns `bytes` of the window.
};

/// The first three fields travel in the item's header. An `active` has no others.
struct rma_header {
  rma_kind kind = rma_kind::none;
  std::uint32_t handler = 0;
  std::uint64_t tag = 0;
  std::uint64_t id = 0;
  std::uint64_t region = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::uint64_t operand = 0;
  std::uint64_t expected = 0;
};

constexpr std::size_t fixed_bytes(rma_kind kind) noexcept {
  return kind == rma_kind::active ? 0 : sizeof(rma_header) - offsetof(rma_header, id);
}

/// The most that a one-sided operation can hold in a packet of `packet_bytes`.
constexpr std::size_t rma_room(std::size_t packet_bytes) noexcept {
  return packet_bytes - item_bytes(fixed_bytes(rma_kind::put));
}

static_assert(rma_room(min_packet_bytes) >= max_rpc_header_bytes);

/// How the 31 bits of a brief header are shared. An `active` whose numbers fit has that header of
/// eight bytes, in place of an item's.
struct brief_format {
  static constexpr std::uint32_t mark = 1U << 31;
  static constexpr std::size_t header_bytes = 8;

  std::uint32_t tag_bits = 0;
  std::uint32_t handler_bits = 0;

  constexpr bool holds(std::uint32_t handler, std::uint64_t tag) const noexcept {
    return (tag >> tag_bits | handler >> handler_bits) == 0;
  }

  /// What two ends can both use.
  constexpr brief_format agreed_with(brief_format other) const noexcept {
    return {std::min(tag_bits, other.tag_bits), std::min(handler_bits, other.handler_bits)};
  }

  static constexpr std::size_t bytes(std::size_t held) noexcept {
    return item_bytes(held) - sizeof(item_header) + header_bytes;
  }

  /// Returns where the payload goes.
  std::byte* write(std::byte* out, std::uint32_t handler, std::uint64_t tag,
                   std::uint64_t held) const noexcept {
    const std::uint64_t word = held << 32 | mark | handler << tag_bits | tag;
    std::memcpy(out, &word, sizeof word);
    return out + header_bytes;
  }

  struct message {
    std::uint32_t handler;
    std::uint32_t tag;
    std::span<const std::byte> payload;
  };

  /// Takes the first item off `packet`, if it is brief and whole.
  std::optional<message> read(std::span<const std::byte>& packet) const noexcept {
    std::uint64_t word = 0;
    if (packet.size() >= sizeof word)
      std::memcpy(&word, packet.data(), sizeof word);
    if ((word & mark) == 0 || bytes(word >> 32) > packet.size())
      return std::nullopt;
    const std::uint32_t numbers = static_cast<std::uint32_t>(word) & ~mark;
    const auto payload = packet.subspan(header_bytes, word >> 32);
    packet = packet.subspan(bytes(payload.size()));
    return message{numbers >> tag_bits, numbers & ((1U << tag_bits) - 1), payload};
  }
};

/// The first of the two words of its control message. The second is the tag.
constexpr std::uint64_t first_word_of(const rma_header& what) noexcept {
  return std::uint64_t{what.handler} << 32 | static_cast<std::uint32_t>(what.kind);
}

/// What starts the body of its control message.
inline std::span<const std::byte> fixed_part_of(const rma_header& what) noexcept {
  return std::as_bytes(std::span{&what, 1})
      .subspan(offsetof(rma_header, id), fixed_bytes(what.kind));
}

/// Leaves in `body` what the one-sided operation holds. Nothing if it is malformed.
inline std::optional<rma_header> take_rma_header(std::uint64_t first, std::uint64_t tag,
                                                 std::span<const std::byte>& body) noexcept {
  rma_header what{static_cast<rma_kind>(first & 0xffff'ffff),
                  static_cast<std::uint32_t>(first >> 32), tag};
  if (what.kind == rma_kind::none || what.kind > rma_kind::refund ||
      body.size() < fixed_bytes(what.kind))
    return std::nullopt;
  std::memcpy(std::as_writable_bytes(std::span{&what, 1}).subspan(offsetof(rma_header, id)).data(),
              body.data(), fixed_bytes(what.kind));
  body = body.subspan(fixed_bytes(what.kind));
  return what;
}

constexpr bool is_from_target(rma_kind kind) noexcept {
  return kind == rma_kind::resolved || kind == rma_kind::opened || kind == rma_kind::result ||
         kind == rma_kind::revoke || kind == rma_kind::refund;
}

/// An origin starts no one-sided operation while its earlier ones cost this much, at a target with
/// this `credit`. Each costs what a message would that makes the target store as much.
constexpr std::uint64_t rma_credit(std::uint64_t credit) noexcept {
  return std::max<std::uint64_t>(credit, 4 * max_packet_bytes);
}

/// The key of a handler, of messages or of remote calls, in a group.
constexpr std::uint64_t handler_key(std::uint64_t name_hash, std::uint64_t context,
                                    bool for_rpc) noexcept {
  return (name_hash ^ context) << 1 | (for_rpc ? 1 : 0);
}

/// The `terms` of a region's key.
struct region_terms {
  static constexpr std::uint64_t read = 1;
  static constexpr std::uint64_t write = 2;
  static constexpr std::uint64_t atomic = 4; ///< It is one block of host memory, with both rights.
  static constexpr int copy_shift = 3;       ///< Above this are the first two again, for copies.
  static constexpr std::uint64_t objects = 32;
  static constexpr int phase_shift = 8;  ///< Above this is its address, modulo eight.
  static constexpr int kind_shift = 16;  ///< Above this is a byte for its kind of memory.
  static constexpr int index_shift = 24; ///< Above this is that memory's index.
};

/// Why an access that needs the right `wanted` is refused, if it is.
constexpr std::optional<errc> check_access(std::uint64_t size, std::uint64_t terms,
                                           std::uint64_t wanted, std::uint64_t offset,
                                           std::uint64_t bytes) noexcept {
  if (offset > size || bytes > size - offset)
    return errc::out_of_bounds;
  if ((terms & wanted) == 0)
    return errc::not_permitted;
  if (wanted == region_terms::atomic &&
      (!std::has_single_bit(bytes) || bytes > 8 ||
       (((terms >> region_terms::phase_shift) + offset) & (bytes - 1)) != 0))
    return errc::misaligned;
  return std::nullopt;
}

} // namespace troupe::protocols
