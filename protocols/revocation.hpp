// What the ranks of a group tell each other when one has revoked it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <tuple>
#include <vector>

#include <troupe/error.hpp>
#include <troupe/peer.hpp>

#include "protocols/settings.hpp"

namespace troupe::protocols {

struct revocation {
  static constexpr std::uint64_t all_calls = std::numeric_limits<std::uint64_t>::max();

  peer by;
  /// So many of the group's first collectives go on. A rank that shrinks has finished those, and
  /// the others may be just about to.
  std::uint64_t spared;
  std::uint64_t is_shrink;

  /// A shrink keeps the code that programs look for after a loss.
  errc code() const noexcept { return is_shrink != 0 ? errc::peer_lost : errc::revoked; }

  /// Takes over `other` if that fails more. Returns whether it does.
  bool tighten(const revocation& other) noexcept {
    const bool is_tighter = other.spared < spared || (is_shrink != 0 && other.is_shrink == 0);
    if (is_tighter)
      *this = other;
    return is_tighter;
  }
};

/// The control message that spreads a revocation. A rank may hear of a group that it has yet to
/// make, and must pass the news on even so. So it lists the members.
struct revocation_message {
  /// Members whose identities follow each other.
  struct run {
    peer first;
    std::uint32_t count;

    peer at(std::uint32_t index) const noexcept {
      return peer{static_cast<std::uint64_t>(first) + index};
    }
    friend auto fields(run& it) { return std::tie(it.first, it.count); }
  };

  void add_member(peer id) {
    if (!runs.empty() && id == runs.back().at(runs.back().count))
      ++runs.back().count;
    else
      runs.push_back({id, 1});
  }

  std::vector<peer> members() const {
    std::vector<peer> all;
    for (const run& each : runs)
      for (std::uint32_t index = 0; index < each.count; ++index)
        all.push_back(each.at(index));
    return all;
  }

  friend auto fields(revocation_message& it) { return std::tie(it.group, it.terms, it.runs); }

  friend bool is_possible(const revocation_message& it) noexcept {
    std::uint64_t count = 0;
    for (const run& each : it.runs)
      count += each.count;
    return count <= max_job_size;
  }

  std::uint64_t group;
  revocation terms;
  std::vector<run> runs = {};
};

} // namespace troupe::protocols
