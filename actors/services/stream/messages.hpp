// What the actors of streams are told.
#pragma once

#include <troupe/stream.hpp>

#include "actors/runtime/caf_seam.hpp"
#include "actors/services/stream/operation.hpp"
#include "actors/transport/service.hpp"
#include "protocols/streams/control_message.hpp"

namespace troupe::actors {

class stream_registry;

/// The bytes that a buffer takes, so that the next buffer is aligned too.
constexpr std::size_t stride_of(std::size_t block_size) noexcept {
  return (block_size + 63) & ~std::size_t{63};
}

/// One end of a stream, as its caller has made it. It never changes.
struct stream_plan {
  std::uint64_t id; ///< Also the writer's number.
  std::string name;
  std::uint64_t name_key;
  stream_options options;
  std::size_t input_buffers;
  std::uint64_t input_memory;
  std::size_t output_buffers;
  std::shared_ptr<void> pool; ///< The output buffers.

  bool reads() const noexcept { return options.open || !options.from.partners().empty(); }
  bool writes() const noexcept { return !options.to.partners().empty(); }
  std::size_t stride() const noexcept { return stride_of(options.block_size); }
};

// clang-format off

// From callers, through the node and the stream registry, as `start_operation` and `cancel` come.
struct open_stream { std::uint64_t stream; std::shared_ptr<const stream_plan> plan; };
struct commit_draft { std::uint64_t stream; std::size_t slot; std::size_t bytes; std::uint64_t key; };
struct return_draft { std::uint64_t stream; std::size_t slot; };
struct return_block { std::uint64_t stream; std::uint64_t input; std::byte* memory; };
struct add_demand { std::uint64_t stream; caf::strong_actor_ptr actor; std::size_t blocks; };
struct stop_reading { std::uint64_t stream; bool is_orderly; };
struct drop_stream { std::uint64_t stream; };                  ///< Its last handle has gone.

// To the stream registry.
/// The registry runs `action` at that time, or when the node closes.
struct run_later { timers::clock::time_point when; std::function<void()> action; };
struct stream_flushed {};                                      ///< Answers `drain`.
struct reader_ended { std::uint64_t stream; };                 ///< The reader has no receive left.
struct writer_ended { std::uint64_t stream; };

// To a stream's actors.
struct control_heard { peer from; streams::control_message said; };
struct add_writer { streams::attach_request request; };
// clang-format on

inline fault stream_closed() {
  return {errc::closed, "it has been closed"};
}

} // namespace troupe::actors
