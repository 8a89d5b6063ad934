// Carries a node's messages to itself. A packet is received where it was posted, with no copy.

#include <bit>
#include <vector>

#include "drivers/pending_events.hpp"
#include "drivers/registry.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers {
namespace {

class self_driver final : public driver, completion_source {
public:
  capabilities declare() const override {
    return {.supports_buf_recv = true,
            .supports_recv_any = true,
            .supports_wait_any = true,
            .max_pkt_sends = 4,
            .self = true};
  }

  rail_traits describe() const override {
    return {
        .latency = std::chrono::nanoseconds{20}, .bandwidth = 10'000'000'000, .host_only = true};
  }

  completion_source& source() noexcept override { return *this; }

  driver_offer offer(link_id /*link*/) override { return {}; }

  void connect(link_id /*link*/, const driver_offer& /*theirs*/) override {}

  bool disconnect(link_id /*link*/) noexcept override {
    pending_.clear();
    return true;
  }

  void post_send(track_id track,
                 std::span<const std::span<const std::byte>> segments) noexcept override {
    pending_.push_back({driver_event::type::received, track, segments.front()});
  }

  std::optional<remote_key> open_region(link_id /*link*/, const layout& memory,
                                        bool /*writable*/) noexcept override {
    if (!memory.contiguous())
      return std::nullopt;
    return remote_key{{std::bit_cast<std::uint64_t>(memory.block_at(0).data())}};
  }

  std::shared_ptr<std::byte> map_region(link_id /*link*/, const remote_key& key,
                                        std::uint64_t /*bytes*/,
                                        bool /*writable*/) noexcept override {
    return {std::shared_ptr<void>{}, std::bit_cast<std::byte*>(key.words[0])};
  }

private:
  std::size_t poll(std::span<driver_event> events) noexcept override {
    const std::size_t count = take_events(pending_, events);
    // A received packet is lent until the next poll, so only then has it been sent.
    for (const driver_event& event : events.first(count))
      if (event.what == driver_event::type::received)
        pending_.push_back({driver_event::type::sent, event.track});
    return count;
  }

  bool peek() noexcept override { return !pending_.empty(); }

  std::vector<driver_event> pending_;
};

} // namespace

std::unique_ptr<driver> make_self_driver(const resources& /*node*/) {
  return std::make_unique<self_driver>();
}

} // namespace troupe::drivers
