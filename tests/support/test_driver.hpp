// A driver between the nodes of one process. It declares whatever capabilities it is given, and
// notes every call that oversteps them.
#pragma once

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

namespace troupe::test {

/// What the test drivers of one job share.
class test_network : public std::enable_shared_from_this<test_network> {
public:
  explicit test_network(const capabilities& declared,
                        std::chrono::nanoseconds latency = std::chrono::nanoseconds{1})
      : declared_{declared}, latency_{latency} {}

  std::unique_ptr<driver> make_driver();

  /// Options with which a node has this driver, called "test".
  node_options options();

  struct record {
    std::vector<std::string> violations;
    std::vector<bytes> small_packets;
    std::size_t large_packets = 0;
    std::size_t most_segments = 0;
    std::size_t most_in_flight = 0;
    std::size_t data_sends = 0;
  };

  record seen() const;

  /// While paused, no packet leaves.
  void pause(bool paused);

  /// Delivers `packet` at both ends of every link.
  void inject(track_kind track, const bytes& packet);

private:
  friend class test_driver;

  /// One end of a link.
  struct end {
    std::array<std::deque<bytes>, 2> inbound;
  };

  void wake_all() const;

  capabilities declared_;
  std::chrono::nanoseconds latency_;
  mutable std::mutex mutex_;
  std::deque<end> ends_;
  std::deque<drivers::doorbell> bells_;
  record record_;
  bool paused_ = false;
};

} // namespace troupe::test
