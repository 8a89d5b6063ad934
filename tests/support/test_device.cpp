#include "tests/support/test_device.hpp"

#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <set>

#include <doctest/doctest.h>

#include "drivers/gpu/kernel_box.hpp"
#include "drivers/shm/memory_file.hpp"

namespace troupe::test {

using drivers::gpu_failure;
using drivers::gpu_work;

class test_runtime::state final : public drivers::gpu_runtime {
public:
  struct stream_state {
    int device;
    bool is_closed = false;
    std::deque<std::function<void()>> work = {};
    std::uint64_t done = 0;
    int events = 0;
  };

  explicit state(address_space kind) : kind_{kind} {}

  bool is_hip() const noexcept override { return kind_ == address_space::hip; }
  int count_devices() override { return 2; }

  location locate(const void* address) override {
    const auto lock = call();
    const block* const found = find(address);
    if (found == nullptr)
      return {location::type::unknown};
    return {found->is_pinned ? location::type::pinned : location::type::device, found->device};
  }

  void make_synchronous(const void* /*address*/) override {
    const auto lock = call();
    for (const auto& each : std::exchange(early_returns, {}))
      each();
  }

  int current_device() override { return current(); }

  void* enter(int device) override {
    const auto lock = call();
    return new int{std::exchange(current(), device)};
  }

  void leave(void* before) noexcept override {
    current() = *std::unique_ptr<int>{static_cast<int*>(before)};
  }

  void* allocate(bool pinned, std::size_t bytes) override {
    const auto lock = call();
    return seen.is_full ? nullptr
                        : map(drivers::create_memory_file("test-device", bytes), bytes, pinned);
  }

  void free(bool /*pinned*/, void* memory) noexcept override {
    const auto lock = call();
    ++seen.frees;
    blocks.erase(static_cast<std::byte*>(memory));
  }

  void* make_stream() override {
    const auto lock = call();
    return &streams_.emplace_back(stream_state{current()});
  }

  void destroy_stream(void* stream) noexcept override {
    const auto lock = call();
    note(static_cast<stream_state*>(stream)->work.empty(), "a stream was left with work");
  }

  void enqueue(void* stream, const gpu_work& work) override {
    const auto lock = call();
    auto& queue = current_stream(stream).work;
    if (seen.fails_work)
      throw gpu_failure{"the test device has failed"};
    if (work.is_plain_run()) {
      queue.emplace_back([this, to = work.to + work.part.to, from = work.from + work.part.from,
                          bytes = work.part.run] { std::memcpy(reach(to), reach(from), bytes); });
      return;
    }
    drivers::for_each_kernel<float16, bfloat16>(
        work, [&]<class Word>(drivers::kernel_box part, Word* /*type*/, auto combine) {
          check_kernel(part);
          queue.emplace_back([this, part, combine]() mutable {
            part.to = reach(part.to);
            part.from = reach(part.from);
            for (std::uint64_t index = part.words(); index-- > 0;)
              part.move<Word>(index, combine);
          });
        });
  }

  void* record(void* stream) override {
    const auto lock = call();
    stream_state& on = current_stream(stream);
    seen.most_in_flight = std::max(seen.most_in_flight.load(), ++on.events);
    return new event_state{&on, on.done + on.work.size()};
  }

  bool has_happened(void* event) override {
    const auto lock = call();
    auto& awaited = *static_cast<event_state*>(event);
    note(awaited.on->device == current(), "an event was asked after on another device");
    if (++awaited.questions < 4 || awaited.on->is_closed)
      return false;
    run(*awaited.on, awaited.after);
    return true;
  }

  void await(void* event) override {
    const auto lock = call();
    ++seen.waits;
    run(*static_cast<event_state*>(event)->on, static_cast<event_state*>(event)->after);
  }

  void destroy_event(void* event) noexcept override {
    const auto lock = call();
    --std::unique_ptr<event_state> {
      static_cast<event_state*>(event)
      } -> on->events;
  }

  std::optional<allocation> share(const void* address) noexcept override {
    const auto lock = call();
    if (seen.refuses_shares)
      return std::nullopt;
    const std::byte* const base = find(address)->addresses.bytes().data();
    allocation made{{}, static_cast<std::uint64_t>(static_cast<const std::byte*>(address) - base)};
    std::memcpy(made.handle.data(), &base, sizeof base);
    return made;
  }

