// How the ranks of a job divide into programs.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "protocols/peer.hpp"

namespace troupe::protocols {

inline constexpr std::size_t max_partition_name = 63;

/// What consecutive ranks say of their program.
struct program_label {
  /// `ranks` that were given `name`, which is within its limit.
  static program_label named(std::string_view name, int ranks) noexcept;

  /// `ranks` of a launcher's program `number`, which runs the file at `path`.
  static program_label unnamed(std::string_view path, int number, int ranks) noexcept;

  std::string_view name() const noexcept;
  bool is_named() const noexcept { return number < 0; }

  std::int32_t ranks;
  std::int32_t number;
  std::array<char, max_partition_name + 1> text;
};

/// Ranks with the same given name make one partition, and so do the unnamed ranks of each program.
class partition_table {
public:
  struct entry {
    std::string name;
    membership members;
  };

  /// The labels follow the ranks of `universe`. Throws `errc::cannot_join` unless they cover it.
  partition_table(const membership& universe, std::span<const program_label> labels);

  const membership& universe() const noexcept { return universe_; }

  /// In the order of their first ranks.
  const std::vector<entry>& all() const noexcept { return entries_; }

  /// The partition of a peer in the universe.
  const entry& of(peer_id peer) const noexcept;

  /// For people: "rank 3", "rank 1 of analysis", or else "node" and its identity.
  std::string name_of(peer_id peer) const;

private:
  membership universe_;
  std::vector<entry> entries_;
};

} // namespace troupe::protocols
