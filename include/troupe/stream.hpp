// Blocks from N writers to M readers. See docs/streams.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <troupe/block.hpp>
#include <troupe/options.hpp>
#include <troupe/ownership.hpp>
#include <troupe/partition.hpp>
#include <troupe/request.hpp>

namespace troupe {

class node;

/// How a writer chooses the reader of its next block, and a reader among writers that have one.
enum class balance : std::uint8_t {
  none,         ///< The same reader until it is lost; the same writer until it has no block.
  round_robin,  ///< In turn.
  random,       ///< By the seed.
  least_loaded, ///< The reader with the fewest unacknowledged blocks; the writer with most waiting.
  by_key,       ///< The reader at `key` modulo their number; the block with the least key.
};

/// The largest block.
inline constexpr std::size_t max_block_size = std::size_t{1} << 30;

/// Options of one end of a stream. It reads, writes, or both.
struct stream_options {
  peer_map from = {}; ///< Its writers.
  peer_map to = {};   ///< Its readers.
  bool open = false;  ///< In place of `from`: any node may write, and the stream never ends.
  std::size_t block_size = std::size_t{1} << 20; ///< The same at both ends.
  balance writing = balance::round_robin;        ///< How this end chooses a reader.
  balance reading = balance::round_robin;        ///< How it chooses a writer.
  std::uint64_t seed = 0;                        ///< For `balance::random`.
  setting_values settings = {};                  ///< Any that start with `stream_`.
  /// A lost writer is no error, but a block of the kind `writer_lost`. The end follows as usual.
  bool survive_loss = false;
};

/// Options of `stream::write`.
struct write_options {
  std::uint64_t key = 0;    ///< It travels with the block, and `balance::by_key` goes by it.
  time_limit deadline = {}; ///< For an output buffer to come free.
};

/// A reader that has gone before its writer had closed.
struct lost_reader {
  peer reader{};
  std::uint64_t unacknowledged = 0; ///< Blocks that were sent to it, and may be unread.
  std::string reason = {};          ///< A sentence for people.
};

/// One node's end of a stream. A cheap handle, which threads may share. When the last copy goes, it
/// stops reading. What it has written still leaves, but only after `close` do readers see an end.
class stream {
public:
  /// Connects to the ends called `name` on the nodes that `options` list. It does not wait for
  /// them. Throws `errc::name_taken` if this node reads a stream of that name already.
  stream(const node& owner, std::string_view name, const stream_options& options);

  /// The most bytes in one block.
  std::size_t block_size() const noexcept;

  // Writing.

  /// Copies `data` into an output buffer once one is free, as one block of up to `block_size`.
  template <readable Data>
  request_for<Data> write(Data&& data, const write_options& options = {}) const {
    return request_for<Data>{post_write(detail::payload_of(std::forward<Data>(data)), options)};
  }

  /// As `write`, but returns false if no buffer is free now. So it has no use for a deadline.
  [[nodiscard]] bool try_write(const const_layout& data, const write_options& options = {}) const;

  /// Lends an output buffer once one is free, so that a block needs no copy.
  owning_request<draft> reserve(const wait_options& options = {}) const;

  /// As `reserve`, but gives nothing if no buffer is free now.
  [[nodiscard]] std::optional<draft> try_reserve() const;

  /// Writes the first `bytes` of `filled` as a block, and empties it. It never waits.
  void commit(draft&& filled, std::size_t bytes, std::uint64_t key = 0) const;

  /// Adds a value, or all of a range, as one record to a part-filled block. The block leaves when
  /// it is full, on `flush`, or after `stream_record_age`. Blocks while no buffer is free.
  template <class Record>
  void append(const Record& record, std::uint64_t key = 0) const {
    append_bytes(bytes_in(record), key, true);
  }

  /// As `append`, but returns false in place of blocking. Both throw if the stream has failed.
  template <class Record>
  [[nodiscard]] bool try_append(const Record& record, std::uint64_t key = 0) const {
    return append_bytes(bytes_in(record), key, false);
  }

  /// Completes when an output buffer is free.
  request room(const wait_options& options = {}) const;

  /// Completes when all that was written before has left for the readers' buffers. Fails with
  /// `errc::peer_lost` if a reader, or a block for one, has been lost since the last flush.
  request flush(const wait_options& options = {}) const;

  /// Ends the writing, and completes once every reader has acknowledged all its blocks. It fails as
  /// `flush` does. A stream that only reads stops at once.
  request close(const wait_options& options = {}) const;

  /// The readers that are known to have gone early.
  std::vector<lost_reader> lost_readers() const;

  // Reading. Unless the stream is open or has `survive_loss`, a writer's loss fails one read with
  // `errc::peer_lost`, and then every read that would give the end.

  /// Lends the next block in its input buffer. Dropping the request cancels it, or drops the
  /// block if that has arrived.
  owning_request<block> borrow(const wait_options& options = {}) const;

  /// As `borrow`, but gives nothing if no block is there now.
  [[nodiscard]] std::optional<block> try_borrow() const;

  /// Copies the next block to `into`. A block that does not fit fails the read with
  /// `errc::truncated`, and can still be read.
  template <writable Data>
  requires(!detail::owned_range<Data>) auto read(Data&& into,
                                                 const wait_options& options = {}) const {
    std::conditional_t<detail::callers_memory<Data>, borrowing<owning_request<block>>,
                       owning_request<block>>
        pending;
    pending = post_read(detail::payload_of(std::forward<Data>(into)), options);
    return pending;
  }

  /// As `read`, but gives nothing if no block is there now.
  [[nodiscard]] std::optional<block> try_read(const layout& into) const;

  /// Sends `actor` the next `blocks` as `troupe::block` messages. A lost writer is a block too, and
  /// then a `caf::error` takes the place of the end. It needs <troupe/actors.hpp>.
  template <class Handle>
  void demand(const Handle& actor, std::size_t blocks = 1) const;

private:
  template <class Record>
  static std::span<const std::byte> bytes_in(const Record& record) noexcept {
    if constexpr (plain_range<const Record>) {
      return std::as_bytes(std::span{record});
    } else {
      static_assert(plain_value<Record>,
                    "a record is a plain value, or a contiguous range of such");
      return std::as_bytes(std::span{&record, 1});
    }
  }

  detail::operation* post_write(detail::payload data, const write_options& options) const;
  owning_request<block> post_read(detail::payload into, const wait_options& options) const;
  bool append_bytes(std::span<const std::byte> record, std::uint64_t key, bool waits) const;

  std::shared_ptr<detail::record_buffer> records_;
};

} // namespace troupe
