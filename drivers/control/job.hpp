// How a process gets its place in a job.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "drivers/descriptor.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers {

/// The most ranks on one host.
inline constexpr int max_local_ranks = 4096;

using job_key = std::array<unsigned char, 32>;

struct ticket {
  std::uint32_t version;
  std::int32_t rank;
  std::int32_t size;
  std::int32_t processors; ///< How many the ranks have between them.
  protocols::peer_id first;
  job_key key;

  protocols::membership world() const noexcept { return {first, size}; }
  protocols::peer_id self() const noexcept { return world().peer_of(rank); }
};

/// The body of an `ended` frame.
struct ending {
  std::int32_t rank;
  std::int32_t wait_status;
};

/// How a process ended, as the rest of a sentence: "exited with status 3".
std::string describe_ending(int wait_status);

/// All that one node needs to find the others. A job of one has no sockets.
struct seat {
  ticket pass;
  descriptor listener = {};
  descriptor launcher = {};
};

/// Makes a job. Every listener exists before any rank starts, so no rank need wait for another.
std::vector<seat> make_job(int size);

/// Connects to a peer's listener. Throws `std::system_error`.
descriptor dial(protocols::peer_id peer);

/// The launcher's way to one rank.
struct invitation {
  descriptor ours;
  descriptor theirs;    ///< The rank inherits it.
  std::string variable; ///< The entry of the rank's environment that names `theirs`.
};

/// Leaves `place` in a socket. The key is never in the environment or on a command line.
invitation invite(seat place);

/// Takes this process's seat: the launcher's, or one in a job of one. Throws `errc::cannot_join`.
seat take_seat();

} // namespace troupe::drivers
