#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "drivers/gpu/kernel_box.hpp"

namespace troupe::test {

/// Stands in for a runtime with two GPUs. The host faults on their addresses, which are used again
/// once freed. Work on a stream is done only once its event has been queried a few times. Calls
/// that a real runtime would refuse or get wrong go into `violations`. It does not link to the
/// engine, so it can be preloaded.
class test_gpu_runtime final : public drivers::gpu_runtime {
public:
  /// Counts of what has happened, and switches with which a test causes faults.
  struct books {
    std::atomic<int> calls = 0;
    std::atomic<int> kernels = 0;
    std::atomic<int> waits = 0; ///< Calls that have blocked their thread.
    std::atomic<int> frees = 0;
    std::atomic<int> opens = 0;
    std::atomic<int> open_now = 0;
    std::atomic<int> most_in_flight = 0; ///< Events of one stream.
    std::atomic<bool> refuses_opens = false;
    std::atomic<bool> refuses_shares = false; ///< As for pooled and managed memory.
    std::atomic<bool> is_full = false;
    std::atomic<bool> fails_work = false;
    std::atomic<void*> captured =
        nullptr; ///< A stream that is being captured, in the default mode.
  };

  struct stream_state {
    /// Does the work in order, as far as it can. Returns whether it has come to `until`.
    bool run(std::uint64_t until) {
      for (; done < until && work.front()(); ++done)
        work.pop_front();
      return done >= until;
    }

    void add(std::function<void()> step) {
      work.emplace_back([step = std::move(step)] { return step(), true; });
    }

    int device;
    bool is_closed = false;
    std::deque<std::function<bool()>> work = {}; ///< Each returns false while it must wait.
    std::uint64_t done = 0;
    int events = 0;
  };

  explicit test_gpu_runtime(bool is_hip = false) : is_hip_{is_hip} {}

  /// The device that is current on this thread.
  static int& current() {
    thread_local int device = 0;
    return device;
  }

  bool is_hip() const noexcept override { return is_hip_; }
  int count_devices() override { return 2; }

  location locate(const void* address) override {
    const auto lock = call();
    const block* const found = find(address);
    if (found == nullptr)
      return {location::type::unknown};
    return {found->is_pinned ? location::type::pinned : location::type::device, found->device};
  }

  std::uint64_t allocation_at(const void* address) noexcept override {
    const auto lock = call();
    return find(address) != nullptr ? find(address)->number : 0;
  }

  std::string bus_address(int device) override {
    return device == 0 ? "0000:11:00.0" : "0000:91:00.0";
  }
  bool exports_dma_bufs(int /*device*/) noexcept override { return true; }

  void make_synchronous(const void* /*address*/) override {
    const auto lock = unsafe_call();
    for (const auto& each : std::exchange(early_returns, {}))
      each();
  }

  int current_device() override { return current(); }

  thread_state enter(int device) override {
    const auto lock = call();
    return {&devices_.at(static_cast<std::size_t>(std::exchange(current(), device))),
            std::exchange(is_relaxed(), 1)};
  }

  void leave(thread_state before) noexcept override {
    current() = *static_cast<int*>(before.context);
    is_relaxed() = before.capture_mode;
  }

  void* allocate(bool pinned, std::size_t bytes) override {
    const auto lock = unsafe_call();
    if (seen.is_full)
      return nullptr;
    const auto file = std::make_shared<memory_file>(bytes);
    const auto freed = freed_.extract(bytes);
    return map(file, pinned, freed ? freed.mapped() : nullptr);
  }

  void free(bool /*pinned*/, void* memory) noexcept override {
    const auto lock = unsafe_call();
    ++seen.frees;
    const auto freed = blocks.extract(static_cast<std::byte*>(memory));
    freed_.emplace(freed.mapped().file->bytes, freed.mapped().addresses);
  }

  void* make_stream() override {
    const auto lock = call();
    return &streams_.emplace_back(stream_state{current()});
  }

  void destroy_stream(void* stream) noexcept override {
    const auto lock = call();
    note(static_cast<stream_state*>(stream)->work.empty(), "a stream was left with work");
  }

