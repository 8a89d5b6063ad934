#include "cli/check/exercises.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include <fmt/format.h>

#include "cli/pair_timing.hpp"
#include "drivers/gpu/gpu.hpp"
#include "protocols/quantities.hpp"

namespace troupe::cli {
namespace {

using bytes = std::vector<std::byte>;

constexpr std::chrono::seconds patience{10};

/// A deadline in the options would keep a long message from its usual path.
void finish(request& pending, std::string_view what) {
  if (!pending.wait_for(patience))
    throw std::runtime_error{
        fmt::format("{} has not ended within {}", what, protocols::format_duration(patience))};
  pending.wait();
}

void finish(request&& pending, std::string_view what) {
  finish(pending, what);
}

bytes pattern_of(int rank, std::size_t size) {
  std::mt19937_64 random{size + static_cast<std::uint64_t>(rank)};
  std::vector<std::uint64_t> words(size / sizeof(std::uint64_t) + 1);
  std::ranges::generate(words, std::ref(random));
  const auto all = std::as_bytes(std::span{words}).first(size);
  return {all.begin(), all.end()};
}

void require_same(const layout& memory, std::span<const std::byte> expected,
                  std::string_view what) {
  bytes found(expected.size());
  memory.gather(0, found);
  if (!expected.empty() && std::memcmp(found.data(), expected.data(), expected.size()) != 0)
    throw std::runtime_error{
        fmt::format("{} has wrong data, first at byte {}", what,
                    std::ranges::mismatch(found, expected).in1 - found.begin())};
}

int next_of(const group& ring) {
  return (ring.rank() + 1) % ring.size();
}

int previous_of(const group& ring) {
  return (ring.rank() + ring.size() - 1) % ring.size();
}

/// Inline, eager, announced, and long enough for every rail of a link.
constexpr std::array<std::size_t, 4> sizes{9, 5001, 100'003, timed_bytes / 2};

} // namespace

std::string why_no_gpu() {
  try {
    drivers::gpu::installed();
    return {};
  } catch (const error& failure) {
    return failure.what();
  }
}

std::vector<test_memory> allocate_each_kind(const node& owner, std::optional<int> gpu_rank) {
  const auto plain = std::make_shared<bytes>(timed_bytes);
  const auto shared = std::make_shared<shared_array<std::byte>>(owner.allocate(timed_bytes));
  std::vector<test_memory> all{{"host", *plain, plain}, {"shared", *shared, shared}};
  if (!gpu_rank)
    return all;
  const std::shared_ptr<drivers::gpu>& gpus = drivers::gpu::installed();
  for (const bool pinned : {true, false}) {
    const auto block = gpus->borrow(*gpu_rank % gpus->devices(), pinned, timed_bytes);
    all.push_back({pinned ? "pinned" : "device",
                   device_span(static_cast<std::byte*>(block.get()), timed_bytes), block});
  }
  return all;
}

void verify_messages(const group& ring, const layout& memory) {
  for (const std::size_t size : sizes) {
    const std::string what = fmt::format("a message of {} bytes", size);
    const layout out = memory.part(0, size);
    const layout in = memory.part(timed_bytes / 2, size);
    out.scatter(0, pattern_of(ring.rank(), size));
    in.scatter(0, bytes(size));
    request received = ring.recv(previous_of(ring), size, in);
    finish(ring.send(next_of(ring), size, out), what);
    finish(received, what);
    require_same(in, pattern_of(previous_of(ring), size), what);
  }
}

void verify_accesses(const group& ring, const layout& memory) {
  const layout theirs = memory.part(timed_bytes / 2, timed_bytes / 2);
  region exposed = ring.expose(theirs);
  const region_key own_key = exposed.key();
  region_key key{};
  request told = ring.send(previous_of(ring), 0, value(own_key));
  finish(ring.recv(next_of(ring), 0, value(key)), "a key");
  finish(told, "a key");
  for (const std::size_t size : sizes) {
    const layout near = memory.part(0, size);
    const bytes expected = pattern_of(ring.rank(), size);
    near.scatter(0, expected);
    finish(ring.put(key, 0, near), "a put");
    finish(ring.flush(next_of(ring)), "a flush");
    near.scatter(0, bytes(size));
    finish(ring.get(key, 0, near), "a get");
    require_same(near, expected, fmt::format("a get of {} bytes after their put", size));
  }
  finish(ring.barrier(), "a barrier");
  require_same(theirs, pattern_of(previous_of(ring), theirs.size()), "a region after a put");
  finish(exposed.release(), "the release of a region");
}

void verify_sum(const group& ranks, const layout& memory) {
  for (const std::size_t count : {std::size_t{1}, timed_bytes / 4 / sizeof(std::int64_t)}) {
    std::vector<std::int64_t> values(count, ranks.rank() + 1);
    const layout_of<std::int64_t> operand{memory.part(0, count * sizeof(std::int64_t))};
    operand.scatter(0, std::as_bytes(std::span{values}));
    finish(ranks.allreduce(operand, sum), "an allreduce");
    std::ranges::fill(values, std::int64_t{ranks.size()} * (ranks.size() + 1) / 2);
    require_same(operand, std::as_bytes(std::span{values}), "an allreduce");
  }
}

} // namespace troupe::cli
