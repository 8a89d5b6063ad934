#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace troupe::drivers {

/// Turns a signal into calls on a thread of its own, for as long as it lives.
class signal_watch {
public:
  /// Null if the signal is handled or ignored already, by the program or by another watch.
  static std::unique_ptr<signal_watch> start(int number, std::function<void()> respond);

  signal_watch(int number, std::function<void()> respond);
  signal_watch(const signal_watch&) = delete;
  signal_watch& operator=(const signal_watch&) = delete;

  /// Waits for a response that has begun.
  ~signal_watch();

private:
  int number_;
  std::thread thread_;
};

} // namespace troupe::drivers
