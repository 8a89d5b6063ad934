// Brings the ranks' output to the launcher's, in whole lines.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <string_view>
#include <system_error>

#include "drivers/descriptor.hpp"

namespace troupe::cli {

/// Text on its way to the launcher's standard output and error. It keeps one order for both, since
/// they are often the same file.
class output_queue {
public:
  /// Adds what `author` wrote to `stream`, with `label` before each line.
  void add(int stream, const void* author, std::string_view label, std::string_view text);

  /// Whether the ranks should wait until more has been written.
  bool full() const noexcept { return bytes_ >= std::size_t{1} << 20; }

  /// The stream that is written next; -1 if there is nothing to write.
  int next_stream() const noexcept { return pieces_.empty() ? -1 : pieces_.front().stream; }

  /// Writes as much as cannot block, after poll has found `next_stream` writable.
  void write_some();

  /// Why `stream` takes no more, if it does not.
  std::error_code failure(int stream) const { return state_of(stream).failure; }

private:
  struct piece {
    int stream;
    std::string text;
    std::size_t written = 0;
  };

  struct stream_state {
    const void* mid_line = nullptr; ///< The author whose line is unfinished.
    std::error_code failure;
  };

  const stream_state& state_of(int stream) const {
    return streams_[stream == STDERR_FILENO ? 1 : 0];
  }
  stream_state& state_of(int stream) { return streams_[stream == STDERR_FILENO ? 1 : 0]; }

  std::deque<piece> pieces_;
  std::size_t bytes_ = 0;
  std::array<stream_state, 2> streams_;
};

/// Reads one of a rank's two streams.
class line_reader {
public:
  /// A longer line is passed on in parts.
  static constexpr std::size_t max_line = 64 << 20;

  line_reader(drivers::descriptor pipe, int stream) : pipe_{std::move(pipe)}, stream_{stream} {}

  void set_label(std::string label) { label_ = std::move(label); }

  /// -1 once it has ended.
  int descriptor() const noexcept { return pipe_.get(); }

  /// Reads once, without blocking. Returns whether there was anything.
  bool read(output_queue& out);

  /// Passes on an unfinished line.
  void flush(output_queue& out);

private:
  drivers::descriptor pipe_;
  int stream_;
  std::string label_;
  std::string partial_;
};

} // namespace troupe::cli
