#pragma once

#include <poll.h>

#include <array>
#include <climits>

#include "cli/run/process_group.hpp"

namespace troupe::cli {

/// Carries what is typed to rank 0, which is outside the terminal's process group and cannot read
/// it.
class terminal_input {
public:
  /// Returns the end that rank 0 reads.
  drivers::descriptor open() {
    auto [reading, writing] = make_pipe();
    pipe_ = std::move(writing);
    return std::move(reading);
  }

  /// What `step` waits for.
  pollfd awaited() const noexcept {
    if (!pipe_ || held_ != 0)
      return {pipe_.get(), POLLOUT, 0};
    // A read from the background would stop the launcher.
    const pid_t foreground = ::tcgetpgrp(STDIN_FILENO);
    return {foreground < 0 || foreground == ::getpgrp() ? STDIN_FILENO : -1, POLLIN, 0};
  }

  void step() noexcept {
    const ssize_t moved = held_ != 0 ? ::write(pipe_.get(), text_.data(), held_)
                                     : ::read(STDIN_FILENO, text_.data(), text_.size());
    held_ = held_ != 0 || moved < 0 ? 0 : static_cast<std::size_t>(moved);
    if (moved <= 0)
      pipe_ = {};
  }

private:
  drivers::descriptor pipe_;
  std::array<char, PIPE_BUF> text_{}; ///< A pipe takes this much whole.
  std::size_t held_ = 0;
};

} // namespace troupe::cli
