#pragma once

#include "actors/services/rma/handlers.hpp"
#include "actors/services/rma/operation.hpp"

namespace troupe::actors {

/// An entry for the handler `name`, in which the caller must still set the function or the sink.
handler_entry entry_for(const std::shared_ptr<const detail::group_state>& group, handler_name name,
                        bool for_rpc, const setting_values& given);

/// Registers the handler. Throws `troupe::error`.
void add_entry(handler_entry entry);

/// Addresses `op` to the handler `name`.
inline void name_handler(rma_operation& op, handler_name name) {
  op.name.set(name);
  op.handler =
      protocols::handler_key(name.hash(), op.group->context, op.what == rma_operation::action::rpc);
}

} // namespace troupe::actors
