// A collective, as an algorithm sees it.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include <troupe/collective.hpp>

#include "collectives/schedule.hpp"

namespace troupe::collectives {

/// What messages between some ranks cost, in nanoseconds.
struct link_costs {
  double latency = 0;
  double gap = 0; ///< For each message that a rank sends or receives.
  double per_byte = 0;

  /// For `count` messages of `bytes` that one rank sends, or receives, side by side.
  double messages(double count, double bytes) const noexcept {
    constexpr double longest_eager = 64 << 10;
    return latency * (bytes > longest_eager ? 3 : 1) + count * (gap + bytes * per_byte);
  }
};

/// The nanoseconds to copy a byte, and to reduce one, which goes through three buffers.
inline constexpr double copy_per_byte = 0.1;
inline constexpr double reduce_per_byte = 0.15;

/// Ranks that lie in several domains: hosts, or else packages.
struct levels {
  std::vector<int> domains = {}; ///< By rank. Domains count in the order of their first ranks.
  int count = 0;
  int largest = 0;       ///< The most ranks in one domain.
  bool in_order = false; ///< Each domain's ranks follow one another.
  link_costs within = {};
  link_costs between = {};
};

/// The ranks that take part. As members of the team, they are numbered from 0.
struct team {
  int size = 1;
  int me = 0;
  link_costs costs = {};
  /// Each member's rank in the group; empty if member i is rank i.
  std::span<const int> ranks = {};
  const levels* tiers = nullptr;

  /// The group's rank of a member, counted round the ring.
  int operator[](std::int64_t member) const noexcept {
    return ranks.empty() ? wrap(member) : ranks[static_cast<std::size_t>(wrap(member))];
  }

  int wrap(std::int64_t member) const noexcept {
    return static_cast<int>((member % size + size) % size);
  }

  /// The doublings that reach every member.
  int rounds() const noexcept {
    return static_cast<int>(std::bit_width(static_cast<unsigned>(size - 1)));
  }
};

/// Divides a buffer into blocks.
class partition {
public:
  partition() noexcept = default;

  /// As even as whole elements allow.
  partition(std::uint64_t bytes, std::uint64_t element, int blocks) noexcept
      : unit_{element}, each_{bytes / element / static_cast<std::uint64_t>(blocks)},
        longer_{bytes / element % static_cast<std::uint64_t>(blocks)} {}

  /// Where each block starts, and where the last ends.
  explicit partition(std::span<const std::uint64_t> offsets) noexcept : offsets_{offsets} {}

  /// The blocks of `whole` from `first` up to `last`.
  extent of(extent whole, int first, int last) const noexcept {
    return whole.part(start(first), start(last) - start(first));
  }

  extent of(extent whole, int block) const noexcept { return of(whole, block, block + 1); }

  std::uint64_t start(int block) const noexcept {
    const auto index = static_cast<std::uint64_t>(block);
    return offsets_.empty() ? (index * each_ + std::min(index, longer_)) * unit_ : offsets_[index];
  }

private:
  std::uint64_t unit_ = 0;
  std::uint64_t each_ = 0;
  std::uint64_t longer_ = 0;
  std::span<const std::uint64_t> offsets_;
};

/// A barrier is an empty allreduce, a waitall an empty reduce, and an allgatherv an allgather.
struct task {
  collective_kind kind;
  team ranks;
  int root = 0;
  /// The whole buffer's size, or 0 if not every rank knows it. Choices rest on no other size.
  std::uint64_t bytes = 0;
  extent in = {};
  extent out = {};           ///< Broadcast has only this.
  partition blocks = {};     ///< Of the buffer that has a block for each rank, or the input.
  partition out_blocks = {}; ///< Of the output of an alltoall.
  std::uint64_t element = 1;
  bool commutes = true;

  double size() const noexcept { return static_cast<double>(bytes); }

  task as(collective_kind other) const noexcept {
    task changed = *this;
    changed.kind = other;
    return changed;
  }
};

} // namespace troupe::collectives
