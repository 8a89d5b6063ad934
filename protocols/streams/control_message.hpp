// What the ends of a stream say to each other. The blocks themselves are tagged messages, whose
// context is their writer's number and whose tag is their key.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <troupe/peer.hpp>

namespace troupe::streams {

/// The most writers that one stream serves, and that wait at a node for their readers.
inline constexpr std::size_t max_writers = 1 << 16;

/// Set in every writer's number, so that the number differs from the engine's own contexts.
inline constexpr std::uint64_t writer_bit = std::uint64_t{1} << 62;

/// The body of a control message.
struct control_message {
  enum class purpose : std::uint64_t {
    // From a writer.
    attach,  ///< The amount is the writer's block size.
    end,     ///< The amount is how many blocks were sent to this reader.
    abandon, ///< As `end`, but the writer has not closed.
    // From a reader.
    grant,      ///< The amount is how many receives were posted for this writer, in all.
    leave,      ///< The reader has stopped. The writer answers with `end`.
    wrong_size, ///< A refusal. The amount is the reader's block size.
    full,       ///< A refusal. The amount is the reader's `stream_input_memory`.
    no_memory,  ///< A refusal. The amount is the bytes that could not be allocated.
    crowded,    ///< A refusal, since `max_writers` has been reached.
    // Of open streams.
    seek,
    found,
  };

  purpose what;
  std::uint64_t name;
  std::uint64_t writer = 0;
  std::uint64_t amount = 0;
  std::uint64_t acknowledged = 0; ///< With `grant` and `leave`: the blocks read, in all.
};

inline bool is_possible(const control_message& it) noexcept {
  using enum control_message::purpose;
  const bool names_a_writer = it.what != seek && it.what != found;
  return it.what <= found && (!names_a_writer || (it.writer & writer_bit) != 0);
}

/// How a writer has ended.
struct writer_end {
  std::uint64_t blocks;
  bool is_clean;

  static writer_end of(const control_message& said) noexcept {
    return {said.amount, said.what == control_message::purpose::end};
  }
};

/// A writer that has sent `attach`, and has yet to be admitted by a reader.
struct attach_request {
  peer from;
  std::uint64_t writer;
  std::uint64_t block_size;
  std::optional<writer_end> end = {}; ///< Set if the writer has ended meanwhile.
};

} // namespace troupe::streams
