#pragma once

#include <functional>
#include <vector>

#include "drivers/ip/secret_key.hpp"

namespace troupe::drivers {

struct held_key {
  secret_key key;
  bool is_for_clients = false;
};

/// Gives the keys that a node takes at this moment: its own, newest first, and then those of its
/// clients. Any thread may call.
using keyring = std::function<std::vector<held_key>()>;

/// The keyring of a job, whose one key never changes.
inline keyring only_key(const secret_key& key) {
  return [key] { return std::vector{held_key{key}}; };
}

} // namespace troupe::drivers
