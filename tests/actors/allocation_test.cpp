// Counts every call to malloc in the process, the engine's threads included.

#include <atomic>

#include "tests/support/job.hpp"

namespace {

std::atomic<long> allocations = 0;

} // namespace

// These names are the C library's.
// NOLINTBEGIN(clang-diagnostic-reserved-identifier,readability-*)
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
// NOLINTEND(clang-diagnostic-reserved-identifier,readability-*)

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

TEST_CASE("a short active message, a packet and an access to mapped memory allocate nothing") {
  const job ranks{2, {{{"takeover_time", "1s"}}}};
  auto memory = ranks.nodes[1].allocate<std::uint64_t>(1);
  const region exposed = ranks[1].expose(memory);
  const lane target = ranks.lane_of(1);
  const packet_pool pool = target.pool().value();
  ranks[1].on_active("nothing", [](const active_message&) {});
  const auto complete = [&](request pending) {
    do
      target.progress();
    while (!pending.test());
    pending.wait();
  };
  CHECK(allocations_in([&] {
          buffer packet = *pool.take(8);
          complete(ranks[0].send_active(1, "nothing", 0, packet));
          complete(ranks[0].put(exposed.key(), 0, packet));
          complete(ranks[0].fetch_add(exposed.key(), 0, 1));
        }) < 10); // The few refunds may need a new operation.
}

TEST_CASE("the count sees the allocations of CAF's mailboxes") {
  CHECK(allocations_between(1, "mailbox") > 10'000);
}

} // namespace
} // namespace troupe::test
