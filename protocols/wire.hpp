// The packets of the small track. A packet is a sequence of items: a header, then a body padded to
// eight bytes. Numbers are little-endian.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

#include <troupe/driver.hpp>
#include <troupe/error.hpp>

#include "protocols/contexts.hpp"

namespace troupe::protocols {

static_assert(std::endian::native == std::endian::little);

/// Covers items, the handshake and shared memory. Peers with different versions refuse each other.
inline constexpr std::uint32_t wire_version = 6;

/// Holds a message of 64 KiB with its header.
inline constexpr std::size_t max_packet_bytes = 65 << 10;

/// A driver must carry packets this long, which hold any item but an eager message.
inline constexpr std::size_t min_packet_bytes = 256;

/// The most rails that one link uses.
inline constexpr std::size_t max_rails = 4;

enum class item_kind : std::uint32_t {
  // These match a receive. The header holds the context and the tag.
  eager = 1,   ///< The body is the message.
  rts = 2,     ///< The body is an `rts`.
  failure = 3, ///< The body is a `failure_notice`, which fails the receive.
  // These control a rendezvous. The header holds the RTS's id and a value.
  cts = 4,       ///< The body is a `cts`. The value is as for `done`.
  done = 5,      ///< A piece needs nothing more. The value is how many pieces there are.
  withdraw = 6,  ///< The sender wants to cancel.
  withdrawn = 7, ///< Answers `withdraw`: the message was unmatched, and is gone.
  declined = 8,  ///< The receiver will never have it. The value is the `errc` that says why.
  written = 9,   ///< The piece on rail `value` has been written.
  // These concern the link.
  credit = 10, ///< Returns `value` bytes of credit.
  fence = 11,  ///< The sender is about to hang up, and asks whether all has arrived.
  fenced = 12, ///< Answers `fence`: all has arrived.
  head = 13,   ///< The two words and the body of a `message_head`, which is to be remembered.
  offer = 17,  ///< Matches a receive, as `eager` does. The body starts with an `offer`.

  // These have no body. `outcome` and `given_up` hold an RTS's id, and an `errc` or 0.
  outcome = 24,  ///< Follows the pieces if the RTS `has_outcome`: whether they are good.
  given_up = 25, ///< The receive that matched the RTS has failed.
  finished = 26, ///< The sender is closing, and will offer no further message.
};

/// Whether a client may send an item that belongs to no context or service. It may not send
/// `written`, which ahead of the payload would deliver the buffer's old contents.
constexpr bool is_open_to_clients(item_kind kind) noexcept {
  using enum item_kind;
  constexpr std::array open{cts,      done,   withdraw, withdrawn, declined, outcome,
                            given_up, credit, fence,    fenced,    finished};
  return std::ranges::find(open, kind) != open.end();
}

/// Names a service on the wire. It is below `max_services`.
enum class service_id : std::uint8_t {};

inline constexpr std::size_t max_services = 32;

/// The `item_kind` of a control message, decoded. The header's last two fields are the service's.
struct control_kind {
  static constexpr std::uint32_t mark = 1U << 30;

  service_id service;
  bool has_more = false;         ///< The message goes on in the service's next item.
  std::uint8_t header_bytes = 0; ///< These start the body, and are not counted as traffic.

  constexpr item_kind encode() const noexcept {
    return item_kind{mark | static_cast<std::uint32_t>(service) | std::uint32_t{header_bytes} << 8 |
                     (has_more ? 1U << 16 : 0)};
  }

  static constexpr bool covers(item_kind kind) noexcept {
    return (static_cast<std::uint32_t>(kind) & ~0x1ff1fU) == mark;
  }

  static constexpr control_kind decode(item_kind kind) noexcept {
    const auto bits = static_cast<std::uint32_t>(kind);
    return {static_cast<service_id>(bits), (bits & 1U << 16) != 0,
            static_cast<std::uint8_t>(bits >> 8)};
  }
};

/// Whether a context is a group's. Its collectives have odd ones, and services small ones.
constexpr bool is_of_a_group(std::uint64_t context) noexcept {
  return context == 0 || (context % 2 == 0 && context >= 256);
}

struct item_header {
  item_kind kind;
  std::uint32_t body_bytes;
  std::uint64_t context_or_id;
  std::uint64_t tag_or_value;
};

constexpr std::size_t padded(std::size_t body_bytes) noexcept {
  return (body_bytes + 7) & ~std::size_t{7};
}

/// An eager message in the context of the one before it has this word in place of a header.
struct short_eager {
  static constexpr std::uint32_t mark = 1U << 29;
  static constexpr std::uint32_t most_bytes = 0xffff;

