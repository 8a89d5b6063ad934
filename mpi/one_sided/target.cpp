#include "mpi/one_sided/target.hpp"

#include <cstring>

#include "mpi/collectives/operators.hpp"
#include "mpi/datatypes/packing.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {
namespace {

struct open_targets {
  std::mutex mutex;
  std::map<std::uint64_t, std::shared_ptr<window_target>> by_id;
};

open_targets& targets() {
  static open_targets& all = *new open_targets;
  return all;
}

} // namespace

/// A lane that has a handler expects arrivals, which would cost programs that make no window.
group window_traffic(const process_group& members) {
  static constinit std::mutex mutex;
  // Not the groups themselves, which would keep what is left of the links to ended jobs.
  static auto& with_handler = *new std::set<std::vector<peer>>;
  const process& running = this_process();
  std::vector<peer> sorted;
  if (!running.has_all_of(members.members))
    std::ranges::sort(sorted = members.members);
  group made = (sorted.empty() ? running.universe : running.host.make_group(sorted))
                   .scope("windows")
                   .named("the accesses to windows");
  if (const std::lock_guard lock{mutex}; with_handler.insert(std::move(sorted)).second)
    made.on_active(window_handler, window_target::dispatch);
  return made;
}

template <class Data>
void window_target::answer(int origin, std::uint64_t tag, Data what) const {
  if (tag != 0)
    forget(answers_.send(origin, tag, std::move(what)));
}

std::shared_ptr<window_target> window_target::open(const communicator& ranks,
                                                   std::span<std::byte> memory, bool is_dynamic) {
  auto made = std::make_shared<window_target>(ranks);
  made->base_ = reinterpret_cast<std::uintptr_t>(memory.data());
  if (!is_dynamic)
    made->ranges_[0] = static_cast<std::int64_t>(memory.size());
  const std::lock_guard lock{targets().mutex};
  return targets().by_id[ranks.id] = made;
}

void window_target::close() {
  std::unique_lock table_lock{targets().mutex};
  targets().by_id.erase(id_);
  table_lock.unlock();
  std::unique_lock lock{mutex_};
  is_closed_ = true;
  std::deque<request> loans = std::exchange(loans_, {});
  lock.unlock();
  std::error_code ignored;
  for (request& each : loans)
    each.wait(ignored);
}

void window_target::attach(void* first, MPI_Aint bytes) {
  const auto start = reinterpret_cast<std::int64_t>(first);
  const std::lock_guard lock{mutex_};
  if (const auto after = ranges_.lower_bound(start + bytes);
      bytes != 0 && after != ranges_.begin() && std::prev(after)->second > start)
    refuse(MPI_ERR_RMA_ATTACH, "the {} bytes at {} overlap memory that is attached", bytes, first);
  if (bytes != 0)
    ranges_[start] = start + bytes;
}

/// An empty range is not kept, so an address that starts none is no error.
void window_target::detach(const void* first) {
  const std::lock_guard lock{mutex_};
  ranges_.erase(reinterpret_cast<std::int64_t>(first));
}

void window_target::dispatch(const active_message& message) {
  window_order order{};
  if (message.data.size() < sizeof order)
    return;
  std::memcpy(&order, message.data.data(), sizeof order);
  std::unique_lock lock{targets().mutex};
  const auto found = targets().by_id.find(order.window);
  // An unlock needs no answer, and so can come after the window has been freed.
  if (found == targets().by_id.end())
    return;
  const std::shared_ptr<window_target> target = found->second;
  lock.unlock();
  target->serve(order, message.data.subspan(sizeof order));
}

void window_target::serve(const window_order& order, std::span<const std::byte> rest) {
  using enum window_order::action;
  const std::lock_guard guard{mutex_};
  if (is_closed_)
    return;
  if (order.what == loss)
    return note_loss(static_cast<int>(order.lost_rank));
  if (order.what == lock) {
    if (!lost_.contains(order.sender))
      waiting_.push_back({order.sender, order.reply, order.lock_type == MPI_LOCK_EXCLUSIVE});
    return grant_locks();
  }
  if (order.what == unlock || order.what == flush) {
    if (order.what == unlock)
      holders_.erase(order.sender);
    const auto failed =
        order.reply != 0 ? failures_.extract(order.sender) : decltype(failures_)::node_type{};
    answer(order.sender, order.reply, std::vector{failed.empty() ? MPI_SUCCESS : failed.mapped()});
    return grant_locks();
  }
  try {
    access(order, rest);
  } catch (const std::exception& thrown) {
    failures_.emplace(order.sender, class_of(thrown));
    answer(order.sender, order.reply, buffer{});
  }
}