  void enqueue(void* stream, const drivers::gpu_work& work) override {
    const auto lock = call();
    stream_state& queue = current_stream(stream);
    if (seen.fails_work)
      throw drivers::gpu_failure{"the test device has failed"};
    if (work.is_plain_run())
      return queue.add([this, to = work.to + work.part.to, from = work.from + work.part.from,
                        bytes = work.part.run] { std::memcpy(reach(to), reach(from), bytes); });
    drivers::for_each_kernel<float16, bfloat16>(
        work, [&]<class Word>(drivers::kernel_box part, Word* /*type*/, auto combine) {
          check_kernel(part);
          queue.add([this, part, combine]() mutable {
            part.to = reach(part.to);
            part.from = reach(part.from);
            for (std::uint64_t index = part.words(); index-- > 0;)
              part.move<Word>(index, combine);
          });
        });
  }

  void hold(void* stream, const std::uint32_t* word) override {
    const auto lock = call();
    note(find(word) != nullptr && find(word)->is_pinned, "a stream waits for unpinned memory");
    current_stream(stream).work.emplace_back(
        [word] { return std::atomic_ref{*const_cast<std::uint32_t*>(word)}.load() != 0; });
  }

  bool is_capturing(void* stream) override { return stream == seen.captured; }

  void* record(void* stream) override {
    const auto lock = unsafe_call();
    stream_state& on = current_stream(stream);
    seen.most_in_flight = std::max(seen.most_in_flight.load(), ++on.events);
    return new event_state{&on, on.done + on.work.size()};
  }

  bool has_happened(void* event) override {
    const auto lock = unsafe_call();
    auto& awaited = *static_cast<event_state*>(event);
    note(awaited.on->device == current(), "an event was asked after on another device");
    return ++awaited.questions >= 4 && !awaited.on->is_closed && awaited.on->run(awaited.after);
  }

  void await(void* event) override {
    ++seen.waits;
    finish(*static_cast<event_state*>(event)->on, static_cast<event_state*>(event)->after);
  }

  void destroy_event(void* event) noexcept override {
    const auto lock = call();
    const std::unique_ptr<event_state> ended{static_cast<event_state*>(event)};
    --ended->on->events;
  }

  std::optional<allocation> share(const void* address) noexcept override {
    const auto lock = call();
    if (seen.refuses_shares)
      return std::nullopt;
    const std::byte* const base = find(address)->addresses.get();
    allocation made{{}, static_cast<std::uint64_t>(static_cast<const std::byte*>(address) - base)};
    std::memcpy(made.handle.data(), &base, sizeof base);
    return made;
  }

  /// Opening a handle takes as long here as others have measured for CUDA.
  void* open(const ipc_handle& handle) noexcept override {
    std::this_thread::sleep_for(std::chrono::microseconds{1800});
    const auto lock = unsafe_call();
    std::byte* base = nullptr;
    std::memcpy(&base, handle.data(), sizeof base);
    if (seen.refuses_opens)
      return nullptr;
    ++seen.opens;
    ++seen.open_now;
    return map(blocks.at(base).file, false, nullptr);
  }

  void close(void* opened) noexcept override {
    const auto lock = unsafe_call();
    --seen.open_now;
    blocks.erase(static_cast<std::byte*>(opened));
  }

  std::optional<exported_pages>
  export_dma_buf(std::span<const std::byte> memory) noexcept override {
    const auto lock = call();
    const block& whole = *find(memory.data());
    return exported_pages{::dup(whole.file->descriptor),
                          static_cast<std::uint64_t>(memory.data() - whole.addresses.get())};
  }

  /// Where the host finds the byte at `address`, which need not be a device's.
  std::byte* reach(const void* address) {
    const std::lock_guard lock{mutex};
    auto* const byte = static_cast<std::byte*>(const_cast<void*>(address));
    const block* const found = find(address);
    return found == nullptr || found->is_pinned
               ? byte
               : found->content.get() + (byte - found->addresses.get());
  }

  /// Blocks until `stream` has come to `until`.
  void finish(stream_state& stream, std::uint64_t until) {
    for (auto lock = call(); !stream.run(until); lock.lock()) {
      lock.unlock();
      std::this_thread::yield();
    }
  }

