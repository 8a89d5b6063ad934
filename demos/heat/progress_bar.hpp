#pragma once

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <utility>

namespace heat {

/// Draws on the terminal itself, since a launcher puts pipes in the way of the output. Without a
/// terminal it does nothing.
class progress_bar {
public:
  void show(int step, int steps) {
    const auto percent = static_cast<std::size_t>(std::int64_t{100} * step / std::max(steps, 1));
    if (std::exchange(shown_, percent) != percent)
      terminal_ << "\r[" << std::string(percent / 2, '#') << std::string(50 - percent / 2, ' ')
                << "] " << percent << '%' << std::flush;
  }

  void erase() { terminal_ << "\r\033[K" << std::flush; }

private:
  std::fstream terminal_{"/dev/tty"};
  std::size_t shown_ = 101;
};

} // namespace heat
