// What a stream carries.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include <troupe/buffer.hpp>
#include <troupe/layout.hpp>
#include <troupe/peer.hpp>

namespace troupe {

namespace detail {

class record_buffer;

/// How many records of `size` bytes make `bytes`. Throws `errc::mismatch` unless it is whole.
std::size_t count_records(std::size_t bytes, std::size_t size);

} // namespace detail

/// Whether a block is data, or which event.
enum class block_kind : std::uint8_t {
  data,          ///< What a writer has written.
  writer_closed, ///< Of an open stream: that writer's blocks have all been read.
  writer_lost,   ///< Of an open stream, with `survive_loss`, or to an actor: that writer has gone.
  end,           ///< All writers have closed, and all their blocks have been read.
};

/// What a read gives: data, or else an event.
struct block {
  block_kind kind = block_kind::end;
  peer writer{};           ///< The writer of the data, or the one that the event is about.
  std::uint64_t key = 0;   ///< As its writer gave it.
  std::uint64_t bytes = 0; ///< The size of its data.
  /// The input buffer itself, unless `read` has copied it. The writer can fill it again once the
  /// last copy of this has gone. It is aligned to 64 bytes.
  buffer data = {};
  std::string reason = {}; ///< Why the writer is lost; or why the end is early, for an actor.

  /// False at the end.
  explicit operator bool() const noexcept { return kind != block_kind::end; }

  /// `data` as records. Throws `errc::mismatch` if it does not divide into them.
  template <class Record>
  requires plain_value<Record> std::span<const Record> records()
  const& {
    static_assert(alignof(Record) <= 64);
    return {reinterpret_cast<const Record*>(data.data()),
            detail::count_records(data.size(), sizeof(Record))};
  }

  /// Deleted, since the records would outlive a temporary block.
  template <class Record>
  void records() const&& = delete;
};

/// An output buffer, lent to be filled in place and then committed. Dropping it gives it back.
/// It is a contiguous range of `block_size` bytes, aligned to 64.
class draft {
public:
  draft() noexcept = default;

  draft(draft&& other) noexcept : loan_{std::exchange(other.loan_, {})} {}

  draft& operator=(draft&& other) noexcept {
    draft old{std::move(other)};
    std::swap(loan_, old.loan_);
    return *this;
  }

  ~draft();

  std::size_t size() const noexcept { return loan_.size; }
  std::byte* data() const noexcept { return loan_.memory.get(); }
  std::byte* begin() const noexcept { return data(); }
  std::byte* end() const noexcept { return data() + size(); }

private:
  friend detail::access;
  friend detail::record_buffer;

  struct loan {
    std::shared_ptr<void> engine = {};
    std::shared_ptr<std::byte> memory = {};
    std::size_t size = 0;
    std::uint64_t stream = 0;
    std::size_t slot = 0;
  };

  loan loan_;
};

} // namespace troupe
