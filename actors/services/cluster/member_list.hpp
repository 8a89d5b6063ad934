#pragma once

#include <mutex>
#include <vector>

#include <troupe/node.hpp>

namespace troupe::actors {

/// The name service's latest list of members, which any thread may read.
class member_list {
public:
  std::vector<member> get() const {
    const std::lock_guard lock{mutex_};
    return members_;
  }

  void set(std::vector<member> members) {
    const std::lock_guard lock{mutex_};
    members_ = std::move(members);
  }

private:
  mutable std::mutex mutex_;
  std::vector<member> members_;
};

} // namespace troupe::actors
