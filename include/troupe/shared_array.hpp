// Memory that the ranks of one host reach directly.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace troupe {

/// Zeroed values from `node::allocate`, which peers on the same host copy with no system call.
/// A contiguous range that owns its memory, and may outlive the node.
template <class T>
class shared_array {
public:
  shared_array() noexcept = default;

  shared_array(shared_array&& other) noexcept
      : memory_{std::move(other.memory_)}, size_{std::exchange(other.size_, 0)} {}

  shared_array& operator=(shared_array&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  ~shared_array() = default;

  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }

  T* data() noexcept { return static_cast<T*>(memory_.get()); }
  const T* data() const noexcept { return static_cast<const T*>(memory_.get()); }

  T* begin() noexcept { return data(); }
  const T* begin() const noexcept { return data(); }
  T* end() noexcept { return data() + size_; }
  const T* end() const noexcept { return data() + size_; }

  T& operator[](std::size_t index) noexcept { return data()[index]; }
  const T& operator[](std::size_t index) const noexcept { return data()[index]; }

private:
  friend class node;

  shared_array(std::shared_ptr<void> memory, std::size_t size) noexcept
      : memory_{std::move(memory)}, size_{size} {}

  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
};

} // namespace troupe
