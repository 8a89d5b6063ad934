#pragma once

#include <functional>
#include <map>
#include <string>

#include "actors/transport/lane_actor.hpp"
#include "protocols/rank_text.hpp"

namespace troupe::actors {

/// What a lane waits for. Each actor adds the operations that it holds, and the report is printed
/// when the last actor lets go of it.
class stall_report {
public:
  /// A printed report. `occasion` says why it is made.
  stall_report(const environment& known, std::string occasion)
      : known_{known}, occasion_{std::move(occasion)} {}

  /// A silent check. It calls `on_stall` if every request was waiting at the last check too, and
  /// some of them have yet to be reported.
  stall_report(const environment& known, std::function<void()> on_stall)
      : known_{known}, on_stall_{std::move(on_stall)} {}

  /// A silent report, which gives `take` every operation that an actor holds.
  stall_report(const environment& known, std::function<void(std::span<const operation_ref>)> take)
      : known_{known}, take_{std::move(take)} {}

  stall_report(const stall_report&) = delete;
  stall_report& operator=(const stall_report&) = delete;
  ~stall_report();

  /// Whether the report is silent, and so wants only operations and no text.
  bool is_trial() const noexcept { return on_stall_ != nullptr || wants_all(); }
  bool wants_all() const noexcept { return take_ != nullptr; }

  /// Passes over the operations that actors have made for themselves.
  void add(operation& op, const std::string& detail = {});

  void add(const std::string& line);

  /// Adds a message that waits for a receive.
  void add_unmatched(const std::string& line);

private:
  static constexpr std::size_t most_lines = 40;

  const environment& known_;
  std::string occasion_;
  std::function<void()> on_stall_;
  std::function<void(std::span<const operation_ref>)> take_;
  std::map<std::string, std::size_t> lines_; ///< With how often each applies.
  std::map<std::string, std::size_t> unmatched_;
  std::size_t unlisted_ = 0;
  std::vector<operation_ref> seen_; ///< Kept only by a silent report.
  bool has_new_wait_ = false;
  bool has_unreported_ = false;
};

} // namespace troupe::actors
