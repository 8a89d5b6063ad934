// What the ends of a stream say to each other. The blocks themselves are tagged messages, whose
// context is their writer's number and whose tag is their key.
#pragma once

#include <cstddef>
#include <cstdint>

namespace troupe::streams {

/// The most writers that one stream serves, and that wait at a node for theirs to be opened.
inline constexpr std::size_t max_writers = 1 << 16;

/// Set in every writer's number, which so cannot be one of the engine's own contexts.
inline constexpr std::uint64_t writer_bit = std::uint64_t{1} << 62;

/// The body of a control message.
struct control_message {
  enum class purpose : std::uint64_t {
    // From a writer.
    attach,  ///< The amount is its block size.
    end,     ///< The amount is how many blocks it has sent this reader.
    abandon, ///< As `end`, but it has not closed.
    // From a reader.
    grant,      ///< The amount is how many receives it has posted for this writer, in all.
    leave,      ///< It reads no more. The writer answers with `end`.
    wrong_size, ///< It refuses. The amount is its own block size.
    full,       ///< It refuses. The amount is its `stream_input_memory`.
    no_memory,  ///< It refuses. The amount is what the system has refused it.
    crowded,    ///< It refuses, for `max_writers`.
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
  return it.what <= found && (it.what >= seek || (it.writer & writer_bit) != 0);
}

} // namespace troupe::streams
