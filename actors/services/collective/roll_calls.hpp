#pragma once

#include <list>
#include <set>

#include "actors/services/collective/team_table.hpp"

namespace troupe::actors {

/// For a report of a stall, asks every rank whether it has entered the oldest call of each stream.
class roll_calls {
public:
  roll_calls(const service_context& transport, team_table& teams) noexcept
      : transport_{transport}, teams_{teams} {}

  bool empty() const noexcept { return open_.empty(); }
  void start(const std::shared_ptr<stall_report>& report);
  void hear(peer from, const protocols::call_id& id, const protocols::collective_header& said);

  /// Ages the roll calls by `ticks`, and reports each that is complete or has waited too long.
  void advance(std::uint32_t ticks);
  void stop_waiting() { longest_wait_ = 0; }

private:
  struct roll_call {
    std::shared_ptr<stall_report> report;
    protocols::call_id id;
    std::shared_ptr<const detail::group_state> group;
    std::string call;
    std::set<int> silent = {};
    std::set<int> absent = {};
    std::uint32_t age = 0;
  };

  const service_context& transport_;
  team_table& teams_;
  std::list<roll_call> open_;
  std::uint32_t longest_wait_ = 20; ///< In ticks of the watchdog.
};

} // namespace troupe::actors