  struct memory_file {
    explicit memory_file(std::size_t size) : bytes{size} {
      if (::ftruncate(descriptor, static_cast<off_t>(size)) != 0)
        throw drivers::gpu_failure{"the test device has no memory"};
    }
    memory_file(const memory_file&) = delete;
    memory_file& operator=(const memory_file&) = delete;
    ~memory_file() { ::close(descriptor); }

    int descriptor = ::memfd_create("test-device", MFD_CLOEXEC);
    std::size_t bytes;
  };

  struct block {
    std::shared_ptr<const memory_file> file;
    std::shared_ptr<std::byte> addresses;
    std::shared_ptr<std::byte> content;
    int device;
    bool is_pinned;
    std::uint64_t number;
  };

  std::recursive_mutex mutex;
  books seen;
  std::map<const std::byte*, block> blocks;
  std::vector<std::string> violations;
  std::vector<std::function<void()>> early_returns;

private:
  struct event_state {
    stream_state* on;
    std::uint64_t after;
    int questions = 0;
  };

  static int& is_relaxed() {
    thread_local int mode = 0;
    return mode;
  }

  std::unique_lock<std::recursive_mutex> call() {
    ++seen.calls;
    return std::unique_lock{mutex};
  }

  std::unique_lock<std::recursive_mutex> unsafe_call() {
    auto lock = call();
    note(seen.captured == nullptr || is_relaxed() != 0, "a call has spoiled a graph's capture");
    return lock;
  }

  void note(bool holds, const char* otherwise) {
    if (!holds)
      violations.emplace_back(otherwise);
  }

  stream_state& current_stream(void* stream) {
    note(stream != seen.captured, "work has gone into a graph");
    if (static_cast<stream_state*>(stream)->device != current())
      throw drivers::gpu_failure{"invalid resource handle"};
    return *static_cast<stream_state*>(stream);
  }

  const block* find(const void* address) const {
    const auto after = blocks.upper_bound(static_cast<const std::byte*>(address));
    const block* const before = after != blocks.begin() ? &std::prev(after)->second : nullptr;
    return before != nullptr && address < before->addresses.get() + before->file->bytes ? before
                                                                                        : nullptr;
  }

  void* map(const std::shared_ptr<const memory_file>& file, bool pinned,
            const std::shared_ptr<std::byte>& in_place_of) {
    const auto view = [&](int protection, const std::shared_ptr<std::byte>& old) {
      void* const start =
          ::mmap(old.get(), file->bytes, protection, MAP_SHARED | (old != nullptr ? MAP_FIXED : 0),
                 file->descriptor, 0);
      return old != nullptr ? old
                            : std::shared_ptr<std::byte>{
                                  static_cast<std::byte*>(start),
                                  [bytes = file->bytes](std::byte* at) { ::munmap(at, bytes); }};
    };
    constexpr int writable = PROT_READ | PROT_WRITE;
    const auto addresses = view(pinned ? writable : PROT_NONE, in_place_of);
    blocks.emplace(addresses.get(), block{file, addresses, view(writable, nullptr), current(),
                                          pinned, ++allocations_});
    return addresses.get();
  }

  void check_kernel(const drivers::kernel_box& part) {
    ++seen.kernels;
    for (const std::byte* const end : {static_cast<const std::byte*>(part.to), part.from}) {
      const block* const found = find(end);
      note(end == nullptr || (found != nullptr && (found->is_pinned || found->device == current())),
           "a kernel was given memory that its device cannot reach");
    }
    if (const auto& listed = part.rows.is_listed ? part.rows : part.planes; listed.is_listed)
      note(std::set(part.to_list, part.to_list + listed.count).size() == listed.count,
           "two threads of a kernel would write one word");
  }

  bool is_hip_;
  std::array<int, 2> devices_{0, 1};
  std::list<stream_state> streams_;
  std::uint64_t allocations_ = 0;
  std::multimap<std::size_t, std::shared_ptr<std::byte>> freed_; ///< Addresses, by their size.
};

} // namespace troupe::test
