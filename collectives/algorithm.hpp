// The algorithms, and the choice between them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "collectives/builder.hpp"
#include "collectives/task.hpp"

namespace troupe::collectives {

struct algorithm {
  std::string_view name;
  /// The predicted nanoseconds, alike on every rank; nothing if the algorithm cannot do the task.
  std::optional<double> (*cost)(const task& job);
  void (*build)(builder& steps, const task& job);
};

extern const algorithm flat;
extern const algorithm binomial;
extern const algorithm knomial;
extern const algorithm chain;
extern const algorithm dissemination;
extern const algorithm recursive_doubling;
extern const algorithm ring;
extern const algorithm reduce_scatter_allgather;
extern const algorithm two_level;

/// An algorithm's position here, from 1, travels in signatures. So a new algorithm goes last.
std::span<const algorithm* const> algorithms() noexcept;

/// The position in `algorithms()`, from 1, of a name as people type it; 0 if there is none.
std::uint8_t number_of(std::string_view name);

std::uint8_t number_of(const algorithm& known) noexcept;

/// The cheapest algorithm for `job`.
const algorithm& choose(const task& job);

schedule make_schedule(const algorithm& how, const task& job);

// Parts that other algorithms build on.

/// Sends the root's blocks of `job.out` down a binomial tree, each to the same place on its rank.
void scatter_in_place(builder& steps, const task& job);

/// Spreads each rank's block of `job.out` by dissemination, to all but `has_all`.
void spread_blocks(builder& steps, const task& job, std::optional<int> has_all);

} // namespace troupe::collectives
