#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace troupe::drivers {

/// Turns SIGTERM into a call on a thread of its own, for as long as it lives.
class termination_watch {
public:
  /// Null if the signal is handled or ignored already, by the program or by another watch.
  static std::unique_ptr<termination_watch> start(std::function<void()> respond);

  explicit termination_watch(std::function<void()> respond);
  termination_watch(const termination_watch&) = delete;
  termination_watch& operator=(const termination_watch&) = delete;

  /// Waits for a response that has begun.
  ~termination_watch();

private:
  std::thread thread_;
};

} // namespace troupe::drivers
