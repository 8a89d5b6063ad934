#include "mpi/one_sided/origin.hpp"

#include <cstring>

#include "mpi/environment/error_codes.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {

/// An epoch may have any number of accesses, so the oldest are waited for before they take much
/// memory.
void window_origin::keep(request started, std::uint64_t bytes) {
  constexpr std::size_t most_pending = 1024;
  constexpr std::uint64_t most_bytes = 16 << 20;
  if (!started.has_succeeded()) {
    pending_.push_back(std::move(started));
    pending_bytes_ += bytes;
  }
  if (pending_.size() >= most_pending || pending_bytes_ > most_bytes)
    wait_for_pending();
}

void window_origin::wait_for_pending() {
  pending_bytes_ = 0;
  has_pending_get_ = false;
  if (pending_.empty())
    return;
  try {
    wait_all(pending_);
  } catch (const error&) {
    pending_.clear();
    throw;
  }
  pending_.clear();
}

void window_origin::send(window_order order, std::span<const std::byte> map,
                         const const_layout& operands, const layout* result, bool may_fail) {
  order.window = ranks_->id;
  order.sender = ranks_->rank();
  order.map_bytes = map.size();
  order.reply = result != nullptr ? ++this_process().last_tag : 0;
  buffer message{sizeof order + map.size() + operands.size()};
  std::memcpy(message.data(), &order, sizeof order);
  std::ranges::copy(map, message.data() + sizeof order);
  if (operands.size() != 0)
    operands.gather(0, std::span{message}.last(operands.size()));
  // The target takes orders in turn, so an answer confirms all before it.
  has_unconfirmed_orders_ = result == nullptr;
  may_have_failed_ = may_have_failed_ || may_fail;
  has_pending_get_ = has_pending_get_ || order.what == window_order::action::get;
  request answer =
      result != nullptr ? request{ranks_->internal.recv(rank_, order.reply, *result)} : request{};
  const std::uint64_t bytes = message.size();
  request sent = traffic_->send_active(static_cast<int>(part.traffic_rank), window_handler, 0,
                                       std::move(message));
  if (!sent.has_succeeded())
    pending_.push_back(std::move(sent));
  keep(std::move(answer), 0);
  pending_bytes_ += pending_.empty() ? 0 : bytes + (result != nullptr ? result->size() : 0);
}

request window_origin::post(window_order order) const {
  order.window = ranks_->id;
  order.sender = ranks_->rank();
  return traffic_->send_active(static_cast<int>(part.traffic_rank), window_handler, 0,
                               std::vector{order});
}

/// If the order cannot be sent, its answer fails too.
request window_origin::ask_for_lock(int type, const group& answers, int& answer) {
  const std::uint64_t reply = ++this_process().last_tag;
  request answered = answers.recv(rank_, reply, std::span{&answer, 1});
  forget(
      post({.window = 0, .what = window_order::action::lock, .lock_type = type, .reply = reply}));
  return answered;
}

void window_origin::tell_of_loss(int rank) {
  forget(post({.window = 0, .what = window_order::action::loss, .lost_rank = rank}));
}

void window_origin::finish_locally() {
  if (std::exchange(has_lent_, false))
    pending_.push_back(ranks_->ranks.flush(rank_));
  wait_for_pending();
}

void window_origin::abandon() noexcept {
  std::error_code ignored;
  for (request& each : pending_)
    each.wait(ignored);
  pending_.clear();
}

void window_origin::begin_flush(bool unlocks) {
  has_lent_ = false;
  const bool had_accesses = std::exchange(has_accesses_, false);
  if (had_accesses)
    keep(ranks_->ranks.flush(rank_), 0);
  // The lock must outlast every access, and the answer to a get is read while it travels. Other
  // orders are done in their turn, so the unlock can share their packet.
  if (unlocks && (had_accesses || has_pending_get_))
    wait_for_pending();
  const bool asks = has_unconfirmed_orders_ || std::exchange(may_have_failed_, false);
  if (!asks && !unlocks)
    return;
  if (outcome_ == nullptr)
    outcome_ = std::make_unique<int>();
  const layout result = value(*outcome_);
  send({0, unlocks ? window_order::action::unlock : window_order::action::flush}, {}, {},
       asks ? &result : nullptr, false);
  has_unconfirmed_orders_ = may_have_failed_ = false;
}

void window_origin::end_flush() {
  wait_for_pending();
  if (const int code = outcome_ != nullptr ? std::exchange(*outcome_, 0) : 0; code != MPI_SUCCESS)
    refuse(code, "an access has failed at rank {}: {}", rank_, describe_code(code));
}

} // namespace troupe::mpi
