#include "tests/support/test_device.hpp"

#include <doctest/doctest.h>

namespace troupe::test {

test_runtime::test_runtime(address_space kind)
    : state_{std::make_shared<test_gpu_runtime>(kind == address_space::hip)},
      gpus_{std::make_shared<drivers::gpu>(state_)} {}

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
  return test_gpu_runtime::current();
}

gpu_stream test_runtime::make_closed_stream() const {
  const drivers::device_scope on{*state_, 0};
  auto* const made = static_cast<test_gpu_runtime::stream_state*>(state_->make_stream());
  made->is_closed = true;
  return reinterpret_cast<CUstream_st*>(made);
}

void test_runtime::open(gpu_stream stream) const {
  const std::lock_guard lock{state_->mutex};
  static_cast<test_gpu_runtime::stream_state*>(stream.handle())->is_closed = false;
}

void test_runtime::enqueue(gpu_stream stream, std::function<void()> work) const {
  const std::lock_guard lock{state_->mutex};
  static_cast<test_gpu_runtime::stream_state*>(stream.handle())->add(std::move(work));
}

void test_runtime::return_early_from(std::function<void()> work) const {
  const std::lock_guard lock{state_->mutex};
  state_->early_returns.push_back(std::move(work));
}

void test_runtime::synchronize(gpu_stream stream) const {
  std::unique_lock lock{state_->mutex};
  auto& all = *static_cast<test_gpu_runtime::stream_state*>(stream.handle());
  const std::uint64_t end = all.done + all.work.size();
  lock.unlock();
  state_->finish(all, end);
}

} // namespace troupe::test
