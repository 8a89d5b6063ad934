// Nodes by identity, which outlasts any numbering.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace troupe {

/// A node's identity. Each start draws a new one, so a restarted process is a new peer.
enum class peer : std::uint64_t {};

/// Sixteen hexadecimal digits.
std::string to_string(peer id);

/// A rank of the node's world, or any peer.
using destination = std::variant<int, peer>;

/// A node of a running cluster.
struct member {
  peer id{};
  std::string address = {}; ///< Where others can join or connect.

  bool operator==(const member&) const = default;
};

/// What `node::watch_members` sends for each member, present or new.
struct member_joined {
  peer id{};
  std::string address = {};
};

/// What `node::watch_members` sends when a member has gone. That is final.
struct member_lost {
  peer id{};
  bool left = false;       ///< It closed its node, and did not fail.
  std::string reason = {}; ///< Why, as a sentence for people.
};

} // namespace troupe
