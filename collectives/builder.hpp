#pragma once

#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "collectives/schedule.hpp"

namespace troupe::collectives {

/// Turns a rank's steps, written one after another, into a schedule. A step needs the earlier ones
/// that write what it uses, or read what it writes; all others may overlap with it.
///
/// Two ranks must list the transfers between them in the same order. A send may last until it is
/// received, so nothing may be received into bytes that the same exchange sends.
class builder {
public:
  /// In a collective without data, such as a barrier, no buffer orders the steps. With `signals`,
  /// each send needs all earlier receives instead.
  explicit builder(bool signals) noexcept : signals_{signals} {}

  void send(int peer, extent data);
  void receive(int peer, extent into);
  void reduce(extent to, extent left, extent right);
  void copy(extent to, extent from);

  /// Receives an operand, and puts in `to` its reduction with `mine`.
  void combine(int peer, extent to, extent mine, bool theirs_first);

  /// Scratch memory for the rest of the schedule.
  extent scratch(std::uint64_t bytes);

  /// Scratch memory from a ring of three buffers, so the third call from now may reuse it.
  extent spare(std::uint64_t bytes);

  schedule finish() &&;

private:
  /// The steps that have used the bytes from this entry's offset in `usages_` up to the next's.
  struct usage {
    std::optional<std::uint32_t> writer;
    std::vector<std::uint32_t> readers;
  };

  void add(step next, std::vector<std::uint32_t> needed = {});
  void use(extent bytes, bool writes, std::vector<std::uint32_t>& needed);

  bool signals_;
  schedule made_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> edges_; ///< From a step to a follower.
  std::array<std::map<std::uint64_t, usage>, 3> usages_;       ///< By slot.
  absl::flat_hash_map<int, std::uint32_t> sent_;
  absl::flat_hash_map<int, std::uint32_t> received_;
  std::vector<std::uint32_t>
      awaited_receives_; ///< With `signals_`, the steps that the next send needs.
  std::array<extent, 3> spares_{};
  std::size_t next_spare_ = 0;
};

} // namespace troupe::collectives
