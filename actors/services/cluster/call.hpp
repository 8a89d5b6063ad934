#pragma once

#include <functional>
#include <optional>
#include <string>

#include "actors/runtime/operation.hpp"
#include "actors/services/remote/actor_message.hpp"

namespace troupe::actors {

/// What a request asks of the name service. The operation owns it.
struct call {
  enum class type : std::uint8_t {
    connect,
    publish,
    lookup,
    spawn,
    describe,
    declare_dead,
    dismiss, ///< Tells the published actors to quit, and waits until they have.
  };

  type kind;
  std::string purpose;                          ///< For errors: `lookup of "worker"`.
  std::optional<protocols::peer_id> where = {}; ///< Without one, everybody is asked.
  name_message question = {};

  /// Puts the answer where the caller finds it.
  std::function<void(protocols::peer_id from, name_message& answer)> keep = {};
};

struct call_operation : operation {
  static constexpr bool is_pooled = false;

  std::string describe() const override { return asked->purpose; }
  operation_traits traits() const noexcept override {
    return {.names_own_rank = group->members.size > 1};
  }

  std::shared_ptr<call> asked;
};

} // namespace troupe::actors
