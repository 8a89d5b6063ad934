// The command-line client. It does not join the cluster.

#include <iostream>
#include <random>
#include <thread>

#include "kv.hpp"

namespace kv {
namespace {

/// Hashes by FNV-1a, which is the same in every process. `std::hash` need not be.
std::string shard_of(std::string_view key) {
  std::uint32_t hash = 0x811c9dc5;
  for (const char each : key)
    hash = (hash ^ static_cast<unsigned char>(each)) * 0x01000193;
  return std::to_string((hash >> 16) % shard_count);
}

/// Returns whether the key was there.
bool try_command(caf::blocking_actor& self, const troupe::cluster& service, const std::string& id,
                 std::span<const std::string> words) {
  if (words[0] == "shards") {
    std::string text;
    for (int each = 0; each < shard_count; ++each)
      text += get<0>(ask<std::string>(self, service.entity(shard_type, std::to_string(each)),
                                      caf::get_atom_v)) +
              "\n";
    std::cout << text;
    return true;
  }
  const caf::actor owner = service.entity(shard_type, shard_of(words[1]));
  if (words[0] == "delete")
    return get<0>(ask<bool>(self, owner, caf::delete_atom_v, id, words[1]));
  if (words[0] == "put") {
    ask<bool>(self, owner, caf::put_atom_v, id, words[1], words[2]);
    return true;
  }
  const auto [found, value] = ask<bool, std::string>(self, owner, caf::get_atom_v, words[1]);
  std::cout << value << (found ? "\n" : "");
  return found;
}

} // namespace

int run_command(caf::actor_system& system, const std::string& addresses,
                std::span<const std::string> words) {
  const troupe::node client{system, {.settings = {{"listen", "auto"}, {"join", "auto"}}}};
  const troupe::cluster service{client, addresses};
  const caf::scoped_actor self{system};
  // A write that gets no answer may have been done, so each attempt has the same id.
  const std::string id =
      std::to_string(std::chrono::system_clock::now().time_since_epoch().count()) + "." +
      std::to_string(std::random_device{}());
  const auto limit = std::chrono::steady_clock::now() + 4 * patience;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds{100})) {
    try {
      if (try_command(*self, service, id, words))
        return 0;
      std::cerr << "kv: there is no such key\n";
      return 1;
    } catch (const troupe::error& failure) {
      if (failure.code() == troupe::errc::cannot_join || std::chrono::steady_clock::now() > limit)
        throw;
    }
  }
}

} // namespace kv
