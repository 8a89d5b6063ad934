#pragma once

#include <cstdint>
#include <vector>

namespace troupe::collectives {

/// The buffers of a collective, all of one size.
enum class slot : std::uint8_t { input, result, scratch };

/// Moves one whole buffer to or from another rank.
struct transfer {
  enum class direction : std::uint8_t { send, receive };

  direction way;
  int rank;
  slot buffer;
  std::uint32_t label; ///< The same at both ends, and unique between them in the collective.
};

/// Writes the result buffer from local buffers.
struct computation {
  enum class action : std::uint8_t { none, copy, reduce };

  action what = action::none;
  slot left = slot::input;
  slot right = slot::input; ///< Unused by a copy.
};

/// Transfers that run together, then a computation that needs them.
struct round {
  std::vector<transfer> transfers = {};
  computation then = {};
};

/// One rank's part in a collective. Each round needs the one before.
using schedule = std::vector<round>;

/// Dissemination: in round k, a rank hears from the one 2^k below it.
schedule barrier_schedule(int rank, int size);

/// Recursive doubling. Operands keep rank order, so every rank computes the same bits.
schedule allreduce_schedule(int rank, int size);

} // namespace troupe::collectives
