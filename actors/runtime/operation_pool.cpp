#include "actors/runtime/operation_pool.hpp"

void troupe::actors::releaser::operator()(operation* op) const noexcept {
  release(*op);
}

namespace troupe::actors::pool {
namespace {

constinit thread_local bool opened = false;

/// Frees a thread's operations when it ends.
struct keeper {
  ~keeper() {
    for (const free_list& list : std::exchange(mine, {}))
      for (protocols::queued* next = list.first; next != nullptr;)
        delete &operation_of(*std::exchange(next, next->hook.next));
  }
};

void open_lists(std::uint32_t size = 16 << 10) noexcept {
  if (std::exchange(opened, true))
    return;
  thread_local const keeper until_exit;
  for (free_list& list : std::span{mine}.first(no_list))
    list.room = size;
}

} // namespace

std::uint8_t claim_list() noexcept {
  static constinit std::atomic<int> last = list_of<operation>;
  return static_cast<std::uint8_t>(std::min<int>(++last, no_list));
}

void keep_few() noexcept {
  open_lists(512);
}

void prepare_first(free_list& list, operation* (*make)(),
                   const std::shared_ptr<const detail::group_state>& group) {
  // The error is built in advance, since there will be no memory when it is needed.
  static const error exhausted{
      errc::out_of_memory, "cannot post an operation: there is no memory; see ulimit -v and -d"};
  open_lists();
  try {
    // Even a full list takes this operation, since the caller pops it at once.
    if (list.first == nullptr)
      push(list, *make());
  } catch (const std::bad_alloc&) {
    throw error{exhausted};
  }
  operation_of(*list.first).group = group;
}

void release_slowly(operation& op) noexcept {
  if (std::atomic_ref{op.references}.fetch_sub(1, std::memory_order_acq_rel) != 1)
    return;
  op.clear_extras();
  // On another thread's list, the operation might keep its group's resources alive for good.
  if (op.group != nullptr && op.group->lifetime != nullptr)
    op.group.reset();
  open_lists();
  if (free_list& list = mine[op.free_list]; list.room != 0)
    push(list, op);
  else
    delete &op;
}

} // namespace troupe::actors::pool
