// How the API hands a call to the name service or the actor broker.
#pragma once

#include <memory>

#include <troupe/actors.hpp>

#include "actors/api/engine.hpp"
#include "actors/services/cluster/call.hpp"

namespace troupe::actors {

/// Posts `asked`. The operation owns `result`, and has one reference, which is the caller's.
operation* start_call(detail::engine& owner, std::shared_ptr<call> asked, deadline limit,
                      std::unique_ptr<detail::holder> result = {});

/// An operation for `asked` that has failed already.
operation* reject_call(detail::engine& owner, std::shared_ptr<call> asked, fault why);

/// As `start_call`, for a call whose result is an actor's handle.
operation* start_handle_call(detail::engine& owner, std::shared_ptr<call> asked,
                             detail::wanted_handle wanted, const call_options& options);

/// As `node::start_connect`. The result is the peer that stands for the connection.
operation* start_connect(detail::engine& owner, std::string_view address,
                         const call_options& options);

/// The fault of a name that is empty or too long.
std::optional<fault> fault_in_name(std::string_view name);

/// Runs a call that has no result. Throws its error.
void run_call(detail::engine& owner, call asked, deadline limit);

/// Posts a wait for room to send to `receiver`, `through` that peer. Without a peer, the wait is
/// for the answers to the last requests.
operation* start_broker_call(detail::engine& owner, std::optional<peer> through,
                             caf::strong_actor_ptr receiver, deadline limit);

} // namespace troupe::actors
