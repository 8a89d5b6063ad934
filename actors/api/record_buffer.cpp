#include "actors/api/record_buffer.hpp"

#include <algorithm>
#include <thread>

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/api/posting.hpp"
#include "actors/services/stream/registry.hpp"

namespace troupe::detail {

using actors::stream_operation;

class record_buffer::guard {
public:
  explicit guard(record_buffer& shared) noexcept : shared_{shared} { shared_.wait_for_lock(); }
  guard(const guard&) = delete;
  guard& operator=(const guard&) = delete;
  ~guard() { shared_.unlock(); }

private:
  record_buffer& shared_;
};

record_buffer::record_buffer(std::shared_ptr<engine> owner,
                             std::shared_ptr<const actors::stream_plan> plan,
                             std::chrono::nanoseconds record_age)
    : is_keyed_{plan->writes() && plan->options.writing == balance::by_key},
      owner_(std::move(owner)), world_{owner_->world()}, plan_{std::move(plan)}, name_{plan_->name},
      record_age_{record_age} {
  blocks_.resize(is_keyed_ ? plan_->options.to.partners().size() : 1);
}

/// Spinning is enough, since nobody blocks while holding the lock.
void record_buffer::wait_for_lock() noexcept {
  while (!lock_.try_lock())
    std::this_thread::yield();
}

stream_operation& record_buffer::make_call(stream_operation::action what, deadline limit) const {
  stream_operation& op = actors::make_stream_call(world_, what, plan_->id, name_);
  actors::set_deadline(op, limit);
  if (!op.is_for_inputs() && !plan_->writes())
    actors::reject(op, {errc::invalid_argument, "it was made without readers, in the option to"});
  else if (op.is_for_inputs() && !plan_->reads())
    actors::reject(op, {errc::invalid_argument, "it was made without writers, in the option from"});
  return op;
}

operation& record_buffer::post(operation& op) noexcept {
  if (!op.is_done())
    actors::posting{}(actors::for_service<actors::stream_registry>(op));
  return op;
}

bool record_buffer::attempt(request& pending) const {
  operation& op = *access::operation_of(pending);
  actors::stream_call_of(op).waits = false;
  const actors::environment& known = owner_->known();
  const auto is_refused = [&] {
    return op.failure() != nullptr && op.failure()->code == errc::cancelled;
  };
  const auto run = [&] {
    known.home.deliver_and_settle(owner_->node(), actors::for_service<actors::stream_registry>(op));
    // Polls, so that a caller who only retries still makes progress.
    if (is_refused())
      known.progress.poll_before_leaving();
  };
  if (!op.is_done() && !known.home.visit(true, run))
    actors::reject(op, known.home.has_stopped() ? actors::node_closed()
                                                : actors::cancellation(errc::cancelled));
  if (is_refused()) {
    op.told = operation::news::result;
    return false;
  }
  pending.wait();
  return true;
}

void record_buffer::require_open(std::string_view call) const {
  if (!plan_->writes() || is_closed_)
    throw error{is_closed_ ? errc::closed : errc::invalid_argument,
                fmt::format("rank {}: {} the stream {:?} failed: {}", world_->rank, call,
                            plan_->name,
                            is_closed_ ? "it has been closed"
                                       : "it was made without readers, in the option to")};
}

void record_buffer::commit(draft& filled, std::size_t bytes, std::uint64_t key) {
  if (filled.loan_.stream != plan_->id)
    throw error{errc::invalid_argument,
                fmt::format("rank {}: this draft is empty, or not one of the stream {:?}",
                            world_->rank, plan_->name)};
  if (bytes > filled.size())
    throw error{errc::invalid_argument,
                fmt::format("rank {}: cannot commit {} bytes to the stream {:?}, whose block size "
                            "is {}",
                            world_->rank, bytes, plan_->name, filled.size())};
  seal();
  const guard locked{*this};
  require_open("commit to");
  send(filled, bytes, key);
}

void record_buffer::send(draft& filled, std::size_t bytes, std::uint64_t key) {
  owner_->post_to<actors::stream_registry>(
      actors::commit_draft{plan_->id, std::exchange(filled.loan_, {}).slot, bytes, key});
}

void record_buffer::seal(partial_block& filled) {
  if (!filled.is_open())
    return;
  send(filled.reserved, filled.reserved.size() - filled.room, filled.key);
  filled = {};
  --open_blocks_;
}

void record_buffer::seal() {
  const guard locked{*this};
  for (auto each = blocks_.begin(); open_blocks_ != 0; ++each)
    seal(*each);
}

bool record_buffer::close() {
  const guard locked{*this};
  for (partial_block& each : blocks_)
    seal(each);
  return !std::exchange(is_closed_, true);
}

void record_buffer::abandon() {
  if (plan_->writes() && close())
    access::adopt(post(make_call(stream_operation::action::flush))).detach();
}

void record_buffer::stop_reading(bool is_orderly) {
  if (!plan_->reads() || has_stopped_.exchange(true))
    return;
  owner_->post_to<actors::stream_registry>(actors::stop_reading{plan_->id, is_orderly});
  owner_->streams().release_name(plan_->name_key);
}

/// If part-filled blocks hold every output buffer, none would ever come free: sends the fullest.
void record_buffer::make_room() {
  if (open_blocks_ < plan_->output_buffers)
    return;
  seal(*std::ranges::min_element(blocks_, {}, [](const partial_block& each) {
    return std::pair{!each.is_open(), each.room};
  }));
}

/// Returns an empty draft if no buffer is free and `waits` is false.
draft record_buffer::reserve_block(std::uint64_t key, bool waits) const {
  operation& op = make_call(stream_operation::action::reserve);
  op.tag = key;
  op.mask = protocols::whole_tag;
  actors::give_result(op, draft{});
  auto pending = access::adopt<owning_request<draft>>(op);
  if (waits)
    post(op);
  return waits || attempt(pending) ? pending.take() : draft{};
}

bool record_buffer::step_out(drivers::biased_lock::lease* entered) noexcept {
  if (entered != nullptr && lock_.step_out(*entered))
    unlock();
  return true;
}

bool record_buffer::retry(std::span<const std::byte> record, std::uint64_t key, bool waits,
                          drivers::biased_lock::lease* entered) {
  step_out(entered);
  return append_slowly(record, key, waits);
}

bool record_buffer::append_slowly(std::span<const std::byte> record, std::uint64_t key,
                                  bool waits) {
  if (record.size() > plan_->options.block_size)
    throw error{errc::invalid_argument,
                fmt::format("rank {}: a record of {} bytes does not fit the stream {:?}, whose "
                            "block size is {}",
                            world_->rank, record.size(), plan_->name, plan_->options.block_size)};
  partial_block& target = block_for(key);
  {
    const guard locked{*this};
    if (record.size() <= target.room && target.is_open()) [[likely]] {
      target.add(record);
      return true;
    }
    require_open("append to");
    if (record.empty())
      return true;
    seal(target);
    make_room();
    ++reserving_;
  }
  draft fresh;
  std::exception_ptr failure;
  try {
    fresh = reserve_block(key, waits);
  } catch (const error& why) {
    failure = why.code() != errc::would_deadlock
                  ? std::current_exception()
                  : std::make_exception_ptr(
                        error{errc::would_deadlock,
                              fmt::format("rank {}: append to the stream {:?} would block an "
                                          "event-based actor; use try_append, and room().then",
                                          world_->rank, plan_->name)});
  }
  const guard locked{*this};
  --reserving_;
  if (failure != nullptr)
    std::rethrow_exception(failure);
  if (fresh.data() == nullptr)
    return false;
  require_open("append to");
  // Another thread may have opened a block for this key meanwhile.
  if (record.size() > target.room) {
    seal(target);
    target = {fresh.data(), fresh.size(), std::move(fresh), key, clock::now()};
    ++open_blocks_;
    start_timer(target.begun);
  }
  target.add(record);
  if (reserving_ != 0)
    make_room();
  return true;
}

void record_buffer::start_timer(clock::time_point begun) {
  if (std::exchange(has_timer_, true))
    return;
  const auto run_out = [weak = weak_from_this()] {
    const std::shared_ptr<record_buffer> alive = weak.lock();
    if (alive == nullptr)
      return;
    // Whoever holds the lock sees the flag before letting go.
    alive->lock_.flag();
    if (alive->lock_.try_lock())
      alive->unlock();
  };
  owner_->post_to<actors::stream_registry>(actors::run_later{begun + record_age_, run_out});
}

void record_buffer::seal_aged() noexcept {
  lock_.clear_flag();
  has_timer_ = false;
  const clock::time_point old = clock::now() - record_age_;
  clock::time_point oldest = clock::time_point::max();
  for (partial_block& each : blocks_)
    if (each.begun <= old)
      seal(each);
    else
      oldest = std::min(oldest, each.begun);
  if (open_blocks_ != 0)
    start_timer(oldest);
}

} // namespace troupe::detail
