// Collective writes in two phases. In each round, rank r gathers and writes the rth stripe from the
// lowest byte that is still to be written.

#include <cstring>
#include <limits>
#include <numeric>

#include "mpi/files/transfer.hpp"

namespace troupe::mpi {
namespace {

constexpr std::int64_t stripe_bytes = 4 << 20;
constexpr std::int64_t nowhere = std::numeric_limits<std::int64_t>::max();

/// Hands out a rank's bytes in the order of the file.
class piece_source {
public:
  piece_source(const file_view& view, std::int64_t first, const layout& memory)
      : view_{view}, first_{first}, memory_{memory} {
    refill();
  }

  std::int64_t next_offset() const noexcept {
    return next_ < extents_.size() ? extents_[next_].offset : nowhere;
  }

  /// Where its last byte ends; 0 if it has none.
  std::int64_t end_offset() const {
    const auto bytes = static_cast<std::int64_t>(memory_.size());
    return bytes != 0 ? view_.extents(first_ + bytes - 1, 1).back().end() : 0;
  }

  /// Appends to `message` its pieces from `start` to `end`: each an extent, and then its bytes.
  void take(std::int64_t start, std::int64_t end, std::vector<std::byte>& message) {
    while (next_offset() >= start && next_offset() < end) {
      file_extent& next = extents_[next_];
      const file_extent piece{next.offset, std::min(next.bytes, end - next.offset)};
      const auto bytes = static_cast<std::size_t>(piece.bytes);
      message.resize(message.size() + sizeof piece + bytes);
      std::memcpy(&message[message.size() - bytes - sizeof piece], &piece, sizeof piece);
      memory_.gather(std::exchange(taken_, taken_ + bytes), std::span{message}.last(bytes));
      next = {piece.end(), next.bytes - piece.bytes};
      if (next.bytes == 0 && ++next_ == extents_.size())
        refill();
    }
  }

  /// Whether its first extents are so short that a system call for each would cost more than the
  /// exchange.
  bool is_fine() const noexcept {
    constexpr std::uint64_t longest_fine = 8 << 10;
    return extents_.size() > 1 &&
           std::min<std::uint64_t>(memory_.size(), stripe_bytes) / extents_.size() <= longest_fine;
  }

private:
  void refill() {
    const auto done = static_cast<std::int64_t>(taken_);
    extents_ = view_.extents(
        first_ + done, std::min(stripe_bytes, static_cast<std::int64_t>(memory_.size()) - done));
    next_ = 0;
  }

  const file_view& view_;
  std::int64_t first_;
  const layout& memory_;
  std::uint64_t taken_ = 0;
  std::vector<file_extent> extents_;
  std::size_t next_ = 0;
};

/// Writes the `pieces` of the stripe at `start`, and nothing between them. Returns the system's
/// error.
int write_stripe(const open_file& to, std::int64_t start, std::span<const std::byte> pieces) {
  buffer stripe{pieces.empty() ? 0 : static_cast<std::size_t>(stripe_bytes)};
  std::vector<file_extent> filled;
  while (!pieces.empty()) {
    file_extent& piece = filled.emplace_back();
    std::memcpy(&piece, pieces.data(), sizeof piece);
    std::copy_n(pieces.data() + sizeof piece, piece.bytes, stripe.data() + (piece.offset - start));
    pieces = pieces.subspan(sizeof piece + static_cast<std::size_t>(piece.bytes));
  }
  std::ranges::sort(filled, {}, &file_extent::offset);
  int failed = 0;
  for (auto next = filled.begin(); next != filled.end() && failed == 0;) {
    const std::int64_t first = next->offset;
    std::int64_t end = first;
    for (; next != filled.end() && next->offset <= end; ++next)
      end = std::max(end, next->end());
    failed =
        write_fully(to, first, {stripe.data() + (first - start), stripe.data() + (end - start)});
  }
  return failed;
}

} // namespace

void write_stream_together(open_file& to, std::int64_t first, const layout& memory) {
  const group& ranks = to.ranks->ranks;
  if (to.is_atomic || ranks.size() == 1)
    return write_stream(to, first, memory);
  piece_source own{to.view, first, memory};
  // Ranks that each have a region of their own would only take turns in the exchange.
  struct region {
    std::int64_t start;
    std::int64_t end;
    std::int64_t is_fine;
  } const mine{own.next_offset(), own.end_offset(), own.is_fine() ? 1 : 0};
  std::vector<region> all(static_cast<std::size_t>(ranks.size()));
  ranks.allgather(std::span{&mine, 1}, all).wait();
  std::int64_t lowest = nowhere;
  bool are_apart = true;
  for (std::int64_t end_below = 0; const region& each : all) {
    lowest = std::min(lowest, each.start);
    are_apart = are_apart && each.start >= end_below;
    end_below = std::max(end_below, each.end);
  }
  if (are_apart || std::ranges::none_of(all, &region::is_fine))
    return write_stream(to, first, memory);
  int failed = 0;
  for (std::int64_t start = lowest; start != nowhere;) {
    std::vector<std::byte> sent;
    std::vector<std::int64_t> sent_sizes;
    for (std::int64_t rank = 0; rank < ranks.size(); ++rank) {
      const std::int64_t before = std::ssize(sent);
      own.take(start + rank * stripe_bytes, start + (rank + 1) * stripe_bytes, sent);
      sent_sizes.push_back(std::ssize(sent) - before);
    }
    const auto sizes = ranks.alltoall(std::vector{sent_sizes}).take();
    buffer pieces{static_cast<std::size_t>(std::reduce(sizes.begin(), sizes.end()))};
    ranks.alltoallv(sent, sent_sizes, pieces, sizes).wait();
    failed = failed != 0 ? failed : write_stripe(to, start + ranks.rank() * stripe_bytes, pieces);
    start = own.next_offset();
    ranks.allreduce(value(start), min).wait();
  }
  to.agree_on(failed, "write");
}

} // namespace troupe::mpi
