// Brings the ranks' output to the launcher's, in whole lines and prompts.
#pragma once

#include <array>
#include <chrono>
#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "drivers/descriptor.hpp"

namespace troupe::cli {

/// Text on its way to the launcher's standard output and error. It keeps one order for both, since
/// they are often the same file.
class output_queue {
public:
  using clock = std::chrono::steady_clock;

  output_queue();

  /// Adds what `author` wrote to `stream`, with `label` before each line. While another's line is
  /// unfinished, it is held back for a moment, so that most such lines stay whole too.
  void add(int stream, const void* author, std::string_view label, std::string_view text);

  /// When what is held back must be released.
  clock::time_point release_due() const noexcept { return release_due_; }
  void release_all();

  /// Whether the ranks should wait until more has been written.
  bool full() const noexcept { return bytes_ >= std::size_t{1} << 20; }

  /// The stream that is written next; -1 if there is nothing to write.
  int next_stream() const noexcept { return pieces_.empty() ? -1 : pieces_.front().stream; }

  /// Writes as much as cannot block, after poll has found `next_stream` writable.
  void write_some();

  /// Why `stream` takes no more, if it does not.
  std::error_code failure(int stream) const { return failures_[index_of(stream)]; }

private:
  struct piece {
    int stream;
    std::string text;
    std::size_t written = 0;
  };

  struct held_text {
    int stream;
    const void* author;
    std::string label;
    std::string text;
  };

  static std::size_t index_of(int stream) noexcept { return stream == STDERR_FILENO ? 1 : 0; }

  /// The author whose line in the file of `stream` is unfinished.
  const void*& mid_line(int stream) { return mid_lines_[is_one_file_ ? 0 : index_of(stream)]; }

  void append(int stream, const void* author, std::string_view label, std::string_view text);

  std::deque<piece> pieces_;
  std::size_t bytes_ = 0;
  std::array<std::error_code, 2> failures_;
  std::array<const void*, 2> mid_lines_{};
  std::set<const void*> interrupted_; ///< Their lines have been ended for them.
  bool is_one_file_ = false;
  std::vector<held_text> held_;
  std::size_t held_bytes_ = 0;
  clock::time_point release_due_ = clock::time_point::max();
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

  /// When its unfinished line counts as a prompt or a progress bar, and so is to be flushed.
  output_queue::clock::time_point prompt_due() const noexcept { return prompt_due_; }

  /// Passes on an unfinished line.
  void flush(output_queue& out);

private:
  drivers::descriptor pipe_;
  int stream_;
  std::string label_;
  std::string partial_;
  output_queue::clock::time_point prompt_due_ = output_queue::clock::time_point::max();
};

} // namespace troupe::cli
