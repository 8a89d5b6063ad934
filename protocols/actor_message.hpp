// The bytes of what users' actors send each other, and of what two nodes say about their actors.
//
// An actor message is a header, its content, and a table of the handles that it mentions. It
// travels as a control message, whose second word is a 64-bit label. Long runs of bytes are
// attachments: tagged messages in a context of their own, in the order of their actor messages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "protocols/contexts.hpp"
#include "protocols/peer.hpp"

namespace troupe::protocols {

/// A node numbers each actor that it shows to a peer: its own by CAF's id, and others above that.
/// Each mention of a number pins the actor once, which keeps it alive until the peer releases it.
enum class message_kind : std::uint16_t {
  hello = 1,    ///< Comes first. `target` is CAF's major version, and the content its node id.
  message = 2,  ///< From `sender` to `target`. The label is CAF's message id.
  link = 3,     ///< `sender` has linked to `target`.
  unlink = 4,   ///< `sender` has unlinked from `target`.
  ended = 5,    ///< The writer's actor `target` has ended. The content is the reason.
  release = 6,  ///< Returns `label` pins on `target`.
  forget = 7,   ///< As `release`, and the writer no longer wants `ended` for the actor.
  read = 8,     ///< `target` has taken messages that cost `label` from its mailbox.
  adopt = 9,    ///< A third node has passed on `target`, and the writer asks for a pin of its own.
  adopted = 10, ///< Answers `adopt`, in order. The label is how many pins it gives.
  /// Between name services. `target` is a `name_message_kind`, and the label numbers a call. The
  /// content is two lists of values, and `sender` the length of the first.
  name_message = 11,
  passed = 12, ///< The request of `target`, with the id `label`, has gone on to the peer `sender`.
};

enum class sender_form : std::uint16_t {
  none,
  own,    ///< `sender` is an actor of the writer's.
  listed, ///< The sender is the first handle in the table.
};

struct message_header {
  message_kind kind;
  sender_form form;
  std::uint32_t table_bytes;
  std::uint64_t target;
  std::uint64_t sender;
};

/// One entry of the table.
struct listed_handle {
  std::uint64_t number;
  std::uint64_t actor;             ///< CAF's id.
  peer_id home;                    ///< Where it lives; 0 for the writer, or if that is not known.
  std::span<const std::byte> node; ///< CAF's node id, serialised.
};

struct message_view {
  message_header header;
  std::span<const std::byte> content;
  std::vector<listed_handle> handles;
};

/// Returns false if it is malformed.
bool read_actor_message(std::span<const std::byte> bytes, message_view& view);

void list_handle(std::vector<std::byte>& message, const listed_handle& handle);

/// What an attachment becomes at the receiver. It is the tag of its message.
enum class attachment_kind : std::uint8_t { buffer, bytes, text };

/// Shorter runs of bytes go inside the actor message, and so do any beyond `max_attachments`.
inline constexpr std::size_t least_attachment_bytes = 4096;
inline constexpr std::size_t max_attachments = 1024;

/// The limit for an actor message, and for each attachment.
inline constexpr std::uint64_t max_actor_message_bytes = std::uint64_t{4} << 30;

/// What a message counts for in a queue or a mailbox: its bytes, and an estimate of overhead.
constexpr std::uint64_t message_cost(std::uint64_t bytes) noexcept {
  return bytes + 256;
}

/// A receiver sends `read` after about this many bytes. Every window is larger.
inline constexpr std::uint64_t read_step = 64 << 10;

} // namespace troupe::protocols
