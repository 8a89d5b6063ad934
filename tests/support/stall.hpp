#pragma once

#include <future>

#include "tests/support/job.hpp"

namespace troupe::test {

/// Keeps a thread inside the lane of `to`, in a handler, until it is released.
class stall {
public:
  stall(const group& from, const group& to) {
    to.on_active("stall", [this, until = freed_.get_future().share()](const active_message&) {
      entered_.set_value();
      until.wait();
    });
    from.send_active(to.rank(), "stall", 0, bytes{}).detach();
    entered_.get_future().wait();
  }

  void release() { freed_.set_value(); }

private:
  std::promise<void> entered_;
  std::promise<void> freed_;
};

} // namespace troupe::test
