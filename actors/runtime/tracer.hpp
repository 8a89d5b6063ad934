#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "actors/runtime/envelope.hpp"
#include "drivers/trace_file.hpp"
#include "protocols/partitions.hpp"

namespace troupe::actors {

/// What traces and the log call the class of an actor or a message.
std::string name_of(const std::type_info& type);

/// Records each message that a lane's actors handle, as a slice of a timeline. The lane guards it.
class tracer {
public:
  /// Whose trace it is.
  struct origin {
    peer self;
    protocols::lane_key lane;
    const protocols::partition_table& partitions;
    const std::string& path;
  };

  tracer(const origin& from, drivers::trace_file file, std::string_view node_name,
         std::string_view lane_name);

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
    std::optional<crossing> packet = {};
    std::uint64_t arrow = 0; ///< The same at both ends of a packet.
  };

  std::uint64_t next_arrow(const crossing& packet);
  std::string format(const slice& done);

  origin origin_;
  std::optional<drivers::trace_file> file_;
  std::string place_; ///< The fields that name this node and lane.
  std::string unwritten_;
  std::vector<slice> slices_;
  std::size_t depth_ = 0;
  std::map<std::pair<peer, bool>, std::uint64_t> packets_; ///< So far, by peer and direction.
  std::map<const envelope::contents*, std::string> names_;
};

} // namespace troupe::actors
