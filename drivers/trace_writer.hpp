#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "drivers/trace_file.hpp"
#include "protocols/partitions.hpp"

namespace troupe::drivers {

/// Turns one lane's slices into events of the Trace Event format, and writes them to the file.
class trace_writer {
public:
  using clock = trace_file::clock;

  /// A packet on a small track, which the viewer draws as an arrow between two slices.
  struct packet {
    peer with;
    std::uint64_t bytes;
    bool leaves;
    std::uint64_t number; ///< Among those to or from that peer. Both ends count alike.
  };

  trace_writer(trace_file file, peer self, protocols::lane_key lane,
               const protocols::partition_table& partitions, std::string_view node_name,
               std::string_view lane_name);

  void add(const std::string& name, clock::time_point start, clock::time_point end,
           const std::optional<packet>& carried);

  /// While another process has the file, it keeps the events for later, unless `is_last`. Throws
  /// `std::system_error`.
  void flush(bool is_last);

private:
  trace_file file_;
  peer self_;
  protocols::lane_key lane_;
  const protocols::partition_table& partitions_;
  std::string place_; ///< The fields that name this node and lane.
  std::string unwritten_;
  std::unordered_map<std::string, std::string> quoted_; ///< Names, as JSON.
};

} // namespace troupe::drivers
