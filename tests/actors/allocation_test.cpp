// Counts every call to malloc in the process, the engine's threads included.

#include <atomic>

#include "tests/support/job.hpp"

namespace {

std::atomic<long> allocations = 0;

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): these names are the C library's.
extern "C" {

void* __libc_malloc(std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)

namespace troupe::test {
namespace {

/// The allocations of 10,000 calls of `step`, once as many have warmed up the pools.
template <class Step>
long allocations_in(Step step) {
  long before = 0;
  for (int call = 0; call < 20'000; ++call) {
    if (call == 10'000)
      before = allocations;
    step();
  }
  return allocations - before;
}

/// Exchanges expected, unexpected and wildcard messages, and enters a barrier.
long allocations_between(int last, const char* delivery) {
  const job ranks{last + 1, {{{"delivery", delivery}, {"takeover_time", "1s"}}}};
  const group& from = ranks[0];
  const group& to = ranks[last];
  bytes out(8);
  bytes in(4096);
  const auto complete = [](request first, request second) {
    for (bool done = false; !done; done = second.test() && done)
      done = first.test();
    wait_all(first, second);
  };
  return allocations_in([&] {
    request expected = to.recv(0, 1, in);
    request unexpected = from.send(last, 2, in);
    complete(from.send(last, 1, out), std::move(expected));
    complete(std::move(unexpected), to.recv(any_source, any_tag, in));
    complete(from.barrier(), last != 0 ? to.barrier() : request{});
  });
}

TEST_CASE("a small message allocates nothing") {
  CHECK(allocations_between(1, "direct") == 0);
  CHECK(allocations_between(0, "direct") == 0);
}

TEST_CASE("the count sees the allocations of CAF's mailboxes") {
  CHECK(allocations_between(1, "mailbox") > 10'000);
}

} // namespace
} // namespace troupe::test
