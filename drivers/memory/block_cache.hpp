#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <troupe/buffer.hpp>

namespace troupe::drivers {

/// Keeps the memory of the last few large buffers that have arrived. The allocator would give it
/// back to the kernel, and fresh pages cost several times the transfer. Any thread may free a
/// buffer.
class block_cache : public std::enable_shared_from_this<block_cache> {
public:
  buffer make(std::size_t bytes);

private:
  class lease;

  void keep(buffer block);

  std::mutex mutex_;
  std::vector<buffer> free_; ///< The latest comes last.
  std::size_t bytes_ = 0;
};

} // namespace troupe::drivers
