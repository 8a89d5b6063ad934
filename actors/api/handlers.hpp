#pragma once

#include "actors/callbacks.hpp"

namespace troupe::actors {

/// A handler that has yet to be given what it does.
handler_entry entry_for(const std::shared_ptr<const detail::group_state>& group, handler_name name,
                        bool for_rpc, const setting_values& given);

/// Registers it. Throws `troupe::error`.
void add_entry(handler_entry entry);

} // namespace troupe::actors
