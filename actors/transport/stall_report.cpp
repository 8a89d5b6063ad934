#include "actors/transport/stall_report.hpp"

#include <fmt/format.h>

#include "actors/runtime/operation_pool.hpp"
#include "actors/transport/errors.hpp"

namespace troupe::actors {

void stall_report::add(operation& op, const std::string& detail) {
  if (wants_all())
    return seen_.push_back(retain(op));
  if (!op.is_callers() && (!op.is_receive() || op.group == nullptr || op.has(follow_up::reply)))
    return;
  if (is_trial()) {
    has_new_wait_ = !std::exchange(op.edit_extras().was_waiting, true) || has_new_wait_;
    has_unreported_ = has_unreported_ || !op.extras().is_reported;
    seen_.push_back(retain(op));
    return;
  }
  if (lines_.size() >= most_lines && detail.empty())
    return void(++unlisted_);
  std::string line = op.describe();
  if (op.group->name.empty() && op.group->members.has_rank(op.rank))
    if (const std::string name = known_.partitions.name_of(op.group->members.peer_of(op.rank));
        name != fmt::format("rank {}", op.rank))
      line += ", which is " + name;
  if (!detail.empty())
    line += ": " + detail;
  add(line + legend_for(*op.group, line));
}

void stall_report::add_unmatched(const std::string& line) {
  if (unmatched_.size() < most_lines || unmatched_.contains(line))
    ++unmatched_[line];
  else
    ++unlisted_;
}

void stall_report::add(const std::string& line) {
  if (lines_.size() < 2 * most_lines || lines_.contains(line))
    ++lines_[line];
  else
    ++unlisted_;
}

stall_report::~stall_report() {
  if (wants_all()) {
    take_(seen_);
    std::ranges::for_each(seen_, releaser{});
    return;
  }
  if (is_trial()) {
    for (operation* const op : seen_) {
      op->edit_extras().is_reported = op->extras().is_reported || !has_new_wait_;
      release(*op);
    }
    if (has_unreported_ && !has_new_wait_)
      on_stall_();
    return;
  }
  const bool is_main = known_.key == protocols::lane_key::main;
  if (lines_.empty() && !is_main)
    return;
  const std::string name = known_.partitions.name_of(known_.self);
  std::string text =
      fmt::format("troupe: {}{} {} ({})\n", name, is_main ? "" : ", on another lane,",
                  lines_.empty() ? "waits for nothing" : "waits", occasion_);
  for (const auto* const part : {&lines_, &unmatched_})
    for (const auto& [line, count] : *part)
      text += fmt::format("troupe: {}:   {}{}\n", name, line,
                          count > 1 ? fmt::format(" ({} times)", count) : "");
  if (unlisted_ != 0)
    text += fmt::format("troupe: {}:   and {} more\n", name, unlisted_);
  std::fputs(text.c_str(), stderr);
}

} // namespace troupe::actors