  static constexpr bool holds(std::uint64_t tag, std::uint64_t bytes) noexcept {
    return tag >> 32 == 0 && bytes <= most_bytes;
  }

  /// A number or two, whose message takes half a cache line.
  static constexpr std::uint32_t most_tiny_bytes = 16;

  static constexpr bool is_tiny(std::uint64_t tag, std::uint64_t bytes) noexcept {
    return tag >> 32 == 0 && bytes <= most_tiny_bytes;
  }

  static constexpr bool covers(std::uint64_t word) noexcept {
    return (static_cast<std::uint32_t>(word) & ~most_bytes) == mark;
  }

  static constexpr std::uint64_t word_of(std::uint64_t tag, std::uint64_t bytes) noexcept {
    return tag << 32 | mark | bytes;
  }

  struct message {
    std::uint64_t tag;
    std::span<const std::byte> payload;

    std::size_t wire_bytes() const noexcept {
      return padded(sizeof(std::uint64_t) + payload.size());
    }
  };

  /// Returns whether `packet` starts with a whole short eager message.
  [[gnu::always_inline]] static bool read(std::span<const std::byte> packet,
                                          message& first) noexcept {
    return read_header(packet, first) && first.payload.size() <= most_bytes &&
           first.wire_bytes() <= packet.size();
  }

  /// Returns whether `packet` is one tiny message.
  [[gnu::always_inline]] static bool read_tiny(std::span<const std::byte> packet,
                                               message& only) noexcept {
    return read_header(packet, only) && only.payload.size() <= most_tiny_bytes &&
           only.wire_bytes() == packet.size();
  }

private:
  /// An item of any other kind seems longer than `most_bytes`.
  [[gnu::always_inline]] static bool read_header(std::span<const std::byte> packet,
                                                 message& first) noexcept {
    std::uint64_t word = 0;
    if (packet.size() < sizeof word) [[unlikely]]
      return false;
    std::memcpy(&word, packet.data(), sizeof word);
    const std::uint32_t bytes = static_cast<std::uint32_t>(word) - mark;
    first = {word >> 32, {packet.data() + sizeof word, bytes}};
    return true;
  }
};

/// Offers a message whose payload stays with the sender until a receive matches.
struct rts {
  // Beside the rails, `writable` has these bits.
  static constexpr std::uint32_t has_outcome = 1U << 29; ///< The sender may yet report a failure.
  static constexpr std::uint32_t one_block = 1U << 30;   ///< A planned copy could fetch it.
  static constexpr std::uint32_t staged = 1U << 31; ///< In GPU memory that a rail cannot reach.

  std::uint64_t id; ///< Its highest bit is clear.
  std::uint64_t bytes;
  std::uint32_t readable;                 ///< A bit for each rail on which the payload can be read.
  std::uint32_t writable;                 ///< A bit for each rail on which the sender can write it.
  std::array<remote_key, max_rails> keys; ///< Those after the last readable rail's are not sent.

  std::size_t wire_bytes() const noexcept {
    return offsetof(rts, keys) + std::bit_width(readable) * sizeof(remote_key);
  }
};

/// Asks for one piece of an announced payload, on one rail.
struct cts {
  std::uint64_t offset;
  std::uint64_t bytes;
  std::uint32_t rail;
  std::uint32_t keyed; ///< 1 to have it written with `key`; 0 to have it streamed, and no key sent.
  remote_key key;

  std::size_t wire_bytes() const noexcept {
    return offsetof(cts, key) + keyed * sizeof(remote_key);
  }
};

/// Offers a message whose payload a service will bring, by its own means, once a receive matches.
struct offer {
  std::uint64_t service;
  std::uint64_t id;
  std::uint64_t bytes;
};

/// Offers a multicast, and gives its recipient a place in the tree that the payload comes down.
struct relay_order {
  static constexpr std::uint32_t max_segments = 256;

  std::uint64_t service; ///< It starts as an `offer` does.
  std::uint64_t id;      ///< The tag of the first segment. The others follow on.
  std::uint64_t bytes;
  std::uint32_t segments;
  std::uint32_t children;
  std::array<std::uint64_t, 21> peers; ///< The parent, and up to log2(max_job_size) children.

  std::size_t wire_bytes() const noexcept {
    return offsetof(relay_order, peers) + (std::size_t{1} + children) * sizeof(std::uint64_t);
  }

