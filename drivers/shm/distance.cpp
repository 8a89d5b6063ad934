#include "drivers/shm/distance.hpp"

#include <algorithm>
#include <chrono>

#include "drivers/shm/ring.hpp"
#include "protocols/copy.hpp"

namespace troupe::drivers {
namespace {

/// The time until all that `write` has stored is visible.
template <class Write>
std::chrono::nanoseconds time_of(Write write) noexcept {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const auto start = std::chrono::steady_clock::now();
  write();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return std::chrono::steady_clock::now() - start;
}

/// The reader pays for the detour too, so it must win clearly. But on AMD's processors the ratio is
/// about 0.3 within a die and 0.7 to 1.2 between dies, where the detour gains a third or more.
double telling_ratio() noexcept {
#ifdef __x86_64__
  if (__builtin_cpu_is("amd"))
    return 0.5;
#endif
  return 1.5;
}

} // namespace

void distance_probe::read_all() noexcept {
  for (const auto& half : halves)
    for (std::size_t at = 0; at < half.size(); at += cache_line)
      [[maybe_unused]] const std::byte seen = *static_cast<const volatile std::byte*>(&half[at]);
  turn.store(state::read, std::memory_order_release);
}

void distance_gauge::measure() noexcept {
  const auto now = std::chrono::steady_clock::now();
  if (!measures_ || now < due_)
    return;
  const distance_probe::state turn = probe_.turn.load(std::memory_order_acquire);
  if (turn == distance_probe::state::written)
    return;
  hurried_ = std::max(hurried_ - 1, 0);
  due_ = now + std::chrono::microseconds{hurried_ != 0 ? 20 : 500};
  if (turn == distance_probe::state::read) {
    const std::array<std::byte, distance_probe::half_bytes> zeros{};
    const auto cached = time_of([&] { probe_.halves[0] = zeros; });
    const auto uncached =
        time_of([&] { protocols::copy_uncached(probe_.halves[1].data(), zeros); });
    count(cached > telling_ratio() * uncached);
  }
  probe_.turn.store(distance_probe::state::written, std::memory_order_release);
}

void distance_gauge::count(bool uncached_won) noexcept {
  constexpr int convinced = 8;
  evidence_ = std::clamp(evidence_ + (uncached_won ? 1 : -1), 0, convinced);
  far_ = evidence_ == convinced || (far_ && evidence_ != 0);
}

bool gauge_panel::add(const distance_gauge& gauge) noexcept {
  if (members_.size() == most_members)
    return false;
  members_.push_back(&gauge);
  return true;
}

bool gauge_panel::are_most_far() const noexcept {
  return 2 * std::ranges::count_if(members_, &distance_gauge::far) > std::ssize(members_);
}

} // namespace troupe::drivers
