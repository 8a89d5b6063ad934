// How operations fail: the codes, and the exception that carries one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <system_error>

#include <troupe/peer.hpp>

namespace troupe {

/// Why an operation failed. The numbers travel on the wire and never change.
enum class errc : std::uint8_t {
  cancelled = 1,        ///< It was cancelled. Of a message, nothing was delivered.
  timed_out = 2,        ///< Its deadline passed. Its options say what that leaves.
  truncated = 3,        ///< The message did not fit the buffer.
  peer_lost = 4,        ///< A peer that it involves has died or left.
  invalid_rank = 5,     ///< The group has no such rank.
  invalid_argument = 6, ///< Another argument is wrong; the message says which.
  invalid_setting = 7,  ///< A setting has an unknown name or a value outside its range.
  limit_exceeded = 8,   ///< A stated limit was reached; the message names it.
  out_of_memory = 9,    ///< The system refused memory.
  would_deadlock = 10,  ///< A blocking call was made in an event-based actor.
  closed = 11,          ///< The node has been closed.
  cannot_join = 12,     ///< The process cannot join its job or cluster, or connect to one.
  mismatch = 13,        ///< Ranks disagree on a collective, or a copy's ends on their shape.
  unknown_name = 14,    ///< No actor, type of actor or handler has the name.
  name_taken = 15,      ///< An actor, a handler or a lane has the name already.
  wrong_interface = 16, ///< The actor does not have the interface of the handle's type.
  undecodable = 17,     ///< A message or an object cannot be serialised, or read back.
  invalid_key = 18,     ///< The region has been released, or never was.
  out_of_bounds = 19,   ///< An access reaches outside its region.
  not_permitted = 20,   ///< The region's rights do not allow the access.
  misaligned = 21,      ///< An atomic's word is not at a multiple of its size.
  no_route = 22,        ///< No channels lead from a copy's source to its destination.
  io_failed = 23,       ///< A file cannot be opened, read or written.
  gpu_failed = 24,      ///< There is no GPU, or its runtime reports a failure.
  revoked = 25,         ///< A rank has revoked the group.
  internal = 26,        ///< An actor of the engine has thrown, and the log says what.
  no_quorum = 27,       ///< A member is outside its cluster's majority, and so does not serve.
};

/// The category of every `errc`.
const std::error_category& error_category() noexcept;

/// Lets a `std::error_code` be compared with an `errc`.
inline std::error_code make_error_code(errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

/// What an error knows besides its cause.
struct error_details {
  std::optional<int> rank;           ///< The rank involved, in the operation's group.
  std::uint64_t message_bytes = 0;   ///< The size of the message, once known.
  std::uint64_t buffer_bytes = 0;    ///< The size of the caller's buffer.
  std::optional<peer> identity = {}; ///< The identity of `rank`.
  std::uint64_t tag = 0;             ///< The tag of the message, once known.
};

/// The one exception that Troupe throws. `what()` is a whole sentence for people.
class error : public std::system_error {
public:
  /// Public, since drivers throw these errors too.
  error(errc code, const std::string& message, error_details details = {})
      : std::system_error{make_error_code(code)}, message_{message}, details_{details} {}

  /// The message, as it was given.
  const char* what() const noexcept override { return message_.what(); }

  /// The rank involved, if there is one.
  std::optional<int> rank() const noexcept { return details_.rank; }

  /// That rank's identity, if a request has failed.
  std::optional<peer> identity() const noexcept { return details_.identity; }

  /// The size of the message, once known.
  std::uint64_t message_bytes() const noexcept { return details_.message_bytes; }

  /// The tag of the message, once known.
  std::uint64_t tag() const noexcept { return details_.tag; }

  /// The size of the caller's buffer.
  std::uint64_t buffer_bytes() const noexcept { return details_.buffer_bytes; }

private:
  std::runtime_error message_; // Unlike a string, it copies without throwing.
  error_details details_;
};

} // namespace troupe

template <>
struct std::is_error_code_enum<troupe::errc> : std::true_type {};
