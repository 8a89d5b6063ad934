#include "actors/operation_pool.hpp"

namespace troupe::actors::pool {
namespace {

constexpr std::uint32_t shelf_size = 16 << 10;

constinit thread_local bool opened = false;

/// Frees a thread's operations when it ends.
struct keeper {
  ~keeper() {
    for (protocols::queued* next = std::exchange(mine, {}).first; next != nullptr;)
      delete &operation_of(*std::exchange(next, next->hook.next));
  }
};

} // namespace

bool make_room() noexcept {
  if (std::exchange(opened, true))
    return false;
  thread_local const keeper until_exit;
  mine.room = shelf_size;
  return true;
}

} // namespace troupe::actors::pool
