#pragma once

#include <memory>
#include <span>
#include <vector>

#include <troupe/gpu_stream.hpp>

#include "drivers/gpu/gpu.hpp"
#include "protocols/shape.hpp"

namespace troupe::drivers {

/// Some work on one stream, and the buffers that it uses. Nothing here waits for the device, except
/// `await`. One thread at a time may call, and calls throw `gpu_failure`.
class gpu_task {
public:
  /// The work goes on `stream`, which must be of `device`, or else on Troupe's own.
  gpu_task(std::shared_ptr<gpu> owner, int device, gpu_stream stream = {});
  gpu_task(const gpu_task&) = delete;
  gpu_task& operator=(const gpu_task&) = delete;

  /// Its buffers are not used again until its work has finished.
  ~gpu_task();

  bool is_on_users_stream() const noexcept { return is_users_; }

  /// Later work goes on Troupe's own stream, where no work of the user's can hold it up.
  void leave_users_stream();

  /// Memory that lasts as long as the task.
  std::span<std::byte> borrow(bool pinned, std::size_t bytes);

  /// Copy between `pinned` and the bytes of `data`, which is the device's, from `offset` on.
  void download(const detail::placement& data, std::uint64_t offset, std::span<std::byte> pinned);
  void upload(std::span<std::byte> pinned, const detail::placement& data, std::uint64_t offset);

  void enqueue(const gpu_work& work);

  /// Has later work on the stream wait for `release_stream`.
  void hold_stream();
  void release_stream() noexcept;

  /// These are about all the work so far.
  const gpu::handle& event() const noexcept { return event_; }
  bool has_finished();
  void await();

private:
  void copy(const detail::placement& data, std::uint64_t offset, std::span<std::byte> pinned,
            bool to_host);

  /// Runs `work` with the device current, and then records an event even if that has failed.
  template <class Work>
  void submit(Work work);

  std::shared_ptr<gpu> gpu_;
  int device_;
  bool is_users_;
  void* stream_;
  std::vector<gpu::handle> memory_;
  std::uint32_t* hold_flag_ = nullptr; ///< The word for which the stream waits.
  gpu::handle event_;                  ///< Null once it has happened.
};

} // namespace troupe::drivers
