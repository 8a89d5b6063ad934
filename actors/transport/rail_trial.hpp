#pragma once

#include <optional>
#include <vector>

#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

/// Tries some rails of a link, in step with the peer: both ends open them, connect them, and probe
/// them, and tell each other after each step which have failed.
class rail_trial : actor_part {
public:
  using offer = drivers::endpoint_address::offer;

  struct candidate {
    const driver_entry* driver;
    protocols::probe_result result;
    offer mine = {};               ///< Its failure is that of the current step.
    offer theirs = {};             ///< From the first step.
    std::string late_failure = {}; ///< Since this end has reported that the probe passed.
    bool is_awaited = false;       ///< Its driver has yet to finish the current step.
  };

  /// `owner` gets the timer. With `has_fallback`, the link can do without all of `rails`.
  rail_trial(const environment& known, const route& to, address<timeout> owner,
             std::vector<candidate> rails, bool has_fallback);
  rail_trial(const rail_trial&) = delete;
  rail_trial& operator=(const rail_trial&) = delete;
  ~rail_trial() { stop_timer(); }

  void on(offered answer);
  void on(link_tried answer);
  /// Returns false if that driver is not on trial.
  bool on(const probe_ended& answer);
  void on(timeout timer);

  /// What to tell the peer, once: when this end has finished the current step.
  std::optional<std::vector<offer>> take_report();

  /// Takes the peer's report on the current step, and starts the next if both have reported.
  /// Returns false if the report has to wait for this end's. Throws `std::runtime_error`.
  bool hear(std::vector<offer>& report);

  bool is_over() const noexcept { return step_ == step::over; }
  std::vector<candidate>& rails() noexcept { return rails_; }

private:
  enum class step : std::uint8_t { opening, connecting, probing, over };

  candidate* awaited(const driver_entry* driver) noexcept;
  void note_failure(candidate& rail, const offer& theirs) const;
  void start(step next);
  void start_timer(std::chrono::nanoseconds delay);
  void stop_timer() noexcept;

  const route& to_;
  address<timeout> owner_;
  std::vector<candidate> rails_;
  bool has_fallback_;
  bool is_doubted_ = true; ///< Every rail has failed with that remote rail before.
  step step_ = step::opening;
  bool has_reported_ = false;
  std::chrono::nanoseconds waited_{};
  std::optional<timers::clock::time_point> due_;
};

} // namespace troupe::actors
