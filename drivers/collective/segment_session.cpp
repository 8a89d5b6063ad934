#include "drivers/collective/segment_session.hpp"

#include <cstring>

#include "collectives/signature.hpp"
#include "drivers/logger.hpp"

namespace troupe::drivers {

segment_session::segment_session(driver_state& driver, const collective_topology& topology)
    : driver_{driver}, topology_{topology} {
  ++driver_.sessions;
}

segment_session::~segment_session() {
  if (const std::string complaint = segment_.audit(); !complaint.empty())
    logger::error("rank {}: {}", topology_.rank, complaint);
  disarm();
  std::erase(driver_.busy, this);
  --driver_.sessions;
}

collective_offer segment_session::offer() {
  const addresses mine{driver_.bell.own_address().name, file_socket_->own_address()};
  collective_offer made{};
  std::memcpy(made.data(), &mine, sizeof mine);
  return made;
}

void segment_session::connect(std::span<const collective_offer> offers) {
  if (topology_.rank == 0)
    file_ =
        create_memory_file("troupe-collectives", offers.size() * sizeof(shared_segment::outbox));
  for (const collective_offer& each : offers) {
    addresses theirs{};
    std::memcpy(&theirs, each.data(), sizeof theirs);
    if (file_ && !bells_.empty())
      wakeup_socket::give(theirs.file_socket, file_);
    bells_.push_back(theirs.bell);
  }
}

void segment_session::confirm() {
  const descriptor file = file_ ? std::move(file_) : file_socket_->take();
  file_socket_.reset();
  const std::size_t bytes = bells_.size() * sizeof(shared_segment::outbox);
  if (sealed_size(file) != bytes)
    throw std::runtime_error{"the group's shared memory has an impossible size"};
  memory_ = {file, 0, bytes, PROT_READ | PROT_WRITE};
  segment_.attach(
      {reinterpret_cast<shared_segment::outbox*>(memory_.bytes().data()), bells_.size()},
      topology_.rank, driver_.detour);
  counted_.reserve();
}

[[gnu::flatten]] void segment_session::start(const collective_request& request) noexcept {
  if (current_ != nullptr || request.kind == collective_kind::waitall) [[unlikely]] {
    queue(request);
  } else {
    is_counted_ = collectives::has_counts(request.kind);
    is_counted_ ? counted_.begin(request) : call_.begin(request);
    current_ = &request;
  }
  wake_sleepers();
  if (!std::exchange(listed_, true))
    driver_.busy.push_back(this);
}

bool segment_session::poll(std::vector<collective_outcome>& finished) noexcept {
  if (!waitalls_.empty()) [[unlikely]]
    poll_waitalls(finished);
  if (current_ == nullptr)
    return false;
  const segment_outcome result = is_counted_ ? counted_.advance() : call_.advance();
  if (result == segment_outcome::blocked)
    return false;
  if (result == segment_outcome::moved) {
    wake_sleepers();
    return true;
  }
  collective_outcome& outcome = finished.emplace_back(collective_outcome{current_});
  if (result != segment_outcome::done) [[unlikely]]
    explain(outcome, result);
  else if (segment_.needs_audit() && (is_counted_ ? counted_.hears_all() : call_.hears_all()))
    audit(outcome);
  end_call();
  return true;
}

void segment_session::poll_waitalls(std::vector<collective_outcome>& finished) noexcept {
  bool is_held_up = false;
  std::erase_if(waitalls_, [&](const collective_request* each) {
    // A rank that is missing from one is missing from the later ones.
    if (each->root == segment_.rank() && (is_held_up = is_held_up || segment_.missing_from(*each)))
      return false;
    finished.push_back({each});
    return true;
  });
}

void segment_session::explain(collective_outcome& outcome, segment_outcome result) noexcept {
  if (result == segment_outcome::declined)
    outcome.is_declined = true;
  else if (is_counted_)
    outcome = counted_.failure();
  else
    outcome.failure = errc::invalid_argument;
}

void segment_session::audit(collective_outcome& outcome) noexcept {
  complaint_ = segment_.audit();
  if (!complaint_.empty())
    outcome = {outcome.request, errc::mismatch, complaint_};
}

void segment_session::end_call() noexcept {
  // The others may now overwrite all that they have written for this call.
  segment_.move_on_to(
      {current_->sequence, current_->fingerprint, shared_segment::max_steps, false});
  current_ = nullptr;
  wake_sleepers();
  if (!waiting_.empty()) [[unlikely]]
    start_next();
}

void segment_session::queue(const collective_request& request) noexcept {
  if (request.kind != collective_kind::waitall)
    return waiting_.push_back(&request);
  segment_.enter_waitall(request);
  waitalls_.push_back(&request);
}

void segment_session::start_next() noexcept {
  start(*waiting_.front());
  waiting_.pop_front();
}

bool segment_session::abandon(const collective_request& request) noexcept {
  if (&request != current_)
    return std::erase(waiting_, &request) + std::erase(waitalls_, &request) != 0;
  end_call();
  return true;
}

std::optional<int> segment_session::awaited(const collective_request& request) noexcept {
  if (request.kind == collective_kind::waitall && request.root == segment_.rank())
    return segment_.missing_from(request);
  if (&request != current_)
    return std::nullopt;
  return is_counted_ ? counted_.awaited() : call_.awaited();
}

std::string segment_session::difference(const collective_request& request, int rank) {
  return segment_.difference_from(rank, request);
}

void segment_session::wake_sleepers() noexcept {
  if (segment_.has_sleepers()) [[unlikely]]
    send_wakeups();
}

void segment_session::send_wakeups() noexcept {
  segment_.take_sleepers(
      [&](int rank) { driver_.bell.wake(bells_[static_cast<std::size_t>(rank)]); });
}

bool segment_session::arm() noexcept {
  disarm();
  return (current_ == nullptr || watch(*current_)) &&
         (waitalls_.empty() || watch(*waitalls_.front()));
}

bool segment_session::watch(const collective_request& request) noexcept {
  const std::optional<int> rank = awaited(request);
  if (!rank)
    return false;
  // This is a fence too, so the rank sees it before the second look decides on sleep.
  segment_.set_asleep(watched_.emplace_back(*rank), true);
  return awaited(request) == rank;
}

void segment_session::disarm() noexcept {
  for (const int rank : watched_)
    segment_.set_asleep(rank, false);
  watched_.clear();
}

} // namespace troupe::drivers
