// Memories, and the paths between them that channels advertise.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <troupe/copy.hpp>
#include <troupe/peer.hpp>

namespace troupe::copies {

/// The most memories of one kind that a node tells apart.
inline constexpr int max_memory_index = 32;

struct memory_id {
  peer node{};
  memory_kind kind = memory_kind::host;
  std::uint8_t index = 0;

  bool operator==(const memory_id&) const = default;

  template <class Hash>
  // NOLINTNEXTLINE(readability-identifier-naming): Abseil looks for this name.
  friend Hash AbslHashValue(Hash state, const memory_id& id) {
    return Hash::combine(std::move(state), id.node, id.kind, id.index);
  }
};

/// A place on a route: one of the copy's own ends, or a buffer between two hops.
struct stop {
  std::optional<memory_id> memory; ///< Nothing for the source of a fill.
  bool is_buffer = false;
};

/// The stops at one end of a path.
struct selector {
  enum class type : std::uint8_t {
    specific_memory, ///< `memory`; without one, the source of a fill.
    local_kind,      ///< `kind`, on the channel's node.
    global_kind,     ///< `kind`, on any node.
    local_rdma,      ///< Registered memory on the channel's node.
    remote_rdma,     ///< Registered memory on another.
    memory_bitmask,  ///< Those of `node` whose bits are set.
  };

  /// For each kind, a bit for each index.
  using bitmask = std::array<std::uint32_t, 6>;

  static selector specific(std::optional<memory_id> one) { return {type::specific_memory, one}; }
  static selector local(memory_kind kind) { return {type::local_kind, {}, kind}; }
  static selector global(memory_kind kind) { return {type::global_kind, {}, kind}; }

  /// One bitmask for each node that has any of `memories`. They select buffers too, if asked.
  static std::vector<selector> among(std::span<const memory_id> memories, bool with_buffers = true);

  bool selects(const stop& place, peer channel_node) const noexcept;

  type by = type::specific_memory;
  std::optional<memory_id> memory = {};
  memory_kind kind = {};
  peer node{};
  bitmask ends = {};
  bitmask buffers = {};
};

enum class channel_kind : std::uint8_t { memcpy, fill, reduce, shm, network, gpu, file };

enum class transfer_kind : std::uint8_t {
  copy,
  fill,
  reduce,
  send,
  rdma,
  upload,
  download,
  peer_copy,
  ipc,
  read,
  write,
};

std::string_view name_of(channel_kind kind) noexcept;
std::string_view name_of(transfer_kind kind) noexcept;

struct path {
  selector from;
  selector to;
  transfer_kind transfer = transfer_kind::copy;
  std::uint64_t bandwidth = 1; ///< In bytes a second.
  std::chrono::nanoseconds latency{};
  std::chrono::nanoseconds per_fragment{};
  std::uint8_t from_dimensions = 1; ///< How many dimensions one transfer can take.
  std::uint8_t to_dimensions = 1;
  bool reduces = false;
  bool serializes = false;
};

/// Sets the figures of all the paths that one `channel::add` has made. Valid until the next `add`.
class path_family {
public:
  explicit path_family(std::span<path> members) noexcept : members_{members} {}

  path_family bandwidth(std::uint64_t bytes_a_second) const {
    return set(&path::bandwidth, bytes_a_second);
  }
  path_family latency(std::chrono::nanoseconds time) const { return set(&path::latency, time); }
  path_family per_fragment(std::chrono::nanoseconds time) const {
    return set(&path::per_fragment, time);
  }
  path_family allow_reductions() const { return set(&path::reduces, true); }
  path_family allow_serialization() const { return set(&path::serializes, true); }

  path_family max_dimensions(std::uint8_t from, std::uint8_t to) const {
    return set(&path::from_dimensions, from).set(&path::to_dimensions, to);
  }

private:
  template <class Field>
  path_family set(Field path::*field, Field value) const {
    for (path& each : members_)
      each.*field = value;
    return *this;
  }

  std::span<path> members_;
};

/// One node's engine for copies. Of its paths, the first that fits a hop prices it.
struct channel {
  /// Adds a path from each of `from` to each of `to`.
  path_family add(const std::vector<selector>& from, const std::vector<selector>& to,
                  transfer_kind transfer);

  channel_kind kind = {};
  peer node{};
  std::vector<path> paths = {};
};

/// What a node tells the peers that plan copies with it.
struct advert {
  std::vector<memory_id> buffers = {}; ///< The memories in which it can put a route's buffers.
  std::vector<channel> channels = {};
};

} // namespace troupe::copies
