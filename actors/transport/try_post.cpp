#include "actors/transport/try_post.hpp"

#include "actors/runtime/operation_pool.hpp"
#include "actors/runtime/packets.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {

retry_reason backlog_count::objection(const protocols::settings& settings) const noexcept {
  if (ordinary_ != 0)
    return retry_reason::backlog;
  const double depth = settings.net_max_sends * (1 - settings.net_send_reserved_pct);
  return static_cast<double>(tried_) >= depth ? retry_reason::no_room : retry_reason::none;
}

operation* stand_in_for(const environment& known, operation& op) {
  const std::size_t bytes = op.where.size;
  const std::size_t most =
      known.packets != nullptr ? known.packets->packet_bytes() : known.settings.packet_size;
  // A detached copy could not report a deadline, or the match of a synchronous send.
  if (op.follow_ups != 0 || op.strict || bytes > most)
    return &op;
  std::optional<buffer> memory;
  if (bytes <= known.settings.max_inject_size)
    memory.emplace(bytes);
  else if (known.packets != nullptr)
    memory = detail::take_packet(*known.packets, bytes);
  if (!memory)
    return nullptr;
  protocols::pack(op.where, memory->data());
  operation& copy = op.duplicate(*memory);
  copy.link = op.link;
  copy.priority = op.priority;
  copy.stage = op.stage;
  copy.add(follow_up::release);
  copy.edit_extras().held = std::move(*memory);
  return &copy;
}

} // namespace troupe::actors
