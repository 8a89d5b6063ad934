#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "drivers/descriptor.hpp"
#include "protocols/peer.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// A JSON array of trace events, which many processes extend. It is whole after each addition.
class trace_file {
public:
  using clock = std::chrono::system_clock;

  /// Opens the file that the setting `trace` names, if any. The file is emptied unless it is of
  /// `job`, or a running node writes to it. The setting becomes an absolute path, for later lanes.
  /// Throws `errc::invalid_setting`.
  static std::optional<trace_file> open(protocols::settings& settings, peer job);

  /// What its times count from.
  clock::time_point epoch() const noexcept { return epoch_; }

  /// Each event starts with a comma. Without `waits`, returns false while another process has the
  /// file locked, since that process may have been stopped. Throws `std::system_error`, and then
  /// has added no event.
  bool append(std::string_view events, bool waits) const;

private:
  trace_file(const std::string& path, peer job);

  descriptor file_;
  clock::time_point epoch_ = clock::now();
};

} // namespace troupe::drivers
