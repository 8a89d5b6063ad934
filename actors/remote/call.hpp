#pragma once

#include <functional>
#include <optional>
#include <string>

#include "actors/remote/letter.hpp"

namespace troupe::actors {

/// What a request asks of the registrar or the postmaster. The operation owns it.
struct call {
  enum class type : std::uint8_t {
    // For the registrar.
    join,
    connect,
    publish,
    lookup,
    spawn,
    describe,
    dismiss, ///< Tells the published actors to quit, and waits until they have.
    // For the postmaster.
    room,
    drain, ///< Refuses further requests, and waits until the others have been answered.
  };

  type kind;
  std::string purpose;                          ///< For errors: `lookup of "worker"`.
  std::optional<protocols::peer_id> where = {}; ///< Without one, everybody is asked.
  note question = {};

  /// Puts the answer where the caller finds it.
  std::function<void(protocols::peer_id from, note& answer)> keep = {};

  bool is_for_postmaster() const noexcept { return kind >= type::room; }
};

} // namespace troupe::actors
