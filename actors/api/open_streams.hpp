#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>

namespace troupe::detail {

class record_buffer;

/// A node's open streams, and the names that it is reading. Any thread may call.
class open_streams {
public:
  /// A number that no other stream of this node gets.
  std::uint64_t next_number() {
    const std::lock_guard lock{mutex_};
    return ++made_;
  }

  /// Returns false if a stream of that name is being read.
  bool claim_name(std::uint64_t name) {
    const std::lock_guard lock{mutex_};
    return names_.insert(name).second;
  }

  void release_name(std::uint64_t name) {
    const std::lock_guard lock{mutex_};
    names_.erase(name);
  }

  /// Returns false if the node is closing.
  bool enter(std::uint64_t stream, const std::shared_ptr<record_buffer>& made) {
    const std::lock_guard lock{mutex_};
    return !is_closed_ && open_.emplace(stream, made).second;
  }

  void remove(std::uint64_t stream) {
    const std::lock_guard lock{mutex_};
    open_.erase(stream);
  }

  /// Refuses further streams, and returns the open ones.
  std::map<std::uint64_t, std::shared_ptr<record_buffer>> close() {
    const std::lock_guard lock{mutex_};
    is_closed_ = true;
    return std::exchange(open_, {});
  }

private:
  std::mutex mutex_;
  std::uint64_t made_ = 0;
  std::set<std::uint64_t> names_;
  std::map<std::uint64_t, std::shared_ptr<record_buffer>> open_;
  bool is_closed_ = false;
};

} // namespace troupe::detail
