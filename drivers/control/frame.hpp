// The messages of control sockets, between two nodes or a node and its launcher.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

/// The numbers of `hello`, `refusal` and `ticket` stay the same in every wire version.
enum class frame_kind : std::uint32_t {
  // Between nodes.
  hello = 1,     ///< Opens a handshake.
  refusal = 2,   ///< Ends a connection; the body says why.
  challenge = 3, ///< Answers `hello` on this host.
  proof = 4,     ///< Answers `challenge` or `welcome`.
  offer = 5,     ///< One driver's part of an endpoint address.
  endpoint = 6,  ///< Ends an endpoint address.
  goodbye = 7,   ///< The sender has closed its node. It tells its launcher too.
  route = 8,     ///< Part of an endpoint address: two addresses between which a call has succeeded.
  ready = 9,     ///< The drivers of the sender's lane have connected.
  inquiry = 10,  ///< Asks a service who it is.
  identity = 11, ///< Answers with a `service_identity`.
  // During a bootstrap.
  arrival = 12,  ///< A joiner names its party.
  assigned = 13, ///< The party's first rank. A joiner tells its launcher too.
  gathered = 14, ///< A rank and its part of an allgather; or, from the host, more of the whole.
  // Between nodes again.
  lane_end = 15, ///< Ends one lane's link. After the lane comes any complaint.
  // Between a node and its launcher.
  ticket = 16,   ///< Gives a rank its place in the job.
  saw_gone = 17, ///< A `departure`. What fails after it may be a consequence.
  abort = 18,    ///< A rank ends the job. Between launchers, it goes from node to node.
  ended = 19,    ///< A rank's process has ended without a goodbye.
  silent = 20,   ///< The rank with this identity has stopped answering, and is lost.
  // Between nodes again. The first two serve the launcher as well.
  probe = 21,   ///< Asks for `alive`, on the same connection.
  alive = 22,   ///< To the launcher, it has the identity of the sender.
  gossip = 23,  ///< A third node is lost.
  leaving = 24, ///< The sender is about to close, and asks for `watched`.
  watched = 25, ///< Another node will see it if the sender dies; or it is closing too.
  welcome = 26, ///< Answers `hello` under TLS, which has proved the key already.
  attach = 27,  ///< Gives a socket to a driver: the one that it comes on, or one that it carries.
  spare = 28,   ///< The two ends have another connection, and nothing more follows on this one.
  sent = 29,    ///< How many bytes a driver's socket has had acknowledged.
  knock = 30,   ///< The sender waits for an answer from this lane.
  membership = 31, ///< Part of a membership message. Those have connections of their own.
  // To a launcher again.
  spawn = 32, ///< Asks it to start another job; see spawn_request.hpp.
  // Between the ends of a port.
  port_message = 33, ///< Part of what one root tells the other; see join/port.hpp.
  // Between nodes again.
  watch = 34,    ///< Asks the receiver to notice the sender's death. `leaving` declines.
  watching = 35, ///< Accepts a `watch` and repeats its body. All earlier gossip has been heard.
};

inline constexpr std::size_t max_frame_bytes = 4096;
inline constexpr std::size_t max_frame_descriptors = 16;

struct frame {
  frame_kind kind{};
  std::vector<std::byte> body = {};
  std::vector<descriptor> descriptors = {};
  int sender = 0; ///< Its process, as the kernel tells it to a socket with `SO_PASSCRED`.

  /// The start of the body, if it is long enough to be a `T`.
  template <class T>
  std::optional<T> as() const noexcept {
    if (body.size() < sizeof(T))
      return std::nullopt;
    T value;
    std::memcpy(&value, body.data(), sizeof value);
    return value;
  }

  /// As `as`, but throws `std::runtime_error` if the body is too short.
  template <class T>
  T read() const {
    if (const auto value = as<T>())
      return *value;
    throw std::runtime_error{"a control message is too short"};
  }

  /// The body as text that is safe to print.
  std::string text() const;
};

template <class T>
std::span<const std::byte> body_of(const T& value) noexcept {
  static_assert(std::has_unique_object_representations_v<T>, "padding would leak memory");
  return std::as_bytes(std::span{&value, 1});
}

template <class T>
void append(std::vector<std::byte>& body, const T& value) {
  body.resize(body.size() + sizeof value);
  std::memcpy(&body[body.size() - sizeof value], body_of(value).data(), sizeof value);
}

/// `text` with a question mark for all that is not printable ASCII.
std::string printable(std::string_view text);

/// Sends one frame without blocking, and returns the error if it cannot.
std::error_code send_frame(const descriptor& socket, frame_kind kind,
                           std::span<const std::byte> body = {},
                           std::span<const descriptor> descriptors = {}) noexcept;

enum class receipt { frame, nothing, closed };

/// Receives one frame without blocking. Throws `std::runtime_error` if it is malformed.
/// `flags` are those of `recvmsg`.
receipt receive_frame(const descriptor& socket, frame& into, int flags = 0);

} // namespace troupe::drivers
