// A node's place in a job, and the jobs that one host makes for itself.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drivers/control/keyring.hpp"
#include "drivers/descriptor.hpp"
#include "drivers/ip/address.hpp"
#include "protocols/partitions.hpp"

namespace troupe::drivers {

/// The most ranks on one host.
inline constexpr int max_local_ranks = 4096;

/// The most programs that one launcher starts.
inline constexpr std::size_t max_programs = 32;

/// The most addresses at which a node listens.
inline constexpr std::size_t max_addresses = 16;

using job_key = secret_key;

/// Names a port, and lets its holder call there.
struct port_secret {
  protocols::peer_id id;
  job_key key;
};

struct ticket {
  std::uint32_t version;
  std::int32_t rank;
  std::int32_t size;
  std::int32_t processors; ///< How many the ranks of one launcher have between them.
  protocols::peer_id first;
  job_key key;
  port_secret parents = {};          ///< Where the ranks that have spawned this job wait for it.
  std::uint64_t ends_at_failure = 0; ///< Whether the launcher ends the job when a rank fails.

  protocols::membership universe() const noexcept { return {first, size}; }
  protocols::peer_id self() const noexcept { return universe().peer_of(rank); }
};

/// The body of an `ended` frame.
struct ending {
  std::int32_t rank; ///< Counted from the launcher's first.
  std::int32_t wait_status;
};

/// The body of a `saw_gone` frame: a rank has begun to close, or another has seen it go.
struct departure {
  std::int64_t rank; ///< Counted from the launcher's first.
  std::chrono::steady_clock::time_point when = std::chrono::steady_clock::now();
};

/// The body of an `abort` frame.
struct abort_request {
  std::int32_t code;
  std::int32_t rank;
};

/// How a process ended, as the rest of a sentence: "exited with status 3".
std::string describe_ending(int wait_status);

/// Where one rank can be called. A host is a network namespace of a running kernel.
struct contact {
  std::uint64_t host;
  std::array<ip_endpoint, max_addresses> addresses; ///< They end at the first without a port.

  std::span<const ip_endpoint> endpoints() const noexcept;
};

/// How the ranks of other jobs reach a rank.
struct rank_record {
  protocols::peer_id id;
  job_key key;
  contact at;
};

/// How to reach a member of a cluster.
struct member_record {
  protocols::peer_id id;
  contact at;

  /// Its first address, for people.
  std::string address() const { return at.addresses.front().text(); }
};

/// The body of an `identity` frame.
struct service_identity {
  member_record member;
  std::uint64_t is_serving;
};

/// A member that has answered at an address, which it may not know as one of its own.
struct server_record {
  member_record member;
  ip_endpoint reached_at;
  bool took_client_key = false;
};

/// Another launcher than `troupe run`. Destroying it says that the rank has finished.
class process_manager {
public:
  virtual ~process_manager() = default;
  virtual void abort(int code) noexcept = 0;
};

class connection;

/// All that one node needs to find the others. A job of one has no sockets.
struct job_session {
  ticket pass;
  std::vector<protocols::program_label> programs = {}; ///< Of all ranks, in their order.
  std::vector<descriptor> listeners = {};              ///< The Unix socket comes first.
  descriptor launcher = {};
  protocols::membership launched = {}; ///< The ranks that `launcher` has started.
  std::unique_ptr<process_manager> manager = {};
  std::vector<contact> contacts = {};        ///< By rank. A job on one host has none.
  int neighbours = 1;                        ///< The ranks on this machine.
  int local_rank = 0;                        ///< Among those.
  bool shares_processors = false;            ///< Whether they have less than one each.
  std::optional<member_record> service = {}; ///< This node, if any holder of the key may call.
  bool founds = false;                       ///< The member is its own only seed.
  keyring keys = {};                         ///< A service's keys, in place of `pass.key`.
  /// Only a cluster's member has these two, which any thread may call. The first takes over the
  /// connections of the membership protocol.
  std::function<void(std::list<connection>&)> adopt_member_calls = {};
  std::function<bool()> is_serving = {};

  /// Whether any peer may be on another host.
  bool spans_hosts() const noexcept;

  /// Whether one `troupe run` sees the end of every rank.
  bool has_one_launcher() const noexcept { return launched.size >= pass.size; }
};

/// A client's connection is a job of two with fresh identities, in which the client has rank 0.
ticket client_ticket();

/// Whether `id` is from a client's ticket, and so can never be a rank's or a member's.
bool is_client_id(protocols::peer_id id) noexcept;

/// An identity for rank 0 of a new job.
protocols::peer_id fresh_identity();

/// Makes a job. Every listener exists before any rank starts, so no rank need wait for another.
std::vector<job_session> make_job(std::span<const protocols::program_label> programs);

/// Makes a job whose ranks all run this program.
std::vector<job_session> make_job(int size);

/// This process's label: the launcher's program `number`, unless it has a `name`.
protocols::program_label own_label(std::string_view name = {}, int number = 0, int ranks = 1);

/// Makes the listener at which the peers on this host call `self`. Throws `std::system_error`.
descriptor listen_as(protocols::peer_id self);

/// Connects to the listener of a peer on this host. Throws `std::system_error`.
descriptor dial(protocols::peer_id peer);

/// Shows the peers on this host that `self` has made its node, for as long as the result lives. The
/// listener cannot show that, since the launcher makes it earlier. Throws `std::system_error`.
descriptor mark_started(protocols::peer_id self);
bool has_started(protocols::peer_id peer) noexcept;

/// Whether a peer of this host that had started is sure to have gone.
bool has_ended(protocols::peer_id peer) noexcept;

/// The pair of sockets between the launcher and one rank.
struct invitation {
  descriptor ours;
  descriptor theirs;    ///< The rank inherits it.
  std::string variable; ///< The entry of the rank's environment that names `theirs`.
};

/// Leaves `place` in a socket. The key is never in the environment or on a command line.
invitation invite(job_session place);

/// Takes the session that the variable's value `name` leads to. Throws `errc::cannot_join`.
job_session accept_invitation(const std::string& name);

} // namespace troupe::drivers
