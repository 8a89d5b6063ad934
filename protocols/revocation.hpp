// What the ranks of a group tell each other when one has revoked it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include <troupe/error.hpp>
#include <troupe/peer.hpp>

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

/// Members of a group whose identities follow each other. A rank may hear of a group that it has
/// yet to make, and must pass the news on even so. So these follow each `revocation` that is sent.
struct peer_run {
  peer first;
  std::uint64_t count;
};

} // namespace troupe::protocols
