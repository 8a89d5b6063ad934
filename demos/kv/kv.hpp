// A sharded key-value service. Each shard has two copies, on two nodes.
//
//   client -> router -> first copy -> second copy
//
// Every node has a `store` of the copies that live on it, and a supervisor. The supervisor that
// gets the name "kv" for its router leads: it places the copies, and respawns those that are lost.
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>

#include <caf/all.hpp>
#include <troupe/actors.hpp>

namespace kv {

inline constexpr std::int32_t shard_count = 8;
inline constexpr const char* service_name = "kv";
inline constexpr const char* shard_type = "kv.shard";
inline constexpr std::chrono::seconds patience{5};

/// Takes `(get, key)`, `(put, key, value)` and `(delete, key)`. Each answers whether the key was
/// there, and `get` its value. A write is answered once the backup has it too.
caf::behavior shard(caf::event_based_actor* self);

/// Takes what a shard takes, and `(get)` for a description of the shards.
caf::behavior router(caf::event_based_actor* self, const std::shared_ptr<troupe::node>& node);

/// Starts this node's store and supervisor.
void serve(caf::actor_system& system, const std::shared_ptr<troupe::node>& node);

/// Runs one command of a client, and returns its exit status.
int run_command(caf::actor_system& system, const troupe::node& node, const std::string& addresses,
                std::span<const std::string> words);

/// The same in every process, which `std::hash` need not be.
constexpr std::uint64_t hash_of(std::string_view text) noexcept {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char each : text)
    hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001b3;
  return (hash ^ hash >> 29) * 0x9e3779b97f4a7c15 >> 16;
}

} // namespace kv
