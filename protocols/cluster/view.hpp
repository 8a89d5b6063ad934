// What the members of a cluster agree on.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <troupe/peer.hpp>

namespace troupe::clusters {

using time_point = std::chrono::steady_clock::time_point;
using duration = std::chrono::nanoseconds;

inline constexpr std::size_t max_members = 1024;

/// A member's position in its view. The oldest has 0.
using member_rank = std::uint32_t;

/// Some members of one view.
struct member_set {
  bool contains(std::size_t rank) const noexcept {
    return rank / 64 < words.size() && (words[rank / 64] >> rank % 64 & 1) != 0;
  }

  void add(std::size_t rank);
  void merge(const member_set& others);

  std::vector<std::uint64_t> words;
};

struct member_entry {
  peer id{};
  std::uint64_t host = 0;
  std::string address = {}; ///< Only the network looks inside.
  bool is_draining = false; ///< It is to host nothing more.

  bool operator==(const member_entry&) const = default;
};

/// Why a member has been removed.
enum class departure : std::uint8_t { left, died, fell_silent, declared_dead };

struct view {
  std::optional<member_rank> rank_of(peer id) const noexcept;

  /// A majority; or half, with the oldest member. Any two quorums share a member.
  bool is_quorum(const member_set& some) const noexcept;

  std::uint64_t cluster = 0;
  /// The first view's number, which is the time in milliseconds. So the numbers go on rising when
  /// a cluster is founded anew, as those who fence a store by them need.
  std::uint64_t founded = 0;
  std::uint64_t number = 0;
  duration timeout{}; ///< The founder's `failure_timeout`. Leases are safe only if all use one.
  bool is_established = false;            ///< A majority of the seeds has joined, so it may serve.
  std::vector<member_entry> members = {}; ///< Oldest first.
  /// By singleton or type of entity, the members that can run it, in the order of their offers.
  std::map<std::string, std::vector<peer>> hosts = {};
  std::map<peer, departure> removed = {}; ///< Since the view before.
};

/// The times that follow from a view's `timeout`.
struct timing {
  explicit timing(duration timeout) noexcept
      : silence{timeout}, promise{timeout / 2}, lease{timeout * 2 / 5}, period{timeout / 20} {}

  duration silence; ///< After which a member is removed.
  /// How long a member cannot be removed once it has been heard. It outlasts the lease, for clocks
  /// that drift and for actors that take time to stop.
  duration promise;
  duration lease;
  duration period; ///< Between two heartbeats.
};

// clang-format off
inline auto fields(member_set& it) { return std::tie(it.words); }
inline auto fields(member_entry& it) { return std::tie(it.id, it.host, it.address, it.is_draining); }
inline auto fields(view& it) {
  return std::tie(it.cluster, it.founded, it.number, it.timeout, it.is_established, it.members,
                  it.hosts, it.removed);
}
inline bool is_possible(const member_set& it) { return it.words.size() <= max_members / 64; }
inline bool is_possible(departure it) { return it <= departure::declared_dead; }
// clang-format on

inline bool is_possible(const view& it) {
  using namespace std::chrono_literals;
  return it.cluster != 0 && it.members.size() <= max_members && it.timeout >= 1ms &&
         it.timeout <= 24h;
}

} // namespace troupe::clusters
