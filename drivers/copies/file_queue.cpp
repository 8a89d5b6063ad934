// A file can keep a caller waiting, so a thread of its own reads and writes.

#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>

#include <fmt/format.h>

#include "drivers/copies/open_file.hpp"
#include "drivers/copies/queue.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

std::optional<protocols::fault> move_run(const open_file& file, bool reads,
                                         std::span<std::byte> memory, std::uint64_t offset) {
  while (!memory.empty()) {
    const auto at = static_cast<off_t>(offset);
    const ssize_t moved = reads ? ::pread(file.handle.get(), memory.data(), memory.size(), at)
                                : ::pwrite(file.handle.get(), memory.data(), memory.size(), at);
    if (moved < 0)
      return protocols::fault{errc::io_failed,
                              fmt::format("cannot {} {:?}: {}", reads ? "read" : "write", file.path,
                                          std::generic_category().message(errno))};
    if (moved == 0)
      return protocols::fault{
          errc::io_failed,
          fmt::format("finds {:?} too short: it has no byte at offset {}", file.path, offset)};
    memory = memory.subspan(static_cast<std::size_t>(moved));
    offset += static_cast<std::uint64_t>(moved);
  }
  return std::nullopt;
}

std::optional<protocols::fault> move_file_piece(const piece& part) {
  const hop_work& work = *part.work;
  const bool reads = work.from.kind() == memory_kind::file;
  const open_file& file = *(reads ? work.from : work.to).backing()->file;
  std::byte* const memory = (reads ? work.to : work.from).memory.base;
  std::optional<protocols::fault> failure;
  work.for_each_box(part.begin, part.end, [&](const copies::box& each, std::uint64_t /*at*/) {
    each.for_each_run([&](std::uint64_t from, std::uint64_t to) {
      if (!failure)
        failure =
            move_run(file, reads, {memory + (reads ? to : from), each.run}, reads ? from : to);
    });
  });
  return failure;
}

class file_queue final : public copy_queue {
public:
  explicit file_queue(std::function<void()> wake)
      : wake_{std::move(wake)}, thread_{start_service_thread("troupe.file", [this] { run(); })} {}

  ~file_queue() override {
    {
      const std::lock_guard lock{mutex_};
      stopping_ = true;
    }
    work_.notify_one();
    thread_.join();
  }

  void start(const piece& next) noexcept override {
    const std::lock_guard lock{mutex_};
    waiting_.push_back(next);
    work_.notify_one();
  }

  void poll(std::vector<piece_outcome>& finished) noexcept override {
    const std::lock_guard lock{mutex_};
    finished.swap(finished_);
  }

  std::optional<std::chrono::nanoseconds> patience() noexcept override {
    const std::lock_guard lock{mutex_};
    return finished_.empty() ? std::nullopt : std::optional{std::chrono::nanoseconds{0}};
  }

private:
  void run() {
    std::unique_lock lock{mutex_};
    while (work_.wait(lock, [&] { return stopping_ || !waiting_.empty(); }), !stopping_) {
      piece_outcome next{waiting_.front()};
      waiting_.pop_front();
      lock.unlock();
      next.failure = move_file_piece(next.done);
      lock.lock();
      finished_.push_back(std::move(next));
      wake_();
    }
  }

  std::function<void()> wake_;
  std::mutex mutex_;
  std::condition_variable work_;
  std::deque<piece> waiting_;
  std::vector<piece_outcome> finished_;
  bool stopping_ = false;
  std::thread thread_;
};

} // namespace

std::unique_ptr<copy_queue> make_file_queue(std::function<void()> wake) {
  return std::make_unique<file_queue>(std::move(wake));
}

} // namespace troupe::drivers
