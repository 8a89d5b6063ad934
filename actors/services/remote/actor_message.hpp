// An actor message on its way out, and on its way in. protocols/actor_message.hpp has its bytes.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <caf/mailbox_element.hpp>
#include <troupe/error.hpp>

#include "actors/runtime/caf_codec.hpp"
#include "actors/transport/messages.hpp"
#include "protocols/actor_message.hpp"

namespace troupe::actors {

/// The actor broker owns it. While it is being sent, the reassembler only reads it, and the track
/// also sets `next`.
struct actor_message : outgoing_message {
  protocols::message_header header{};
  protocols::peer_id to{};
  std::uint64_t label = 0;
  seam::packed packed; ///< Its bytes start with room for the header.

  caf::strong_actor_ptr recipient; ///< A proxy.
  caf::strong_actor_ptr sender;
  caf::mailbox_element_ptr element; ///< Keeps its attachments, handles or receipt alive.
  caf::message arguments;           ///< Likewise, for a message of the name service.
  std::uint64_t cost = 0;           ///< Counts against the peer's queue.
  bool exempt = false; ///< From that limit: links, exits, and the errors that stand for responses.
  std::uint32_t moving = 0; ///< Its parts that have yet to be reported moved.
};

struct recycle_message {
  void operator()(actor_message* mail) const noexcept;
};

using message_ptr = std::unique_ptr<actor_message, recycle_message>;

/// An actor message with no content yet.
message_ptr make_actor_message(protocols::message_kind kind, protocols::peer_id to,
                               std::uint64_t target, std::uint64_t label = 0);

/// A whole actor message that has arrived, with its attachments.
struct whole_message {
  std::uint64_t label = 0;
  std::vector<std::byte> bytes = {};
  std::vector<seam::attachment> attachments = {};
};

enum class name_message_kind : std::uint8_t {
  greet = 1,  ///< Asks for nothing but an answer.
  join = 2,   ///< Opens the link between two members. It has no answer.
  claim = 3,  ///< Asks whether the name `text` is free.
  seek = 4,   ///< Asks for the actor named `text`. `unknown_name` may come first, with the names.
  unseek = 5, ///< Withdraws a `seek`. It has no answer.
  spawn = 6,  ///< `text` is the type.
  /// Asks for reports. `timed_out` may come first, with the reports so far and the silent members.
  describe = 7,
  answer = 8,
  seek_placement = 9, ///< Asks for the actor that places singletons and entities.
  declare_dead = 10,  ///< `interface` names members, by identity or address.
};

/// What one name service says to another.
struct name_message {
  name_message_kind kind;
  std::uint64_t number; ///< The asker's, for its call.
  std::string text = {};
  std::optional<errc> failure = {}; ///< With this, `text` says why.
  caf::strong_actor_ptr actor = {};
  std::set<std::string> interface = {};
  caf::message arguments = {};
};

/// Why a member refuses to serve.
inline fault outside_majority(peer member) {
  return {errc::no_quorum, "node " + to_string(member) + " is outside its cluster's majority"};
}

inline name_message refusal(errc code, std::string why) {
  return {name_message_kind::answer, 0, std::move(why), code};
}

} // namespace troupe::actors