  void* open(const ipc_handle& handle) noexcept override {
    const auto lock = call();
    std::byte* base = nullptr;
    std::memcpy(&base, handle.data(), sizeof base);
    if (seen.refuses_opens)
      return nullptr;
    ++seen.opens;
    ++seen.open_now;
    const block& theirs = blocks.at(base);
    return map(drivers::descriptor::copy_of(theirs.file.get()), theirs.content.bytes().size(),
               false);
  }

  void close(void* opened) noexcept override {
    const auto lock = call();
    --seen.open_now;
    blocks.erase(static_cast<std::byte*>(opened));
  }

  std::optional<exported_pages>
  export_dma_buf(std::span<const std::byte> memory) noexcept override {
    const auto lock = call();
    const block& whole = *find(memory.data());
    return exported_pages{
        ::dup(whole.file.get()),
        static_cast<std::uint64_t>(memory.data() - whole.addresses.bytes().data())};
  }

  std::byte* reach(const void* address) {
    const std::lock_guard lock{mutex};
    auto* const byte = static_cast<std::byte*>(const_cast<void*>(address));
    const block* const found = find(address);
    return found == nullptr || found->is_pinned
               ? byte
               : found->content.bytes().data() + (byte - found->addresses.bytes().data());
  }

  static void run(stream_state& stream, std::uint64_t until) {
    for (; stream.done < until; ++stream.done, stream.work.pop_front())
      stream.work.front()();
  }

  struct block {
    drivers::descriptor file;
    drivers::mapping addresses;
    drivers::mapping content;
    int device;
    bool is_pinned;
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

  std::unique_lock<std::recursive_mutex> call() {
    ++seen.calls;
    return std::unique_lock{mutex};
  }

  void note(bool holds, const char* otherwise) {
    if (!holds)
      violations.emplace_back(otherwise);
  }

  static stream_state& current_stream(void* stream) {
    if (static_cast<stream_state*>(stream)->device != current())
      throw gpu_failure{"invalid resource handle"};
    return *static_cast<stream_state*>(stream);
  }

  const block* find(const void* address) const {
    const auto after = blocks.upper_bound(static_cast<const std::byte*>(address));
    const block* const before = after != blocks.begin() ? &std::prev(after)->second : nullptr;
    return before != nullptr && address < std::to_address(before->addresses.bytes().end())
               ? before
               : nullptr;
  }

  void* map(drivers::descriptor file, std::size_t bytes, bool pinned) {
    drivers::mapping addresses{file, 0, bytes, pinned ? PROT_READ | PROT_WRITE : PROT_NONE};
    drivers::mapping content{file, 0, bytes, PROT_READ | PROT_WRITE};
    std::byte* const base = addresses.bytes().data();
    blocks.emplace(
        base, block{std::move(file), std::move(addresses), std::move(content), current(), pinned});
    return base;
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

  address_space kind_;
  std::list<stream_state> streams_;
};

test_runtime::test_runtime(address_space kind)
    : state_{std::make_shared<state>(kind)}, gpus_{std::make_shared<drivers::gpu>(state_)} {}

test_runtime::~test_runtime() {
  const bool is_last = gpus_.use_count() == 1;
  gpus_.reset();
  for (const std::string& violation : state_->violations)
    FAIL_CHECK(violation);
  CHECK(is_last);
  CHECK(state_->blocks.empty());
}

test_runtime::books& test_runtime::seen() const noexcept {
  return state_->seen;
}

std::byte* test_runtime::reach(const void* address) const {
  return state_->reach(address);
}

int& test_runtime::current() {
  thread_local int device = 0;
  return device;
}

gpu_stream test_runtime::make_closed_stream() const {
  const drivers::device_scope on{*state_, 0};
  auto* const made = static_cast<state::stream_state*>(state_->make_stream());
  made->is_closed = true;
  return reinterpret_cast<CUstream_st*>(made);
}

void test_runtime::open(gpu_stream stream) const {
  const std::lock_guard lock{state_->mutex};
  static_cast<state::stream_state*>(stream.handle())->is_closed = false;
}

void test_runtime::enqueue(gpu_stream stream, std::function<void()> work) const {
  const std::lock_guard lock{state_->mutex};
  static_cast<state::stream_state*>(stream.handle())->work.push_back(std::move(work));
}

void test_runtime::return_early_from(std::function<void()> work) const {
  const std::lock_guard lock{state_->mutex};
  state_->early_returns.push_back(std::move(work));
}

void test_runtime::synchronize(gpu_stream stream) const {
  const std::lock_guard lock{state_->mutex};
  auto& all = *static_cast<state::stream_state*>(stream.handle());
  state::run(all, all.done + all.work.size());
}

} // namespace troupe::test
