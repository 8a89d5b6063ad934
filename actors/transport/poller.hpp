#pragma once

#include <array>
#include <chrono>
#include <map>
#include <vector>

#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

/// Asks one completion source what has happened, and tells the tracks.
///
/// It gets `poll` only when no message waits anywhere on the lane, so the packets that it passed
/// on last time are no longer in use.
class poller : public lane_actor<poll, arm, disarm, watch_link, watch_trial, quieten_link, remind,
                                 driver_failed> {
public:
  poller(caf::actor_config& config, const environment& known, completion_source* source,
         const driver_entry* driver)
      : lane_actor{config, known}, source_{*source}, driver_{*driver},
        plain_{driver->can.supports_buf_recv && driver->can.min_period.count() == 0},
        listing_{known.progress.add_source({this})} {}

  void on(poll request);
  bool on(const await_packet& request) noexcept {
    if (!plain_ || rails_[protocols::index_of(request.link)] == nullptr || has_deferred_work())
        [[unlikely]]
      return false;
    *request.found = source_.await_packet(request.link, request.looks);
    return true;
  }
  bool on(const take_packet& request) noexcept {
    source_.take_packet(request.link);
    return true;
  }
  void on(arm request);
  void on(disarm request);
  void on(watch_link link);
  [[gnu::noinline]] void on(watch_trial trial);
  void on(quieten_link link);
  void on(remind track);
  void on(const driver_failed& driver);

private:
  /// A source with nothing to sleep on is polled ever less often while it is idle.
  static constexpr std::chrono::nanoseconds shortest_nap = std::chrono::microseconds{50};
  static constexpr std::chrono::nanoseconds longest_nap = std::chrono::milliseconds{32};

  /// Memory for one packet, for a driver that lends none.
  struct posted_buffer {
    std::optional<track_id> track; ///< Empty if the buffer serves any track.
    std::span<std::byte> memory;
  };

  [[gnu::cold, gnu::noinline]] void note_failure() noexcept;
  [[gnu::cold, gnu::noinline]] void refuse_senders(std::span<const driver_event> events);
  [[gnu::noinline]] bool prepare_poll();
  [[gnu::noinline]] static bool match_in_order(const rail_route& rail,
                                               std::span<driver_event>& events) noexcept;
  void dispatch(const driver_event& event);
  [[gnu::noinline]] void dispatch_rare(const driver_event& event, const rail_route& rail);
  [[gnu::noinline]] void dispatch_to_trial(const driver_event& event);
  void watch(link_id link, const rail_route* rail);
  std::chrono::nanoseconds next_nap() noexcept;
  [[gnu::noinline]] void post_again(const driver_event& event);
  void add_buffers(std::optional<track_id> track);
  [[gnu::noinline]] void do_deferred_work(std::span<const driver_event> events);
  bool has_deferred_work() const noexcept { return !reminders_.empty() || !quietening_.empty(); }

  completion_source& source_;
  const driver_entry& driver_;
  bool plain_; ///< The driver needs nothing done before a poll.
  poll_source& listing_;
  bool has_failed_ = false;
  std::vector<const rail_route*> rails_; ///< By link; null if not watched.
  std::map<link_id, const route*> trials_;
  std::vector<track_id> reminders_;
  std::vector<const route*> quietening_;
  std::vector<std::vector<std::byte>> receive_memory_;
  std::vector<posted_buffer> to_post_;
  std::chrono::steady_clock::time_point next_poll_;
  std::chrono::nanoseconds nap_ = shortest_nap;
  std::uint32_t knocks_ = 0; ///< The lane's count of knocks, at the last nap.
  std::array<driver_event, 64> events_{};
};

} // namespace troupe::actors
