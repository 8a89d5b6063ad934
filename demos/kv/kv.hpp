// A key-value service of eight shards.
//
//   client -> shard -> the store of every member
//
// A shard is an entity, so one member at a time runs it. It puts its keys' requests in order, and
// answers a write once every store has it.
#pragma once

#include <chrono>
#include <span>
#include <stdexcept>
#include <string>

#include <caf/all.hpp>
#include <troupe/cluster.hpp>

namespace kv {

inline constexpr int shard_count = 8;
inline constexpr const char* shard_type = "kv.shard";
inline constexpr std::chrono::seconds patience{5};

/// Takes `(get, key)`, `(put, id, key, value)` and `(delete, id, key)`. Each answers whether the
/// key was there, and `get` its value. A write whose id is known is not done again. `(get)` answers
/// where the shard has copies.
void shard(caf::blocking_actor* self, const troupe::node* node, const troupe::activation& own);

/// Keeps one member's copies of all shards.
void store(caf::blocking_actor* self, const troupe::node* node);

/// Runs one command of a client, and returns its exit status.
int run_command(caf::actor_system& system, const std::string& addresses,
                std::span<const std::string> words);

inline std::string store_name(troupe::peer id) {
  return "kv.store." + to_string(id);
}

inline caf::actor store_of(const troupe::node& node, troupe::peer id) {
  return node.lookup(id, store_name(id), {.deadline = patience});
}

/// Gives the answer to a request, or throws `troupe::error`. It needs no timeout: the loss of a
/// node fails it.
template <class... Results, class... Arguments>
std::tuple<Results...> ask(caf::blocking_actor& self, const caf::actor& whom,
                           const Arguments&... arguments) {
  std::tuple<Results...> answer;
  caf::error failure;
  self.request(whom, caf::infinite, arguments...)
      .receive([&](const Results&... results) { answer = {results...}; },
               [&](const caf::error& why) { failure = why; });
  if (failure)
    throw troupe::error{troupe::code_of(failure).value_or(troupe::errc::peer_lost),
                        troupe::describe(failure)};
  return answer;
}

} // namespace kv
