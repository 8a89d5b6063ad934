#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/runtime/envelope.hpp"
#include "drivers/trace_writer.hpp"

namespace troupe::actors {

/// Records each message that a lane's actors handle, as a slice of a timeline. The lane guards it.
class tracer {
public:
  /// `title` names the trace in the log.
  tracer(drivers::trace_writer writer, std::string title)
      : writer_{std::move(writer)}, title_{std::move(title)} {}

  /// Runs the recipient's handler.
  void open(const envelope& sealed) noexcept;

  /// Writes the recorded slices. If that fails, it logs an error and stops recording. While the
  /// file is busy they are kept for later, unless `is_last`.
  void flush(bool is_last) noexcept;

private:
  using clock = drivers::trace_file::clock;

  struct slice {
    const envelope::contents* what;
    clock::time_point start;
    clock::time_point end = {};
    std::optional<drivers::trace_writer::packet> packet = {};
  };

  std::optional<drivers::trace_writer> writer_;
  std::string title_;
  std::vector<slice> slices_;
  std::size_t depth_ = 0;
  std::map<std::pair<peer, bool>, std::uint64_t> packets_; ///< So far, by peer and direction.
  std::map<const envelope::contents*, std::string> names_;
};

} // namespace troupe::actors
