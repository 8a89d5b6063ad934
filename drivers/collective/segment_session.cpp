#include "drivers/collective/segment_session.hpp"

#include <cstring>

#include "collectives/float_modes.hpp"
#include "drivers/logger.hpp"
#include "drivers/spin_hint.hpp"

namespace troupe::drivers {
namespace {

bool is_unfinished(segment_outcome result) noexcept {
  return result == segment_outcome::blocked || result == segment_outcome::moved;
}

/// A look that comes just before the other rank's store takes the line from it, which costs both
/// one more crossing.
void delay_first_look(bool gives, bool has_just_given) noexcept {
  // Ranks that all give store at about the same moment.
  if (gives || has_just_given)
    spin_hint();
  // A rank that gives next must first have read what this one has just given.
  if (!gives && has_just_given)
    spin_hint();
}

} // namespace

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
  if (current_ != nullptr || request.kind == collective_kind::waitall)
    queue(request);
  else
    begin(request);
  wake_sleepers();
  list();
}

void segment_session::begin(const collective_request& request) noexcept {
  current_ = &request;
  is_counted() ? counted_.begin(request) : call_.begin(request);
}

void segment_session::list() noexcept {
  if (!std::exchange(listed_, true))
    driver_.busy.push_back(this);
}

[[gnu::flatten]] bool segment_session::run(const collective_request& request, int looks) noexcept {
  using modes = collectives::default_float_modes;
  if (current_ != nullptr || request.kind == collective_kind::waitall) [[unlikely]] {
    start(request);
    return false;
  }
  begin(request);
  wake_sleepers();
  const bool had_given = std::exchange(has_given_, is_counted() ? counted_.gives() : call_.gives());
  if (is_counted() ? !counted_.only_gives() : !call_.only_gives()) {
    modes::are_checked = collectives::is_reduction(request.kind) && modes::hold();
    if (looks > 1)
      delay_first_look(has_given_, had_given);
  }
  segment_outcome result = advance();
  for (; is_unfinished(result) && --looks > 0; result = advance())
    spin_hint();
  modes::are_checked = false;
  if (result == segment_outcome::done && !is_audit_due()) [[likely]] {
    end_call();
    return true;
  }
  return end_or_keep(result);
}

/// Returns whether the call has ended well. If not, the next poll goes on with it.
bool segment_session::end_or_keep(segment_outcome result) noexcept {
  if (!is_unfinished(result))
    unreported_ = outcome_of(result);
  if (unreported_ && !unreported_->failure && !unreported_->is_declined) {
    end_call();
    return true;
  }
  list();
  return false;
}

segment_outcome segment_session::advance() noexcept {
  const segment_outcome result = is_counted() ? counted_.advance() : call_.advance();
  if (result == segment_outcome::moved)
    wake_sleepers();
  return result;
}

bool segment_session::poll(std::vector<collective_outcome>& finished) noexcept {
  if (!waitalls_.empty()) [[unlikely]]
    poll_waitalls(finished);
  if (current_ == nullptr)
    return false;
  if (unreported_) [[unlikely]] {
    finished.push_back(*unreported_);
  } else {
    const segment_outcome result = advance();
    if (is_unfinished(result))
      return result == segment_outcome::moved;
    finished.push_back(outcome_of(result));
  }
  end_call();
  return true;
}

bool segment_session::is_audit_due() const noexcept {
  return segment_.needs_audit() && (is_counted() ? counted_.hears_all() : call_.hears_all());
}

collective_outcome segment_session::outcome_of(segment_outcome result) noexcept {
  collective_outcome outcome{current_};
  if (result != segment_outcome::done) [[unlikely]]
    explain(outcome, result);
  else if (is_audit_due())
    audit(outcome);
  return outcome;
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
  else if (is_counted())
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
  segment_.leave(*current_);
  current_ = nullptr;
  unreported_.reset();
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
  if (&request != current_ || unreported_)
    return std::nullopt;
  return is_counted() ? counted_.awaited() : call_.awaited();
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
