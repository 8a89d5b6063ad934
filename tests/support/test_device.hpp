#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <troupe/troupe.hpp>

#include "drivers/gpu/gpu.hpp"
#include "tests/support/test_gpu_runtime.hpp"

namespace troupe::test {

/// The engine's GPUs on a `test_gpu_runtime`. The destructor fails the test if the runtime has
/// noted a violation, or if memory is still allocated.
class test_runtime {
public:
  using books = test_gpu_runtime::books;

  explicit test_runtime(address_space kind = address_space::cuda);
  test_runtime(const test_runtime&) = delete;
  test_runtime& operator=(const test_runtime&) = delete;
  ~test_runtime();

  const std::shared_ptr<drivers::gpu>& gpus() const noexcept { return gpus_; }
  books& seen() const noexcept;

  /// Where the host finds the byte at `address`, which need not be a device's.
  std::byte* reach(const void* address) const;

  /// The device that is current on this thread.
  static int& current();

  /// A stream of the application's, on device 0. Nothing on it runs until `open`.
  gpu_stream make_closed_stream() const;
  void open(gpu_stream stream) const;
  void enqueue(gpu_stream stream, std::function<void()> work) const;
  void synchronize(gpu_stream stream) const;

  /// Stands for a call that returns before `work` is done, as cudaMemset does.
  void return_early_from(std::function<void()> work) const;

private:
  std::shared_ptr<test_gpu_runtime> state_;
  std::shared_ptr<drivers::gpu> gpus_;
};

/// Values in the memory of any runtime.
template <class T>
class device_array {
public:
  device_array(const std::shared_ptr<drivers::gpu>& gpus, const std::vector<T>& values,
               int device = 0, bool pinned = false)
      : memory_{gpus->allocate(device, pinned, values.size() * sizeof(T))},
        all_{drivers::place_on(
            gpus, {static_cast<std::byte*>(memory_.get()), values.size() * sizeof(T)})} {
    all_.scatter(0, std::as_bytes(std::span{values}));
  }

  const layout_of<T>& span() const noexcept { return all_; }

  std::vector<T> values() const {
    std::vector<T> now(all_.size() / sizeof(T));
    all_.gather(0, std::as_writable_bytes(std::span{now}));
    return now;
  }

private:
  drivers::gpu::handle memory_;
  layout_of<T> all_;
};

/// One block of a `test_runtime`'s.
class test_device {
public:
  test_device(address_space kind, std::size_t size)
      : runtime_{kind}, memory_{runtime_.gpus()->allocate(0, false, size)},
        addresses_{static_cast<std::byte*>(memory_.get()), size} {}

  address_space kind() const noexcept { return runtime_.gpus()->space(); }
  std::span<std::byte> content() const { return {reach(addresses_.data()), addresses_.size()}; }
  bool owns(const void* address) const { return reach(address) != address; }
  std::byte* reach(const void* address) const { return runtime_.reach(address); }

  layout span(std::size_t offset, std::size_t size) const {
    return layout{drivers::place_on(runtime_.gpus(), addresses_.subspan(offset, size))};
  }

private:
  test_runtime runtime_;
  drivers::gpu::handle memory_;
  std::span<std::byte> addresses_;
};

} // namespace troupe::test
