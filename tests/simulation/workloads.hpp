// What the nodes of a run do. Each function plans one piece of work, and the checks of its results.
#pragma once

#include "tests/simulation/judge.hpp"

namespace troupe::simulation {

/// How long after its planning a piece of work may start.
inline constexpr duration spread = 4ms;

struct stage {
  cluster& nodes;
  timeline& time;
  judge& rules;
  std::vector<std::shared_ptr<void>> props = {}; ///< They are dropped once the nodes have closed.
  std::uint64_t serial = 0;

  int any_rank() const {
    return static_cast<int>(time.below(static_cast<std::uint64_t>(nodes.size())));
  }

  /// Often near the sizes at which protocols change.
  std::size_t any_size() const {
    return time.below(time.among<std::size_t>({1, 64, 5000, 70'000}) + 1);
  }

  std::vector<int> everyone() const;

  template <class T, class... Arguments>
  T& keep(Arguments&&... arguments) {
    auto made = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    props.push_back(made);
    return *made;
  }
};

// In messages.cpp.
void send_in_order(stage& run);
void cancel_send(stage& run);
void drop_requests(stage& run);
void multicast(stage& run);
void pour_stream(stage& run);
void ask_actor(stage& run);

// In accesses.cpp.
void access_region(stage& run);
void send_active(stage& run);
void copy_by_third(stage& run);

// In collectives.cpp.
void reduce_and_shrink(stage& run);
void revoke_and_agree(stage& run);

/// In scenarios.cpp. Each is a whole run of four nodes, by name.
extern const std::map<std::string, void (*)(stage&)> scenarios;

} // namespace troupe::simulation
