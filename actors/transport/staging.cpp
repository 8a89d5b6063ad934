#include "actors/transport/staging.hpp"

#include "actors/transport/completion.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {

std::optional<fault> stage_from_gpu(operation& op) {
  const detail::backing* const behind = detail::backing_of(op.where);
  if (behind == nullptr || !detail::is_on_gpu(op.where) || !op.traits().stages_device_data ||
      (detail::is_one_block(op.where) && op.where.size > protocols::max_packet_bytes))
    return std::nullopt;
  try {
    op.edit_extras().staged = buffer{op.where.size};
  } catch (const std::bad_alloc&) {
    return fault{errc::out_of_memory, "there is no memory to stage its device data"};
  }
  op.where.gather(0, op.edit_extras().staged);
  if (const char* const why = behind->failure)
    return staging_failure(why);
  op.where = detail::placement_of(layout{op.edit_extras().staged});
  return std::nullopt;
}

bool note_device_failure(operation& op) {
  const detail::backing* const behind = detail::backing_of(op.where);
  const char* const why = behind != nullptr ? behind->failure.load() : nullptr;
  if (why != nullptr && op.failure() == nullptr)
    note_fault(op, staging_failure(why));
  return why != nullptr;
}

} // namespace troupe::actors
