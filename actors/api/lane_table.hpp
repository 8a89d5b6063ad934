#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <absl/functional/function_ref.h>
#include <troupe/node.hpp>

#include "drivers/control/control_plane.hpp"

namespace troupe::detail {

/// A node's lanes other than the main one. It passes each report of the control plane to the lane
/// that it is for, or keeps the report until that lane is made. Any thread may call.
class lane_table {
public:
  using news = drivers::control_plane::news;

  explicit lane_table(engine& main) noexcept : main_{main} {}

  /// Calls `make` unless the lane is refused, which throws.
  std::shared_ptr<engine> add(std::string_view name,
                              absl::FunctionRef<std::shared_ptr<engine>(protocols::lane_key)> make);

  std::vector<std::shared_ptr<engine>> all();

  /// Refuses further lanes, and returns those that there are.
  std::vector<std::shared_ptr<engine>> seal();

  /// The control plane's callback: passes `what`, which concerns `id`, to the lanes that need it.
  void hear(peer id, news what);

  /// The counters of all lanes, the main one too.
  std::vector<traffic_counter> counters();

  /// Starts to close each lane. The main lane lets go of the control sockets after the last.
  void close(deadline limit);

private:
  engine& main_;
  std::mutex mutex_;
  std::map<protocols::lane_key, std::shared_ptr<engine>> lanes_;
  std::multimap<protocols::lane_key, std::pair<peer, news>> early_news_;
  std::map<peer, protocols::loss> losses_; ///< Of the job's ranks. Each new lane is told of them.
  bool is_sealed_ = false;
};

} // namespace troupe::detail
