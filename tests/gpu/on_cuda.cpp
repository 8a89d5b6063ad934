// A user's program on a real GPU, as two ranks: what only CUDA's own calls can test; or with the
// argument `bench`, the benchmark. Without a GPU it says that it is skipped.

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <thread>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

#include "cli/bench/exercise.hpp"

namespace troupe::test {
namespace {

constexpr std::size_t bytes = 64 << 20;

void require(bool holds, const char* promise) {
  if (!holds)
    throw std::runtime_error{fmt::format("it is not true that {}", promise)};
}

void check(cudaError_t result) {
  if (result != cudaSuccess)
    throw std::runtime_error{cudaGetErrorString(result)};
}

/// Memory of each kind, which lasts as long as the process.
struct memories {
  memories() {
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMalloc(&plain, bytes));
    check(cudaMalloc(&other, bytes));
    check(cudaMallocAsync(&pooled, bytes, stream));
    check(cudaMallocManaged(&managed, bytes));
    check(cudaMallocHost(&pinned, bytes));
    check(cudaStreamSynchronize(stream));
  }

  static layout_of<char> span(void* memory) {
    return device_span(static_cast<char*>(memory), bytes);
  }

  void copy(void* to, const void* from) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
  }

  bool holds(const void* memory, char stamp) {
    copy(host.data(), memory);
    return std::ranges::all_of(host, [&](char each) { return each == stamp; });
  }

  /// Has the stream fill `memory` after a delay, so that a call which fails to wait is caught.
  void set_later(void* memory, char stamp) const {
    check(cudaLaunchHostFunc(
        stream,
        [](void* /*nothing*/) { std::this_thread::sleep_for(std::chrono::milliseconds{50}); },
        nullptr));
    check(cudaMemsetAsync(memory, stamp, bytes, stream));
  }

  cudaStream_t stream = nullptr;
  void* plain = nullptr;
  void* other = nullptr;
  void* pooled = nullptr;
  void* managed = nullptr;
  void* pinned = nullptr;
  std::vector<char> host = std::vector<char>(bytes);
};

void run_stream_tests(const group& world, memories& mine) {
  const int other = 1 - world.rank();
  mine.set_later(mine.plain, static_cast<char>(100 + world.rank()));
  request sent = world.send(other, 0, memories::span(mine.plain),
                            {.stream = mine.stream, .stream_waits = true});
  request received = world.recv(other, 0, memories::span(mine.plain),
                                {.stream = mine.stream, .stream_waits = true});
  require(mine.holds(mine.plain, static_cast<char>(100 + other)),
          "a stream waits for a send and a receive");
  sent.wait();
  received.wait();

  const auto numbers = device_span(static_cast<std::int8_t*>(mine.plain), bytes);
  check(cudaStreamBeginCapture(mine.stream, cudaStreamCaptureModeGlobal));
  world.allreduce(numbers, max).wait();
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(mine.stream, &graph));
  check(cudaGraphDestroy(graph));
  require(mine.holds(mine.plain, 101), "a reduction runs while a graph is captured");

  for (char stamp = 1; stamp < 4; ++stamp) {
    void* fresh = nullptr;
    check(cudaMalloc(&fresh, bytes));
    check(cudaMemset(fresh, stamp, bytes));
    request again = world.send(other, 0, memories::span(fresh));
    world.recv(other, 0, memories::span(mine.other)).wait();
    again.wait();
    require(mine.holds(mine.other, stamp), "memory that is allocated again is mapped again");
    check(cudaFree(fresh));
  }
}

void run_tests(const group& world, memories& mine) {
  int before = 0;
  check(cudaGetDevice(&before));
  char stamp = 0;
  for (void* const from : {mine.plain, mine.pooled, mine.managed, mine.pinned}) {
    for (void* const to : {mine.plain, mine.pooled, mine.managed, mine.pinned}) {
      ++stamp;
      if (world.rank() == 0) {
        mine.set_later(from, stamp);
        world.send(1, 0, memories::span(from), {.stream = mine.stream}).wait();
      } else {
        world.recv(0, 0, memories::span(to)).wait();
        require(mine.holds(to, stamp), "a send waits for its stream, and arrives whole");
      }
    }
  }
  mine.set_later(mine.plain, 99);
  request copied = world.copy(memories::span(mine.plain), memories::span(mine.other),
                              {.stream = mine.stream, .stream_waits = true});
  require(mine.holds(mine.other, 99), "a stream waits for a local copy");
  copied.wait();
  run_stream_tests(world, mine);
  int after = 0;
  check(cudaGetDevice(&after));
  require(after == before, "the current device is kept");
  world.barrier().wait();
}

void run_bench(const group& world, memories& mine) {
  const region exposed = world.expose(memories::span(mine.other));
  const view<char> theirs{world.broadcast(1, std::vector{exposed.key()}).take()[0]};
  const auto row = [](const char* name, auto step) {
    cli::print_plain({name, bytes, bytes / cli::median_batch(step) / 1e3, "GB/s", ""});
  };
  if (world.rank() == 0) {
    const auto device = memories::span(mine.plain);
    const auto pinned = memories::span(mine.pinned);
    row("bare_pageable", [&] { mine.copy(mine.plain, mine.host.data()); });
    row("staged", [&] { world.copy(mine.host, device).wait(); });
    row("bare_pinned", [&] { mine.copy(mine.plain, mine.pinned); });
    row("pinned", [&] { world.copy(pinned, device).wait(); });
    row("bare_device", [&] { mine.copy(mine.other, mine.plain); });
    row("ipc", [&] { world.copy(device, theirs).wait(); });
  }
  world.barrier().wait();
}

} // namespace
} // namespace troupe::test

int main(int argc, char** argv) {
  using namespace troupe::test;
  ::setenv("CUDA_MODULE_LOADING", "EAGER", 1); // For a receive that its stream waits for.
  const troupe::node node;
  const troupe::group world = node.world();
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    if (world.rank() == 0)
      fmt::print("SKIPPED: this machine has no GPU\n");
    return 77;
  }
  try {
    require(world.size() == 2, "there are two ranks");
    check(cudaSetDevice(world.rank() % devices));
    memories mine;
    argc > 1 && std::string_view{argv[1]} == "bench" ? run_bench(world, mine)
                                                     : run_tests(world, mine);
  } catch (const std::exception& failure) {
    fmt::print(stderr, "on_cuda: {}\n", failure.what());
    node.abort(1);
  }
}
