// The virtual clock, and the one source of chance.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <random>

namespace troupe::simulation {

using namespace std::chrono_literals;
using duration = std::chrono::nanoseconds;
using moment = std::chrono::steady_clock::time_point;

/// What a clock shows at the moment `real`, if it gains `drift` 1,200ths.
inline moment drifted(moment real, std::int64_t drift) noexcept {
  return real + real.time_since_epoch() * drift / 1200;
}

/// While a timeline lives, its thread's steady clock and libsodium's random bytes come from it.
class timeline {
public:
  explicit timeline(std::uint64_t seed);
  timeline(const timeline&) = delete;
  timeline& operator=(const timeline&) = delete;
  ~timeline();

  moment now() const noexcept { return now_; }
  duration elapsed() const noexcept { return now_ - start; }

  /// What the steady clock shows: `now`, with the drift of whoever runs.
  moment reading() const noexcept { return drifted(now_, drift_); }
  void set_drift(std::int64_t drift) noexcept { drift_ = drift; }

  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  bool one_in(std::uint64_t cases) { return below(cases) == 0; }

  /// Up to `most`, and most often far less.
  duration up_to(duration most) {
    const std::uint64_t shift = below(8);
    return duration{below(static_cast<std::uint64_t>(most.count()) + 1) >> shift};
  }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return std::data(choices)[below(choices.size())];
  }

  void at(moment when, std::function<void()> event) { events_.emplace(when, std::move(event)); }
  void after(duration delay, std::function<void()> event) { at(now_ + delay, std::move(event)); }

  /// As `after`, but not before `last`, which it moves on.
  void in_order(moment& last, duration delay, std::function<void()> event) {
    at(last = std::max(last, now_ + delay), std::move(event));
  }

  /// Runs the next event, if that is due by `limit`. Otherwise it moves there, and returns false.
  bool step(moment limit);

  /// Folds what has happened into `fingerprint`.
  void note(std::uint64_t fact) noexcept;
  std::uint64_t fingerprint() const noexcept { return fingerprint_; }

private:
  static constexpr moment start{1h};

  moment now_ = start;
  std::mt19937_64 random_;
  std::multimap<moment, std::function<void()>> events_;
  std::uint64_t fingerprint_ = 0;
  std::int64_t drift_ = 0;
};

} // namespace troupe::simulation
