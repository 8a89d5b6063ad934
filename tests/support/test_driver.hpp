// A driver between the nodes of one process. It declares whatever capabilities it is given, and
// notes every call that oversteps them.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <troupe/driver.hpp>
#include <troupe/node.hpp>

#include "drivers/doorbell.hpp"
#include "tests/support/pattern.hpp"
#include "tests/support/test_device.hpp"

namespace troupe::test {

inline const rail_traits quickest_rail{.latency = std::chrono::nanoseconds{1}, .host_only = true};

/// What the test drivers of one rail of one job share.
class test_network : public std::enable_shared_from_this<test_network> {
public:
  explicit test_network(const capabilities& declared, rail_traits traits = quickest_rail,
                        const test_device* device = nullptr)
      : declared_{declared}, traits_{std::move(traits)}, device_{device} {}

  std::unique_ptr<driver> make_driver();

  /// Options with which a node has this driver.
  node_options options(const std::string& name = "test");

  struct record {
    std::vector<std::string> violations;
    std::vector<bytes> small_packets;
    std::size_t large_packets = 0;
    std::size_t large_bytes = 0; ///< Streamed, read or written.
    std::size_t most_segments = 0;
    std::size_t most_in_flight = 0;
    std::size_t most_buffers = 0; ///< Posted at once to one driver.
    std::size_t data_sends = 0;
    std::size_t lent_sends = 0;
    std::size_t reads = 0;
    std::size_t writes = 0;
    std::size_t immediates = 0;
    std::size_t open_keys = 0;
    std::size_t send_prefetches = 0;
    std::size_t recv_prefetches = 0;
    std::size_t device_pointers = 0;
    std::size_t polls = 0;
    std::size_t arms = 0;
    std::size_t recv_waits = 0;
    std::size_t send_waits = 0;
    std::size_t sends_while_blocked = 0; ///< While a thread was in `await_recv`.
    std::size_t polls_while_blocked = 0;
  };

  record seen() const;

  /// Waits, with a deadline, until the record is as wanted.
  bool eventually(const std::function<bool(const record&)>& wanted) const;

  /// While paused, no packet leaves.
  void pause(bool paused);

  /// With `in_poll`, every poll throws from now on. Otherwise just the next `post_send` does.
  void make_throw(bool in_poll);

  /// Delivers `packet` at both ends of every link.
  void inject(track_kind track, const bytes& packet);

private:
  friend class test_driver;

  /// One end of a link.
  struct end {
    std::array<std::deque<bytes>, 2> inbound;
    std::deque<std::uint64_t> written; ///< The tokens of immediates.
  };

  void wake_all() const;

  capabilities declared_;
  rail_traits traits_;
  const test_device* device_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::deque<end> ends_;
  std::deque<drivers::doorbell> bells_;
  record record_;
  bool paused_ = false;
  bool polls_throw_ = false;
  bool send_throws_ = false;
};

} // namespace troupe::test
