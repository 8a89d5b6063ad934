// How the API hands a call to the registrar or the postmaster.
#pragma once

#include <memory>

#include "actors/engine.hpp"
#include "actors/remote/call.hpp"

namespace troupe::actors {

/// Posts `asked`. The operation owns `result`, and has one reference, which is the caller's.
operation* start_call(detail::engine& owner, std::shared_ptr<call> asked, deadline limit,
                      std::unique_ptr<detail::holder> result = {});

/// An operation for `asked` that has failed already.
operation* reject_call(detail::engine& owner, std::shared_ptr<call> asked, fault why);

/// Runs a call that has no result. Throws its error.
void run_call(detail::engine& owner, call asked, deadline limit);

} // namespace troupe::actors
