#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <absl/functional/function_ref.h>
#include <troupe/node.hpp>

#include "drivers/control/control_plane.hpp"

namespace troupe::detail {

/// A node's lanes other than the main one. It passes the control plane's news to the lane that they
/// are for, and keeps those for lanes that have yet to be made. Any thread may call.
class lane_table {
public:
  using news = drivers::control_plane::news;

  explicit lane_table(engine& main) noexcept : main_{main} {}

  /// Calls `make` unless the lane is refused, which throws.
  std::shared_ptr<engine> add(std::string_view name,
                              absl::FunctionRef<std::shared_ptr<engine>(protocols::lane_key)> make);

  /// If they `are_last`, no lane can be made from now on.
  std::vector<std::shared_ptr<engine>> all(bool are_last = false);

  void hear(peer id, news what);

  /// The counters of all lanes, the main one too.
  std::vector<traffic_counter> counters();

  void close(deadline limit);

private:
  engine& main_;
  std::mutex mutex_;
  std::map<protocols::lane_key, std::shared_ptr<engine>> lanes_;
  std::multimap<protocols::lane_key, std::pair<peer, news>> early_news_;
  std::map<peer, protocols::loss> losses_; ///< Of the job's ranks. Each new lane is told of them.
  bool has_ended_ = false;
};

} // namespace troupe::detail
