// One rank's part in a collective, as data.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace troupe::collectives {

enum class slot : std::uint8_t { input, output, scratch };

/// Bytes of one of a collective's buffers.
struct extent {
  slot in = slot::scratch;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  extent part(std::uint64_t from, std::uint64_t length) const noexcept {
    return {in, offset + from, length};
  }

  bool operator==(const extent&) const = default;
};

struct step {
  enum class action : std::uint8_t { send, receive, reduce, copy };

  action what;
  int peer = 0;
  std::uint32_t label = 0; ///< Counts the transfers in one direction between the two ranks.
  extent to = {};          ///< Written by all but a send.
  extent left = {};        ///< Read by all but a receive.
  extent right = {};       ///< Read by a reduce.
  std::uint32_t needs = 0; ///< How many steps must finish before it starts.

  bool is_transfer() const noexcept { return what == action::send || what == action::receive; }
};

struct schedule {
  std::vector<step> steps = {};
  std::vector<std::uint32_t> followers = {}; ///< The steps that need each step, list after list.
  std::vector<std::uint32_t> list_ends = {};
  std::uint64_t scratch_bytes = 0;

  std::span<const std::uint32_t> followers_of(std::uint32_t index) const noexcept {
    const std::uint32_t first = index == 0 ? 0 : list_ends[index - 1];
    return std::span{followers}.subspan(first, list_ends[index] - first);
  }
};

/// How far one run of a schedule has come.
class schedule_run {
public:
  void start(const schedule& plan) {
    plan_ = &plan;
    unmet_.clear();
    ready_.clear();
    taken_ = 0;
    for (const step& each : plan.steps) {
      if (each.needs == 0)
        ready_.push_back(static_cast<std::uint32_t>(unmet_.size()));
      unmet_.push_back(each.needs);
    }
  }

  bool has_ready() const noexcept { return taken_ != ready_.size(); }

  /// The step that has been ready for longest.
  std::uint32_t take() noexcept { return ready_[taken_++]; }

  void finish(std::uint32_t index) {
    for (const std::uint32_t follower : plan_->followers_of(index))
      if (--unmet_[follower] == 0)
        ready_.push_back(follower);
  }

private:
  const schedule* plan_ = nullptr;
  std::vector<std::uint32_t> unmet_;
  std::vector<std::uint32_t> ready_;
  std::size_t taken_ = 0;
};

} // namespace troupe::collectives
