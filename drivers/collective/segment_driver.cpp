// The collective driver `shm`, for groups on one host.

#include <algorithm>

#include <fmt/format.h>

#include "collectives/signature.hpp"
#include "drivers/collective/catalogue.hpp"
#include "drivers/collective/segment_session.hpp"

namespace troupe::drivers {
namespace {

class segment_driver final : public collective_driver {
public:
  explicit segment_driver(std::optional<bool> detour) : shared_{detour} {}

  bool available(const collective_topology& topology, collective_kind kind,
                 std::uint64_t bytes) const noexcept override {
    return (collectives::is_regular(kind) || collectives::has_counts(kind)) &&
           segment_call::fits(kind, bytes, topology);
  }

  bool takes_counts() const noexcept override { return true; }

  std::unique_ptr<collective_session> open(const collective_topology& topology) override {
    constexpr std::size_t max_groups = 256;
    if (topology.hosts != 1 || topology.size() < 2 || topology.size() > shared_segment::max_ranks)
      throw std::runtime_error{fmt::format("it serves only groups of 2 to {} ranks on one host",
                                           shared_segment::max_ranks)};
    if (shared_.sessions == max_groups)
      throw std::runtime_error{fmt::format("it serves {} groups, which is the limit", max_groups)};
    return std::make_unique<segment_session>(shared_, topology);
  }

  [[gnu::flatten]] bool poll(std::vector<collective_outcome>& finished) noexcept override {
    return shared_.busy.size() == 1 ? shared_.busy.front()->poll(finished) : poll_all(finished);
  }

  std::optional<std::chrono::nanoseconds> arm() noexcept override {
    if (std::ranges::all_of(shared_.busy, &segment_session::arm))
      return std::nullopt;
    return std::chrono::nanoseconds::zero();
  }

  void disarm() noexcept override {
    std::ranges::for_each(shared_.busy, &segment_session::disarm);
    shared_.bell.clear();
  }

  int descriptor() const noexcept override { return shared_.bell.get(); }

private:
  [[gnu::noinline]] bool poll_all(std::vector<collective_outcome>& finished) noexcept {
    std::erase_if(shared_.busy, std::mem_fn(&segment_session::rest));
    bool worked = false;
    for (segment_session* const each : shared_.busy)
      worked = each->poll(finished) || worked;
    return worked;
  }

  segment_session::driver_state shared_;
};

} // namespace

std::unique_ptr<collective_driver> make_segment_driver(const protocols::settings& settings) {
  return std::make_unique<segment_driver>(settings.shm_detour);
}

} // namespace troupe::drivers
