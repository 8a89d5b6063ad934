#pragma once

#include <chrono>
#include <cstdint>

namespace troupe::protocols {

/// What the kernel knows of a TCP connection at one moment.
struct path_reading {
  bool awaits_answer = false; ///< To data, or to a probe of an idle connection or a closed window.
  bool is_sending = false;    ///< It has data in flight for which the other end has room.
  bool has_unread = false;
  std::chrono::nanoseconds since_answer{};
  std::uint64_t bytes_acknowledged = 0;
  std::uint64_t bytes_received = 0;
  std::uint32_t segments_received = 0;
};

/// Decides when one connection has failed. It goes by the two kernels and by probes, so it blames
/// neither a lane that is slow to read, nor anybody for the time in which its own process was
/// stopped.
///
/// TCP doubles its pauses, so after a cut it may stay silent for as long again. A connection whose
/// path is seen to work once more therefore gets the time for one more try.
class path_watch {
public:
  static constexpr int ticks_per_timeout = 32;

  /// On `doubtful`, the caller tries a new connection, to see whether the path works.
  enum class decision : std::uint8_t { sound, doubtful, failed };

  /// `tick` is called every `period`.
  path_watch(std::chrono::nanoseconds timeout, std::chrono::nanoseconds period) noexcept;

  decision tick(const path_reading& now) noexcept;

  /// A new connection has been made between the same two addresses.
  void note_working_path() noexcept;

  /// The other end has had `bytes` acknowledged. If they never come, a forwarder has kept them.
  void expect(std::uint64_t bytes) noexcept { expected_ = bytes; }

  /// Counts the probes that the node has sent on the connection, and the answers to them. Those
  /// show what the kernels cannot: a record that never ends, or a forwarder that keeps bytes.
  void note_probe() noexcept { ++probes_; }
  void note_answer() noexcept { answers_ += answers_ < probes_ ? 1 : 0; }

private:
  bool is_stalled(const path_reading& now) const noexcept;
  bool is_doubtful() const noexcept { return silence_ >= timeout_ / 4; }

  std::chrono::nanoseconds timeout_;
  std::chrono::nanoseconds period_;
  std::chrono::nanoseconds silence_{};
  std::chrono::nanoseconds last_try_{}; ///< The silence by whose end TCP will have retried.
  path_reading before_;
  std::uint64_t expected_ = 0;
  std::uint64_t probes_ = 0;
  std::uint64_t answers_ = 0;
  std::uint64_t answers_before_ = 0;
};

} // namespace troupe::protocols
