// The driver `gpu`: pieces on one stream, each followed by an event.

#include <algorithm>
#include <list>

#include <fmt/format.h>

#include "drivers/copies/queue.hpp"
#include "drivers/gpu/gpu.hpp"

namespace troupe::drivers {
namespace {

protocols::fault failure_of(int device, const gpu_failure& failure) {
  return {errc::gpu_failed, fmt::format("has a failure on GPU {}: {}", device, failure.what())};
}

class gpu_queue final : public copy_queue {
public:
  gpu_queue(std::shared_ptr<gpu> owner, int device)
      : gpu_{std::move(owner)}, device_{device}, stream_{gpu_->make_stream(device)} {}

  /// What has been enqueued before a failure is still waited for.
  void start(const piece& next) noexcept override {
    running& made = running_.emplace_back(running{{next}});
    void* const stream = next.work->stream ? next.work->stream.handle() : stream_.get();
    try {
      if (next.work->stream)
        check_users_stream(stream);
      const device_scope on{gpu_->runtime(), device_};
      try {
        enqueue(stream, next);
      } catch (const gpu_failure& failure) {
        made.outcome.failure = failure_of(device_, failure);
      }
      made.event = gpu_->record(stream);
    } catch (const gpu_failure& failure) {
      made.outcome.failure = failure_of(device_, failure);
    }
  }

  /// The driver's own stream finishes in order, but a user's may lag behind it.
  void poll(std::vector<piece_outcome>& finished) noexcept override {
    bool is_behind = false;
    running_.remove_if([&](running& each) {
      const bool is_own = !each.outcome.done.work->stream;
      if ((is_own && is_behind) || !has_finished(each)) {
        is_behind = is_behind || is_own;
        return false;
      }
      finished.push_back(std::move(each.outcome));
      return true;
    });
  }

  /// A GPU's event has no descriptor to sleep on, so it must be polled.
  std::optional<std::chrono::nanoseconds> patience() noexcept override {
    return std::chrono::microseconds{20};
  }

private:
  struct running {
    piece_outcome outcome;
    gpu::handle event = {};
  };

  /// It runs inside the user's call. Work on another device's stream could not be waited for.
  void check_users_stream(void* stream) const {
    if (gpu_->runtime().current_device() != device_)
      throw gpu_failure{"stream_waits needs this to be the current device"};
    gpu_->require_running(stream);
    gpu_->record(stream);
  }

  void enqueue(void* stream, const piece& part) {
    const hop_work& work = *part.work;
    // A kernel cannot reach another device. Its threads must not share a word that they reduce
    // into.
    const bool crosses = work.from.kind() == memory_kind::gpu &&
                         work.to.kind() == memory_kind::gpu &&
                         work.from.backing()->device != work.to.backing()->device;
    std::uint64_t most = crosses ? work.way.run() : 0;
    if (work.repeats)
      most = work.to.form.bytes() / work.to.form.indices->size();
    work.for_each_box(
        part.begin, part.end,
        [&](const copies::box& each, std::uint64_t at) {
          gpu_->runtime().enqueue(
              stream, {work.to.memory.base, work.from.memory.base, each, work.value,
                       work.value.empty() ? 0 : at % work.value.size(), work.how, work.type});
        },
        most);
  }

  bool has_finished(running& each) const {
    try {
      return each.event == nullptr || gpu_->has_happened(device_, each.event);
    } catch (const gpu_failure& failure) {
      each.outcome.failure = failure_of(device_, failure);
      return true;
    }
  }

  std::shared_ptr<gpu> gpu_;
  int device_;
  gpu::handle stream_;
  std::list<running> running_;
};

} // namespace

std::unique_ptr<copy_queue> make_gpu_queue(std::shared_ptr<gpu> owner, int device) {
  return std::make_unique<gpu_queue>(std::move(owner), device);
}

} // namespace troupe::drivers
