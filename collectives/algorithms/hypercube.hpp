#pragma once

#include <bit>

#include "collectives/builder.hpp"
#include "collectives/task.hpp"

namespace troupe::collectives {

/// Maps a team onto 2^k corners: the lowest ranks pair up, and the odd rank acts for its pair. A
/// corner stands for a run of ranks, so operands keep their order.
struct hypercube {
  explicit hypercube(const team& members) noexcept
      : ranks{members}, corners{static_cast<int>(
                            std::bit_floor(static_cast<unsigned>(members.size)))},
        pairs{members.size - corners} {}

  bool is_paired() const noexcept { return ranks.me < 2 * pairs; }
  bool sits_out() const noexcept { return is_paired() && ranks.me % 2 == 0; }
  int corner() const noexcept { return is_paired() ? ranks.me / 2 : ranks.me - pairs; }
  int dimensions() const noexcept { return std::countr_zero(static_cast<unsigned>(corners)); }

  /// The first member that a corner stands for.
  int first_of(int place) const noexcept { return place + std::min(place, pairs); }

  /// The rank that acts for the corner across `distance`.
  int across(int distance) const noexcept { return ranks[first_of((corner() ^ distance) + 1) - 1]; }

  /// The time that the pairs add to a collective whose result has `bytes` on every rank.
  double pairing_cost(double bytes) const noexcept {
    return pairs == 0 ? 0 : 2 * ranks.costs.messages(1, bytes) + bytes * reduce_per_byte;
  }

  /// Has the corners run `core`, which takes their input and fills `job.out`.
  template <class Core>
  void allreduce(builder& steps, const task& job, Core core) const {
    if (sits_out()) {
      steps.send(ranks[ranks.me + 1], job.in);
      return steps.receive(ranks[ranks.me + 1], job.out);
    }
    if (is_paired())
      steps.combine(ranks[ranks.me - 1], job.out, job.in, true);
    if (corners == 1)
      steps.copy(job.out, job.in);
    core(is_paired() ? job.out : job.in);
    if (is_paired())
      steps.send(ranks[ranks.me - 1], job.out);
  }

  const team& ranks;
  int corners;
  int pairs;
};

} // namespace troupe::collectives
