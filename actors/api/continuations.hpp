// Callbacks and completion objects for requests that nobody waits for.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include <troupe/request.hpp>

#include "actors/runtime/operation.hpp"

namespace troupe::detail {

/// Throws unless the operation's memory stays valid without a caller who waits.
void require_detachable(request& pending, std::string_view call);

/// Runs `action` on the lane once `op` has finished; or at once, if it has.
void when_finished(operation& op, std::function<void()> action);

/// Signals `listener` once `op` has finished. Returns false, without a signal, if the lane has
/// stopped and so `op` is done. With `adopts`, a true result takes over the request's reference.
bool listen(operation& op, std::shared_ptr<sink> listener, std::uint64_t cookie, bool adopts);

} // namespace troupe::detail
