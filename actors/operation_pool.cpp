#include "actors/operation_pool.hpp"

void troupe::actors::releaser::operator()(operation* op) const noexcept {
  release(*op);
}

namespace troupe::actors::pool {
namespace {

constinit thread_local bool opened = false;

/// Frees a thread's operations when it ends.
struct keeper {
  ~keeper() {
    for (protocols::queued* next = std::exchange(mine, {}).first; next != nullptr;)
      delete &operation_of(*std::exchange(next, next->hook.next));
  }
};

void open_shelf(std::uint32_t size = 16 << 10) noexcept {
  if (std::exchange(opened, true))
    return;
  thread_local const keeper until_exit;
  mine.room = size;
}

[[gnu::noinline]] operation& make_new() {
  // It is made now, since there will be no memory for it then.
  static const error exhausted{
      errc::out_of_memory, "cannot post an operation: there is no memory; see ulimit -v and -d"};
  try {
    return *new operation;
  } catch (const std::bad_alloc&) {
    throw error{exhausted};
  }
}

} // namespace

void keep_few() noexcept {
  open_shelf(512);
}

void prepare_first(const std::shared_ptr<const detail::group_state>& group) {
  open_shelf();
  // Even a shelf without room holds this one, since it is taken at once.
  if (mine.first == nullptr)
    shelve(make_new());
  operation_of(*mine.first).group = group;
}

void release_slowly(operation& op) noexcept {
  if (std::atomic_ref{op.references}.fetch_sub(1, std::memory_order_acq_rel) != 1)
    return;
  op.where.form.reset();
  op.more = {};
  // On another thread's shelf, it might keep such a group and its resources for good.
  if (op.group->lifetime != nullptr)
    op.group.reset();
  open_shelf();
  if (mine.room != 0)
    shelve(op);
  else
    delete &op;
}

} // namespace troupe::actors::pool
