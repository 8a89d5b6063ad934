// The part of the CAF seam that turns a message's content into bytes, and back.
//
// Values are serialised by CAF. The list of their types is Troupe's own, which is quicker to read.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <absl/functional/function_ref.h>
#include <caf/mailbox_element.hpp>
#include <caf/node_id.hpp>

#include "actors/runtime/caf_seam.hpp"
#include "protocols/actor_message.hpp"

namespace troupe::actors::seam {

#ifdef CAF_VERSION_MAJOR
using content = caf::message;
inline constexpr std::uint64_t major_version = CAF_VERSION_MAJOR;
#else
using content = caf::type_erased_tuple;
inline constexpr std::uint64_t major_version = 0;
#endif

using byte_vector = std::vector<detail::caf_byte>;

/// In the order of `attachment_kind`.
using attachment = std::variant<buffer, byte_vector, std::string>;

struct packed {
  struct long_run {
    protocols::attachment_kind kind;
    std::span<const std::byte> bytes;
    buffer shared = {}; ///< Owns the bytes, unless the content does.
  };

  struct mention {
    caf::node_id node;
    caf::actor_id id;
    caf::strong_actor_ptr actor; ///< Set if the actor is local and alive.
  };

  std::vector<std::byte> bytes;
  std::vector<long_run> attachments;
  std::vector<mention> handles;
};

/// Appends `values` to `into`. Throws `std::exception`, whose text completes the caller's error.
void pack(caf::actor_system& system, const content& values, packed& into);

/// Finds the handle for an actor of another system.
using resolver = absl::FunctionRef<caf::strong_actor_ptr(const caf::node_id&, caf::actor_id)>;

/// Undoes `pack`. Only one thread at a time may use an unpacker.
class unpacker {
public:
  explicit unpacker(caf::actor_system& system);
  unpacker(const unpacker&) = delete;
  unpacker& operator=(const unpacker&) = delete;
  ~unpacker();

  /// Makes an anonymous element, and takes its attachments off the list. `on_read` lives until its
  /// recipient has finished with it. Throws as `pack` does.
  caf::mailbox_element_ptr unpack(std::span<const std::byte> bytes,
                                  std::span<attachment>& attachments, resolver find,
                                  receipt on_read = {});

private:
  struct state;
  std::unique_ptr<state> state_;
};

/// Wraps an active message for an actor. `on_read` lives until the actor has handled it.
caf::mailbox_element_ptr make_counted_element(receipt on_read, std::int32_t source,
                                              std::uint64_t tag, buffer data);

std::vector<std::byte> save_node(const caf::node_id& node);

/// Returns an empty id if `bytes` are malformed.
caf::node_id load_node(std::span<const std::byte> bytes);

} // namespace troupe::actors::seam