void window_target::note_loss(int rank) {
  lost_.insert(rank);
  std::erase_if(waiting_, [&](const waiting_lock& each) { return each.origin == rank; });
  if (holders_.erase(rank) != 0 && is_exclusive_)
    failed_writer_ = rank;
  grant_locks();
}

/// In the order in which they were asked for, so that readers cannot starve a writer.
void window_target::grant_locks() {
  for (; !waiting_.empty() &&
         (holders_.empty() || (!is_exclusive_ && !waiting_.front().is_exclusive));
       waiting_.pop_front()) {
    const waiting_lock& next = waiting_.front();
    if (failed_writer_ == lock_granted)
      holders_.insert(next.origin);
    is_exclusive_ = next.is_exclusive;
    answer(next.origin, next.reply, std::vector{failed_writer_});
  }
}

void window_target::lend(const window_order& order, const layout& memory) {
  for (; !loans_.empty() && loans_.front().has_finished(); loans_.pop_front())
    std::ignore = loans_.front().failure();
  loans_.push_back(answers_.send(order.sender, order.reply, borrow(memory)));
}

void window_target::require_memory(std::int64_t origin, const type_map& map) const {
  const auto holds = [&](std::int64_t offset, std::uint64_t bytes) {
    const std::int64_t start = sum_of(origin, offset);
    std::int64_t reached = start;
    auto each = ranges_.upper_bound(start);
    for (each = each != ranges_.begin() ? std::prev(each) : each;
         each != ranges_.end() && each->first <= reached && std::cmp_less(reached - start, bytes);
         ++each)
      reached = std::max(reached, each->second);
    return std::cmp_greater_equal(reached - start, bytes);
  };
  if (holds(map.lower(), static_cast<std::uint64_t>(map.upper() - map.lower())))
    return;
  // One type may reach into several attached ranges.
  map.for_each_block(0, map.size(), [&](std::int64_t offset, std::uint64_t bytes) {
    if (!holds(offset, bytes))
      refuse(MPI_ERR_RMA_RANGE, "an access is outside the window");
  });
}

void window_target::access(const window_order& order, std::span<const std::byte> rest) {
  using enum window_order::action;
  const std::uint64_t operand_bytes = order.what == compare_swap                   ? 2 * order.bytes
                                      : order.what == get || order.op == MPI_NO_OP ? 0
                                                                                   : order.bytes;
  if (order.map_bytes > rest.size() || rest.size() - order.map_bytes != operand_bytes)
    refuse(MPI_ERR_INTERN, "an order is malformed");
  const type_map map =
      order.map_bytes != 0 ? type_map::decode(rest.first(order.map_bytes)) : type_map{order.bytes};
  if (order.first > map.size() || order.bytes > map.size() - order.first)
    refuse(MPI_ERR_INTERN, "an order is malformed");
  require_memory(order.origin, map);
  const layout memory = wherever(map.at(moved(std::bit_cast<void*>(base_), order.origin)));
  if (order.what == get)
    return lend(order, memory);

  const std::span<const std::byte> operand =
      rest.subspan(order.map_bytes).first(std::min(operand_bytes, order.bytes));
  const bool combines =
      order.what == accumulate && order.op != MPI_REPLACE && order.op != MPI_NO_OP;
  buffer old{order.reply != 0 || (combines && !memory.contiguous()) ? order.bytes : 0};
  if (!old.empty())
    memory.gather(order.first, old);
  if (combines) {
    const byte_operator how =
        operator_on(find<reduce_op>(order.op), find<datatype>(static_cast<int>(order.element)));
    if (memory.contiguous()) {
      combine_into(memory.block_at(order.first).first(order.bytes), how, operand);
    } else {
      buffer result = order.reply != 0 ? packed(old) : old;
      combine_into(result, how, operand);
      memory.scatter(order.first, result);
    }
  } else if (order.what == compare_swap ? std::ranges::equal(old, rest.last(order.bytes))
                                        : order.op == MPI_REPLACE) {
    memory.scatter(order.first, operand);
  }
  answer(order.sender, order.reply, std::move(old));
}

} // namespace troupe::mpi
