// The programs of a job, and who in one talks to whom in another.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <troupe/peer.hpp>

namespace troupe {

/// One program of a job.
struct partition {
  std::string name;        ///< From `--name`, or else that of its program's file.
  std::vector<peer> peers; ///< In the order of their ranks in its world.
};

/// How `node::map` pairs the members of two sides.
enum class mapping : std::uint8_t {
  fixed,       ///< Each with the one of the same rank. The sides must be equally large.
  round_robin, ///< Each of the larger side with one of the smaller, in turn.
  random,      ///< As `round_robin`, after a shuffle that follows from the seed.
  all_to_all,  ///< Each with all of the other side.
};

/// A node's partners: those that it writes a stream to, or reads one from.
class peer_map {
public:
  peer_map() noexcept = default;

  /// Exactly these partners, such as a group's `peers()`.
  peer_map(const std::vector<peer>& partners);

  /// One partner, such as a client's server.
  peer_map(peer partner) : partners_{partner} {}

  /// Adds the partners of `more` that this map lacks.
  peer_map& operator+=(const peer_map& more);

  /// Each partner once, in the order of their maps and then of their ranks.
  const std::vector<peer>& partners() const noexcept { return partners_; }

private:
  std::vector<peer> partners_;
};

/// The partners of both.
inline peer_map operator+(peer_map left, const peer_map& right) {
  return left += right;
}

} // namespace troupe
