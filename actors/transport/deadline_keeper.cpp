#include "actors/transport/deadline_keeper.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/transport/node_actor.hpp"
#include "actors/transport/small_track.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {
namespace {

/// The cookie of any other timer is the address of an operation.
constexpr std::uint64_t overdue_timer = 1;

/// Zeros of any length, which take no memory.
class zeros final : public detail::shape {
public:
  explicit zeros(std::uint64_t size) : size_{size} {}

  void gather(std::byte* /*base*/, std::uint64_t /*offset*/,
              std::span<std::byte> out) const override {
    std::ranges::fill(out, std::byte{});
  }

  void scatter(std::byte* /*base*/, std::uint64_t /*offset*/,
               std::span<const std::byte> /*in*/) const override {}

  std::span<std::byte> block_at(std::byte* /*base*/, std::uint64_t offset) const override {
    return std::span{page_}.first(std::min<std::uint64_t>(page_.size(), size_ - offset));
  }

private:
  std::uint64_t size_;
  mutable std::array<std::byte, 4096> page_{};
};

/// Has `op` go on with memory of its own, so that its caller's is free. Returns false if it cannot.
bool take_over_memory(operation& op) try {
  // The receive will fail too, so the rest of the payload need not be copied, which takes a second
  // for each gigabyte. What a put still sends must be right, since it lands in a region.
  if (op.is_tagged_send() && op.is_callers() && has_outcome(op)) {
    op.where = {nullptr, op.where.size, std::make_shared<zeros>(op.where.size)};
    return true;
  }
  buffer own{op.where.size};
  if (!op.traits().fills_memory && !own.empty())
    op.where.gather(0, own);
  op.where.base = own.data();
  op.where.form = nullptr;
  op.edit_extras().staged = std::move(own);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

const char* aftermath_of(const operation& op) noexcept {
  if (op.kind == operation::type::service)
    return "; it may still take effect there";
  return op.is_receive() ? "; the message that it had matched is used up" : "";
}

} // namespace

void deadline_keeper::start(operation& op) {
  if (op.extras().deadline == operation::time_point::max())
    return;
  op.add(follow_up::deadline);
  op.edit_extras().due = op.extras().deadline;
  known_.progress.clocks().set(op.extras().deadline, node_,
                               std::bit_cast<std::uint64_t>(retain(op)));
}

void deadline_keeper::stop(operation& op) {
  if (known_.progress.clocks().cancel(op.extras().deadline, node_,
                                      std::bit_cast<std::uint64_t>(&op)))
    release(op);
}

void deadline_keeper::watch_overdue(operation& op) {
  if (op.stage == operation::phase::finished || op.stage == operation::phase::held ||
      op.extras().due == operation::time_point::max() || !op.traits().awaits_peer ||
      (op.is_receive() && op.stage != operation::phase::matched))
    return;
  overdue_.push_back({timers::clock::now() + answer_time, retain(op)});
  known_.progress.clocks().set(overdue_.back().check_at, node_, overdue_timer);
}

void deadline_keeper::note_moving(link_id link) {
  if (!overdue_.empty())
    last_moved_[link] = timers::clock::now();
}

/// A transfer that goes on is left to finish. One that stands still ends for its caller, while the
/// tracks keep it for as long as the peer may still answer.
void deadline_keeper::check_overdue() {
  const auto now = timers::clock::now();
  // A driver that does not lend its packets may have been given the caller's addresses.
  const bool all_lend = std::ranges::all_of(known_.drivers, [](const driver_entry& each) {
    return each.can.self || each.can.supports_buf_send;
  });
  while (!overdue_.empty() && overdue_.front().check_at <= now) {
    operation& op = *overdue_.front().op;
    overdue_.pop_front();
    const bool may_end = op.stage != operation::phase::finished && !op.extras().is_abandoned &&
                         !op.extras().is_exposed && all_lend && !detail::is_on_gpu(op.where);
    if (may_end && (now < op.extras().due || now < last_moved_[op.link] + answer_time)) {
      watch_overdue(op);
    } else if (may_end && take_over_memory(op)) {
      if (op.is_receive())
        tell(links_.route_for(peer_of(op)).small,
             send_control{{protocols::item_kind::given_up, op.extras().announced.id,
                           static_cast<std::uint64_t>(errc::timed_out)}});
      abandon(known_, op,
              {errc::timed_out,
               fmt::format("its deadline passed, and rank {}{} does not answer{}", op.rank,
                           op.extras().is_relayed ? ", or one that relays for it," : "",
                           aftermath_of(op))});
    }
    release(op);
  }
  if (overdue_.empty())
    last_moved_.clear();
}

operation_ref deadline_keeper::expire(timeout timer) {
  known_.progress.note_work();
  if (timer.cookie != overdue_timer)
    return std::bit_cast<operation_ref>(timer.cookie);
  check_overdue();
  return nullptr;
}

void deadline_keeper::release_all() noexcept {
  for (const overdue& each : std::exchange(overdue_, {}))
    release(*each.op);
}

} // namespace troupe::actors
