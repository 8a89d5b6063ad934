#include "drivers/collective/board_session.hpp"

#include <cstring>

#include <fmt/format.h>

namespace troupe::drivers {

board_session::board_session(commons& driver, const collective_topology& topology)
    : driver_{driver}, topology_{topology} {
  ++driver_.sessions;
}

board_session::~board_session() {
  disarm();
  std::erase(driver_.busy, this);
  --driver_.sessions;
}

collective_offer board_session::offer() {
  const addresses mine{driver_.bell.own_address().name, door_->own_address()};
  collective_offer made{};
  std::memcpy(made.data(), &mine, sizeof mine);
  return made;
}

void board_session::connect(std::span<const collective_offer> offers) {
  if (topology_.rank == 0)
    file_ = create_memory_file("troupe-board", offers.size() * sizeof(board::outbox));
  for (const collective_offer& each : offers) {
    addresses theirs{};
    std::memcpy(&theirs, each.data(), sizeof theirs);
    if (file_ && !bells_.empty())
      pigeonhole::give(theirs.door, file_);
    bells_.push_back(theirs.bell);
  }
}

void board_session::confirm() {
  const descriptor file = file_ ? std::move(file_) : door_->take();
  door_.reset();
  const std::size_t bytes = bells_.size() * sizeof(board::outbox);
  if (sealed_size(file) != bytes)
    throw std::runtime_error{"the group's shared memory has an impossible size"};
  memory_ = {file, 0, bytes, PROT_READ | PROT_WRITE};
  board_.attach({reinterpret_cast<board::outbox*>(memory_.bytes().data()), bells_.size()},
                topology_.rank, driver_.detour);
  gifts_.reserve(board::cells);
}

[[gnu::flatten]] void board_session::start(const collective_request& request) noexcept {
  if (current_ != nullptr) [[unlikely]]
    return queue(request);
  call_.begin(request);
  current_ = &request;
  wake_sleepers();
  if (!std::exchange(listed_, true))
    driver_.busy.push_back(this);
}

bool board_session::poll(std::vector<collective_outcome>& finished) noexcept {
  if (current_ == nullptr)
    return false;
  const board_call::outcome result = call_.advance();
  if (result == board_call::outcome::blocked)
    return false;
  if (result == board_call::outcome::moved) {
    wake_sleepers();
    return true;
  }
  collective_outcome& outcome = finished.emplace_back(collective_outcome{current_});
  if (result == board_call::outcome::failed) [[unlikely]]
    outcome.failure = errc::invalid_argument;
  else if (call_.only_gives() && gifts_.size() < board::cells)
    gifts_.push_back(board::label_of(*current_));
  else if (!gifts_.empty() && call_.hears_all())
    check_gifts(outcome);
  end_call();
  return true;
}

/// Two ranks that each take themselves for the root would otherwise never know.
void board_session::check_gifts(collective_outcome& outcome) noexcept {
  const auto call_in = [](std::uint64_t label) {
    return fmt::format("{} with root {}",
                       to_string(static_cast<collective_kind>(label >> 8 & 0xff)), label & 0xff);
  };
  for (const std::uint64_t mine : gifts_) {
    for (int rank = 0; rank < board_.size() && !outcome.failure; ++rank) {
      if (const auto theirs = board_.rival_of(rank, mine)) {
        complaint_ =
            fmt::format("in an earlier call, ranks disagree: rank {} has {}, but rank {} has {}",
                        board_.rank(), call_in(mine), rank, call_in(*theirs));
        outcome = {outcome.request, errc::mismatch, complaint_};
      }
    }
  }
  gifts_.clear();
}

void board_session::end_call() noexcept {
  call_.leave();
  current_ = nullptr;
  wake_sleepers();
  if (!waiting_.empty()) [[unlikely]]
    start_next();
}

void board_session::queue(const collective_request& request) noexcept {
  waiting_.push_back(&request);
}

void board_session::start_next() noexcept {
  start(*waiting_.front());
  waiting_.pop_front();
}

bool board_session::abandon(const collective_request& request) noexcept {
  if (&request != current_)
    return std::erase(waiting_, &request) != 0;
  end_call();
  return true;
}

std::optional<int> board_session::awaited(const collective_request& request) noexcept {
  return &request == current_ ? call_.awaited() : std::nullopt;
}

void board_session::wake_sleepers() noexcept {
  if (board_.has_sleepers()) [[unlikely]]
    knock();
}

void board_session::knock() noexcept {
  board_.take_sleepers(
      [&](int rank) { driver_.bell.knock(bells_[static_cast<std::size_t>(rank)]); });
}

bool board_session::arm() noexcept {
  disarm();
  if (current_ == nullptr)
    return true;
  watched_ = call_.awaited();
  if (!watched_)
    return false;
  // This is a fence too, so the rank sees it before the second look decides on sleep.
  board_.set_asleep(*watched_, true);
  return call_.awaited() == watched_;
}

void board_session::disarm() noexcept {
  if (const auto rank = std::exchange(watched_, std::nullopt))
    board_.set_asleep(*rank, false);
}

} // namespace troupe::drivers
