#pragma once

#include <cstddef>
#include <vector>

namespace troupe::protocols {

/// A queue of plain values. Unlike a deque, it stops allocating once it has been long enough.
template <class T>
class fifo {
public:
  bool empty() const noexcept { return first_ == values_.size(); }
  std::size_t size() const noexcept { return values_.size() - first_; }

  T& front() noexcept { return values_[first_]; }
  T& back() noexcept { return values_.back(); }

  void push_back(const T& value) { values_.push_back(value); }

  void pop_front() noexcept {
    if (2 * ++first_ < values_.size())
      return;
    values_.erase(values_.begin(), begin());
    first_ = 0;
  }

  auto begin() const noexcept { return values_.begin() + static_cast<std::ptrdiff_t>(first_); }
  auto end() const noexcept { return values_.end(); }

private:
  std::vector<T> values_;
  std::size_t first_ = 0;
};

} // namespace troupe::protocols