  bool is_possible() const noexcept {
    return children < peers.size() && segments - 1 < max_segments;
  }
};

/// An error code from a peer. A number that is out of range becomes `peer_lost`.
constexpr errc errc_from(std::uint64_t code) noexcept {
  return code >= 1 && code <= std::numeric_limits<std::underlying_type_t<errc>>::max()
             ? static_cast<errc>(code)
             : errc::peer_lost;
}

/// Takes the place of a segment that has not reached its sender.
struct failure_notice {
  std::uint64_t code; ///< An `errc`.
  std::uint64_t peer; ///< The node at which the failure began.
};

/// What a service says of the tagged message that follows in the same packet, besides two words.
struct head_body {
  std::uint64_t service;
  std::array<std::uint64_t, 4> bytes;

  bool operator==(const head_body&) const = default;
};

/// An item without a body.
struct control_item {
  item_kind kind;
  std::uint64_t id;
  std::uint64_t value = 0;
};

constexpr std::size_t item_bytes(std::size_t body_bytes) noexcept {
  return sizeof(item_header) + padded(body_bytes);
}

static_assert(item_bytes(sizeof(rts)) <= min_packet_bytes);
static_assert(item_bytes(sizeof(relay_order)) <= min_packet_bytes);

/// Writes a header at `out`, and returns where the body goes.
inline std::byte* write_header(std::byte* out, const item_header& header) noexcept {
  // Field by field: a copy of the whole would first be put together on the stack.
  std::memcpy(out + offsetof(item_header, kind), &header.kind, 4);
  std::memcpy(out + offsetof(item_header, body_bytes), &header.body_bytes, 4);
  std::memcpy(out + offsetof(item_header, context_or_id), &header.context_or_id, 8);
  std::memcpy(out + offsetof(item_header, tag_or_value), &header.tag_or_value, 8);
  return out + sizeof header;
}

/// Writes an item with the first `bytes` of `body`, and returns its end.
template <class Body>
std::byte* write_item(std::byte* out, item_kind kind, std::uint64_t context, std::uint64_t tag,
                      const Body& body, std::size_t bytes = sizeof(Body)) noexcept {
  std::memcpy(write_header(out, {kind, static_cast<std::uint32_t>(bytes), context, tag}), &body,
              bytes);
  return out + item_bytes(bytes);
}

/// Reads a `Body`. Any bytes of it that `body` lacks are zero.
template <class Body>
Body read_body(std::span<const std::byte> body) noexcept {
  Body value{};
  std::memcpy(&value, body.data(), std::min(body.size(), sizeof value));
  return value;
}

template <class Body>
bool is_whole(std::span<const std::byte> body) noexcept {
  return body.size() <= sizeof(Body) && body.size() == read_body<Body>(body).wire_bytes();
}

struct item {
  item_header header;
  std::span<const std::byte> body;
};

/// Takes the first item off `packet`. Returns false if it is malformed. The header is read once,
/// since a peer that shares the memory could change it between two reads.
inline bool read_item(std::span<const std::byte>& packet, item& out) noexcept {
  if (packet.size() < sizeof(item_header))
    return false;
  std::memcpy(&out.header, packet.data(), sizeof out.header);
  const std::size_t body_bytes = out.header.body_bytes;
  if (item_bytes(body_bytes) > packet.size())
    return false;
  out.body = packet.subspan(sizeof(item_header), body_bytes);
  packet = packet.subspan(item_bytes(body_bytes));
  if (out.header.kind == item_kind::eager) [[likely]]
    return item_bytes(body_bytes) <= max_packet_bytes;
  if (control_kind::covers(out.header.kind))
    return item_bytes(body_bytes) <= max_packet_bytes &&
           body_bytes >= control_kind::decode(out.header.kind).header_bytes;
  if (out.header.kind == item_kind::rts)
    return is_whole<rts>(out.body) && read_body<rts>(out.body).id >> 63 == 0;
  if (out.header.kind == item_kind::cts)
    return is_whole<cts>(out.body);
  if (out.header.kind == item_kind::offer)
    return body_bytes >= sizeof(offer) && item_bytes(body_bytes) <= min_packet_bytes;
  if (out.header.kind == item_kind::head)
    return body_bytes == sizeof(head_body);
  if (out.header.kind == item_kind::failure)
    return body_bytes == sizeof(failure_notice);
  return ((out.header.kind >= item_kind::done && out.header.kind <= item_kind::fenced) ||
          (out.header.kind >= item_kind::outcome && out.header.kind <= item_kind::finished)) &&
         body_bytes == 0;
}

} // namespace troupe::protocols
