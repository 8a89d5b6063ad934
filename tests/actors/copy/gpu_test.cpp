#include <cmath>
#include <deque>
#include <random>

#include "drivers/gpu/kernel_box.hpp"
#include "tests/support/arrays.hpp"
#include "tests/support/rdma.hpp"
#include "tests/support/wired_job.hpp"

namespace troupe::test {
namespace {

using shared_gpu = std::shared_ptr<drivers::gpu>;
using words64 = std::vector<std::uint64_t>;

/// The job is destroyed before the runtime, which then checks that no memory is left.
struct gpu_job {
  template <class T>
  device_array<T> upload(const std::vector<T>& values, int device = 0, bool pinned = false) const {
    return {runtime.gpus(), values, device, pinned};
  }

  test_runtime runtime;
  test_runtime::books& seen = runtime.seen();
  job ranks{2};
};

// The next three checks run on the test device, and on a real GPU.

void check_gpu_copies(const shared_gpu& gpus) {
  const job ranks{2};
  std::mt19937 random{7};
  // Each end is in host memory, in pinned memory, or on the first or the last device.
  for (int round = 0; round < 128; ++round) {
    random_copy copy{random, round % 13 == 0 ? 70'000 : 1 + random() % 1500};
    INFO(
        fmt::format("round {}, counts {}, sums {}", round, fmt::join(copy.counts, " "), copy.sums));
    const int from = round % 4;
    const int to = round / 4 % 4;
    const device_array in{gpus, copy.source, from == 3 ? gpus->devices() - 1 : 0, from == 1};
    const device_array out{gpus, copy.destination, to == 3 ? gpus->devices() - 1 : 0, to == 1};
    const group& owner = ranks[round / 16 % 2];
    const region exposed = to == 0 ? owner.expose(copy.destination) : owner.expose(out.span());
    finish(copy.start(ranks[0], from == 0 ? view{copy.source} : view{in.span()},
                      view<std::uint64_t>{exposed.key()}));
    REQUIRE(((to == 0 ? copy.destination : out.values()) == copy.expected));
  }
  using triple = std::array<char, 3>;
  const device_array odd{gpus, std::vector<triple>(1001)};
  finish(ranks[0].fill(view{odd.span()}.strided({{10, 100}, {99, 1}}, 1), {'a', 'b', 'c'}));
  CHECK(std::ranges::count(odd.values(), triple{'a', 'b', 'c'}) == 990);
}

template <class... Types>
void check_gpu_reductions(const shared_gpu& gpus) {
  const job ranks{1};
  const auto check = [&]<class T>(T* /*type*/) {
    std::mt19937_64 random{sizeof(T)};
    std::array<std::vector<T>, 2> operands;
    for (std::vector<T>& each : operands)
      std::generate_n(std::back_inserter(each), 300, [&] {
        if constexpr (std::integral<T>)
          return static_cast<T>(random());
        else
          return static_cast<T>(static_cast<float>(random() % 20'000) / 97 - 100);
      });
    for (const reduction how : {sum, product, min, max, bit_and, bit_or, bit_xor}) {
      if (how >= bit_and && !std::integral<T>)
        continue;
      const device_array out{gpus, operands[0]};
      finish(ranks[0].copy(operands[1], out.span(), how));
      const auto expected = ranks[0].copy(operands[1], std::vector{operands[0]}, how).take();
      CHECK(same(detail::bytes_of(out.values()), detail::bytes_of(expected)));
    }
  };
  (check(static_cast<Types*>(nullptr)), ...);
}

void check_gpu_messages(const shared_gpu& gpus) {
  const job ranks{2};
  for (const std::size_t count : {4U, 5000U, 400'000U}) {
    CAPTURE(count);
    const auto values = counting<std::uint64_t>(count, 1);
    const device_array in{gpus, values};
    for (const int to : {0, 1}) {
      const device_array out{gpus, words64(count)};
      request sent = ranks[0].send(to, 0, in.span());
      finish(ranks[to].recv(0, 0, out.span()));
      finish(sent);
      CHECK((out.values() == values));
    }
    request sent = ranks[0].send(1, 0, strided(in.span(), {{count / 2, 2}}));
    const device_array spread{gpus, words64(count)};
    finish(ranks[1].recv(0, 0, strided(spread.span(), {{2, 1}, {count / 4, 4}})));
    CHECK(spread.values()[count - 3] == count - 1);

    const region exposed = ranks[1].expose(spread.span());
    finish(ranks[0].put(exposed.key(), 0, in.span()));
    finish(ranks[0].flush(1));
    CHECK((ranks[0].get(exposed.key(), 0, words64(count)).take() == values));

    const std::string handler = fmt::format("{} words", count);
    completion_queue arrivals{ranks.lane_of(1)};
    ranks[1].on_active(handler, arrivals);
    finish(ranks[0].send_active(1, handler, 0, in.span()));
    CHECK(same(arrivals.pop().data, detail::bytes_of(values)));

    request summed = ranks[0].allreduce(in.span(), sum);
    finish(ranks[1].allreduce(spread.span(), sum));
    finish(summed);
    CHECK(in.values().back() == 2 * count);
  }
}

void check_on(const shared_gpu& gpus) {
  check_gpu_copies(gpus);
  check_gpu_reductions<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                       std::uint32_t, std::int64_t, std::uint64_t, float, double, float16,
                       bfloat16>(gpus);
  check_gpu_messages(gpus);
}

/// Why this machine has no real GPU; empty if it has.
std::string why_no_gpu() {
  try {
    return drivers::gpu::installed() != nullptr ? "" : "null";
  } catch (const error& failure) {
    return failure.what();
  }
}

TEST_CASE("on the test device: copies, reductions and messages are right") {
  const test_runtime runtime;
  test_runtime::current() = 1;
  check_on(runtime.gpus());
  CHECK(std::exchange(test_runtime::current(), 0) == 1);
  CHECK(runtime.seen().kernels > 100);
}

TEST_CASE("on a GPU: copies, reductions and messages are right") {
  SKIP_UNLESS(why_no_gpu().empty(), "this machine has no GPU");
  check_on(drivers::gpu::installed());
}

TEST_CASE("with gpu_direct, a NIC that cannot reach a device still moves its data" *
          doctest::test_suite("drivers")) {
  const test_runtime runtime;
  const auto values = counting<std::uint64_t>(100'000);
  const device_array in{runtime.gpus(), values};
  for (const char* protocol : {"read", "write"}) {
    const job ranks{
        2,
        {{{"drivers", wants_rdma() ? "verbs" : "ofi"},
          {"ofi_provider_name", fabric_profile() != nullptr ? fabric_profile() : "auto"},
          {"interface", fabric_profile() != nullptr || wants_rdma() ? "all" : "lo"},
          {"rdv_protocol", protocol},
          {"gpu_direct", "on"}}}};
    const device_array out{runtime.gpus(), words64(values.size())};
    request sent = ranks[0].send(1, 0, in.span());
    CHECK((ranks[1].recv(0, 0, words64(values.size())).take() == values));
    const region exposed = ranks[1].expose(out.span());
    finish(ranks[0].copy(in.span(), view<std::uint64_t>{exposed.key()}));
    CHECK((out.values() == values));
  }
}

TEST_CASE("a copy goes straight from device to device through drivers that take such pointers") {
  const test_device gpu{address_space::cuda, 2 * large};
  const auto network = std::make_shared<test_network>(capabilities{.supports_cuda = true},
                                                      rail_traits{.reads = true}, &gpu);
  const wired_job wired{wired_job::rails{network}};
  std::ranges::copy(pattern(large), gpu.content().begin());
  const region exposed = wired.ranks[1].expose(gpu.span(large, large));
  CHECK(route_of(wired.ranks[0].plan_copy(gpu.span(0, large), view<std::byte>{exposed.key()})) ==
        "network send");
  finish(wired.ranks[0].copy(gpu.span(0, large), view<std::byte>{exposed.key()}));
  CHECK(same(gpu.content().last(large), pattern(large)));
  CHECK(network->seen().device_pointers != 0);
}

TEST_CASE("without a GPU, asking for one is a clear error") {
  SKIP_UNLESS(!why_no_gpu().empty(), "this machine has a GPU");
  const job ranks{1};
  int number = 0;
  const gpu_stream standard{static_cast<CUstream_st*>(nullptr)};
  for (const error& why : {thrown_by([&] { device_span(&number, 1); }),
                           failure_of(ranks[0].send(0, 0, value(number), {.stream = standard})),
                           failure_of(ranks[0].barrier({.stream = standard})),
                           failure_of(ranks[0].fill(value(number), 1, {.stream = standard}))}) {
    CHECK(why.code() == errc::gpu_failed);
    CHECK_HAS(why.what(), "this machine has no GPU that Troupe can use (CUDA: ");
  }
}

TEST_CASE_FIXTURE(
    gpu_job, "routes stage through pinned memory, pack with kernels, and open a peer's memory") {
  words64 host(1 << 21);
  const auto first = upload(host);
  const auto second = upload(host, 1);
  const auto theirs = upload(host);
  const region exposed = ranks[1].expose(theirs.span());
  const view<std::uint64_t> remote{exposed.key()};
  const std::vector<dimension> sparse{{1 << 20, 2}};
  CHECK(route_of(ranks[0].plan_copy(host, first.span())) == "memcpy copy, gpu upload");
  CHECK(route_of(ranks[0].plan_copy(first.span(), second.span())) == "gpu peer");
  CHECK(
      route_of(ranks[0].plan_copy(strided(first.span(), sparse), strided(second.span(), sparse))) ==
      "gpu copy, gpu peer, gpu copy");
  CHECK(route_of(ranks[0].plan_copy(first.span(), remote)) == "gpu ipc");
  seen.refuses_shares = true;
  CHECK(route_of(ranks[0].plan_copy(first.span(), remote)) == "gpu download, shm send, gpu upload");
}

TEST_CASE_FIXTURE(
    gpu_job,
    "a long device message is opened or pipelined, and never blocks a thread or frees memory") {
  const auto values = counting<std::uint64_t>(2'000'000);
  const auto in = upload(values);
  const auto send = [&] {
    const auto out = upload(words64(values.size()));
    const std::pair before{seen.waits.load(), seen.frees.load()};
    request sent = ranks[0].send(1, 0, in.span());
    finish(ranks[1].recv(0, 0, out.span()));
    finish(sent);
    CHECK(std::pair{seen.waits.load(), seen.frees.load()} == before);
    CHECK((out.values() == values));
  };
  SUBCASE("opened") {
    send();
    CHECK(seen.opens == 1);
  }
  SUBCASE("pipelined") {
    seen.refuses_opens = true;
    send();
    CHECK(seen.most_in_flight > 1);
    seen.refuses_opens = false;
    send();
    CHECK(seen.opens == 0);
  }
}

TEST_CASE("a peer's device memory stays mapped, until it is allocated anew or has long been idle") {
  const test_runtime runtime;
  const auto send = [&](const job& ranks, const device_array<std::uint64_t>& in) {
    const device_array out{runtime.gpus(), words64(in.values().size())};
    request sent = ranks[0].send(1, 0, in.span());
    finish(ranks[1].recv(0, 0, out.span()));
    finish(sent);
    CHECK((out.values() == in.values()));
  };
  {
    const job ranks{2, {{{"gpu_ipc_idle_time", "1h"}}}};
    for (const int round : {1, 2, 3}) {
      // Each round's array gets the address, and so the IPC handle, of the last round's.
      const device_array in{runtime.gpus(), words64(1'000'001, static_cast<std::uint64_t>(round))};
      for (int repeat = 0; repeat < 3; ++repeat)
        send(ranks, in);
      CHECK(runtime.seen().opens == round);
    }
    CHECK(runtime.seen().open_now <= 2);
  }
  CHECK(runtime.seen().open_now == 0);

  const job ranks{2, {{{"gpu_ipc_idle_time", "20ms"}}}};
  send(ranks, device_array{runtime.gpus(), words64(1'000'000, 4)});
  for (const auto limit = std::chrono::steady_clock::now() + patience;
       runtime.seen().open_now != 0 && std::chrono::steady_clock::now() < limit;)
    std::this_thread::yield();
  CHECK(runtime.seen().open_now == 0);
}

TEST_CASE_FIXTURE(gpu_job, "transfers leave a graph's capture alone, and refuse to wait for it") {
  const auto values = counting<std::uint64_t>(1'000'000);
  const auto in = upload(values);
  const auto out = upload(words64(values.size()));
  const gpu_stream stream = runtime.make_closed_stream();
  seen.captured = stream.handle();
  request sent = ranks[0].send(1, 0, in.span());
  finish(ranks[1].recv(0, 0, out.span()));
  finish(sent);
  request summed = ranks[0].allreduce(in.span(), sum);
  finish(ranks[1].allreduce(out.span(), sum));
  finish(summed);
  for (const bool waits : {false, true})
    CHECK_HAS(failure_of(ranks[0].send(1, 0, in.span(), {.stream = stream, .stream_waits = waits}))
                  .what(),
              "captured into a graph");
  seen.captured = nullptr;
  CHECK(out.values().back() == 2 * values.back());
}

TEST_CASE_FIXTURE(gpu_job, "a stream can wait for a send and for a receive") {
  for (const std::size_t count : {1U, 5000U, 300'000U}) {
    CAPTURE(count);
    const auto out = upload(words64(count, 1));
    const auto in = upload(words64(count + 1, 2));
    const auto last_of = [&](const device_array<std::uint64_t>& array) {
      return runtime.reach(detail::placement_of(array.span()).base + 8 * (count - 1));
    };
    const gpu_stream stream = runtime.make_closed_stream();
    runtime.enqueue(stream, [&] { *last_of(out) = std::byte{3}; });
    request sent = ranks[0].send(1, 0, out.span(), {.stream = stream, .stream_waits = true});
    runtime.enqueue(stream, [&] { *last_of(out) = std::byte{4}; });
    request received = ranks[0].recv(1, 0, in.span(), {.stream = stream, .stream_waits = true});
    std::atomic<std::byte> seen_by_stream{};
    runtime.enqueue(stream, [&] { seen_by_stream = *last_of(in); });
    runtime.open(stream);

    words64 echoed = ranks[1].recv_new<words64>(0, 0).take();
    CHECK(echoed.back() == 3);
    CHECK(seen_by_stream == std::byte{});
    echoed.back() = 5;
    finish(ranks[1].send(0, 0, echoed));
    runtime.synchronize(stream);
    CHECK(seen_by_stream == std::byte{5});
    finish(sent);
    CHECK(finish(received).bytes == 8 * count);
    CHECK(in.values().back() == 2);
  }
}

TEST_CASE_FIXTURE(gpu_job, "a stream goes on when the receive that it waits for fails") {
  const auto in = upload(words64{2});
  const gpu_stream stream = runtime.make_closed_stream();
  runtime.open(stream);
  request late =
      ranks[0].recv(1, 0, in.span(), {.deadline = 1ms, .stream = stream, .stream_waits = true});
  request withdrawn = ranks[0].recv(1, 0, in.span(), {.stream = stream, .stream_waits = true});
  CHECK(withdrawn.cancel());
  runtime.synchronize(stream);
  CHECK(failure_of(late).code() == errc::timed_out);
  CHECK(in.values() == words64{2});
}

TEST_CASE("collectives on a device's memory block no thread, and long ones reduce on the device") {
  const test_runtime runtime;
  constexpr std::size_t size = 3;
  for (const char* const is_aware : {"on", "off"}) {
    const job ranks{size, {{{"gpu_aware", is_aware}}}};
    for (const std::size_t block : {1U, 3000U, 100'001U}) {
      INFO(block, " words with gpu_aware ", std::string{is_aware});
      // The last rank's operands are on the host.
      std::deque<device_array<std::uint64_t>> arrays;
      std::array<words64, 2> on_host;
      const auto run = [&](auto call) {
        arrays.clear();
        on_host = {counting<std::uint64_t>(size * block, size - 1), words64(size * block)};
        for (std::uint64_t rank = 0; rank + 1 < size; ++rank) {
          arrays.emplace_back(runtime.gpus(), counting<std::uint64_t>(size * block, rank));
          arrays.emplace_back(runtime.gpus(), words64(size * block));
        }
        const int waits = runtime.seen().waits;
        std::array pending{request{call(ranks[0], arrays[0].span(), arrays[1].span())},
                           request{call(ranks[1], arrays[2].span(), arrays[3].span())},
                           request{call(ranks[2], on_host[0], on_host[1])}};
        std::ranges::for_each(pending, [](request& each) { finish(each); });
        CHECK(runtime.seen().waits == waits);
      };
      const std::uint64_t last = size * block - 1;
      const int kernels = runtime.seen().kernels;
      run([](const group& all, auto&& in, auto&& out) { return all.allreduce(in, out, sum); });
      CHECK((runtime.seen().kernels > kernels) ==
            (block > 100'000 && is_aware == std::string{"on"}));
      CHECK(arrays[1].values().back() == 3 * last + 3);
      CHECK((arrays[3].values() == on_host[1]));
      run([](const group& all, auto&& in, auto&& /*out*/) { return all.scan(in, max); });
      CHECK(arrays[2].values().back() == last + 1);
      run([](const group& all, auto&& in, auto&& /*out*/) { return all.broadcast(1, in); });
      CHECK((arrays[0].values() == counting<std::uint64_t>(size * block, 1)));
      CHECK((arrays[0].values() == on_host[0]));
      run([](const group& all, auto&& in, auto&& out) { return all.alltoall(in, out); });
      CHECK(arrays[3].values().front() == block);
      CHECK(arrays[3].values().back() == 2 * block + 1);
      run([](const group& all, auto&& in, auto&& out) { return all.reduce(1, in, out, min); });
      CHECK((arrays[3].values() == counting<std::uint64_t>(size * block)));
    }
  }
}

TEST_CASE_FIXTURE(gpu_job, "a collective on two kinds of memory blocks no thread") {
  const auto first = upload(words64{1, 2});
  const auto second = upload(words64{0, 0}, 1);
  const auto pinned = upload(words64{10, 20}, 0, true);
  const auto result = upload(words64{0, 0});
  words64 spaced{100, 0, 200, 0};
  const auto sum_up = [&](auto&& in, auto&& out, auto&& their_in, auto&& their_out) {
    const int waits = seen.waits;
    request ours = ranks[0].allreduce(in, out, sum);
    finish(ranks[1].allreduce(their_in, their_out, sum));
    finish(ours);
    CHECK(seen.waits == waits);
  };
  sum_up(first.span(), second.span(), pinned.span(), result.span());
  CHECK(second.values() == words64{11, 22});
  CHECK(result.values() == words64{11, 22});
  sum_up(strided(spaced, {{2, 2}}), result.span(), second.span(), pinned.span());
  CHECK(result.values() == words64{111, 222});
  CHECK(pinned.values() == words64{111, 222});
  sum_up(first.span(), strided(spaced, {{2, 2}}), pinned.span(), second.span());
  CHECK(spaced == words64{112, 0, 224, 0});
  CHECK(second.values() == words64{112, 224});
}

TEST_CASE_FIXTURE(gpu_job, "host buffers never cost a call of the runtime") {
  const auto used = upload(words64(9));
  finish(ranks[0].fill(used.span(), 1));
  const int calls = seen.calls;
  check_transfer(ranks[0], ranks[1], large);
  words64 theirs(200'000);
  const region exposed = ranks[1].expose(theirs);
  finish(ranks[0].copy(words64(100'000), view<std::uint64_t>{exposed.key()}.strided({{100'000, 2}}),
                       sum));
  CHECK(seen.calls == calls);
}

TEST_CASE_FIXTURE(
    gpu_job, "operations wait for their stream without blocking, and later ones keep their place") {
  const auto data = upload(words64{0});
  const auto landing = upload(words64{0});
  const auto got = upload(words64{0});
  words64 theirs{0, 6};
  const region exposed = ranks[1].expose(theirs);
  const gpu_stream stream = runtime.make_closed_stream();
  runtime.enqueue(stream,
                  [&] { *runtime.reach(detail::placement_of(data.span()).base) = std::byte{5}; });
  const int waits = seen.waits;
  std::vector<request> pending;
  pending.push_back(ranks[0].send(1, 0, data.span(), {.stream = stream}));
  pending.push_back(ranks[0].multicast({1}, 0, words64{2}));
  pending.push_back(ranks[0].send(1, 0, words64{3}));
  pending.push_back(ranks[0].recv(1, 0, landing.span(), {.stream = stream}));
  pending.push_back(ranks[0].put(exposed.key(), 0, data.span(), {.stream = stream}));
  pending.push_back(ranks[0].get(exposed.key(), 8, got.span(), {.stream = stream}));
  pending.push_back(ranks[0].flush(1));
  auto copied = ranks[0].copy(data.span(), words64(1), {.stream = stream});
  auto later = ranks[0].recv_new<words64>(1, 0);
  auto summed = ranks[0].allreduce(data.span(), words64(1), sum, {.stream = stream});
  pending.push_back(ranks[0].barrier());
  pending.push_back(ranks[1].allreduce(words64{10}, sum));
  pending.push_back(ranks[1].barrier());
  CHECK(ranks[0].send(1, 0, data.span(), {.stream = stream}).cancel());
  CHECK(failure_of(ranks[0].recv(1, 0, data.span(), {.deadline = 1ms, .stream = stream})).code() ==
        errc::timed_out);
  finish(ranks[1].send(0, 0, words64{7}));
  finish(ranks[1].send(0, 0, words64{8}));
  catch_up(ranks[1], ranks[0]);
  CHECK(std::ranges::none_of(pending, &request::test));
  CHECK(seen.waits == waits);

  runtime.open(stream);
  for (request& each : pending)
    finish(each);
  for (const std::uint64_t expected : {5U, 2U, 3U})
    CHECK(ranks[1].recv_new<words64>(0, 0).take() == words64{expected});
  CHECK(words64{landing.values()[0], later.take()[0], theirs[0], got.values()[0], copied.take()[0],
                summed.take()[0]} == words64{7, 8, 5, 6, 5, 15});
}

TEST_CASE_FIXTURE(gpu_job, "a stream can wait for a local copy") {
  const auto in = upload(counting<std::uint64_t>(1'000'000), 0, true);
  const auto out = upload(words64(1'000'000));
  const gpu_stream stream = runtime.make_closed_stream();
  request copied = ranks[0].copy(in.span(), out.span(), {.stream = stream, .stream_waits = true});
  std::uint64_t last = 0;
  runtime.enqueue(stream, [&] {
    std::memcpy(&last, runtime.reach(detail::placement_of(out.span()).base + 7'999'992), 8);
  });
  finish(ranks[0].copy(in.span(), upload(words64(1'000'000)).span()));
  CHECK_FALSE(copied.test());
  runtime.open(stream);
  runtime.synchronize(stream);
  CHECK(last == 999'999);
  finish(copied);
  const error why = failure_of(
      ranks[0].copy(words64(1'000'000), out.span(), {.stream = stream, .stream_waits = true}));
  CHECK(why.code() == errc::no_route);
  CHECK_HAS(why.what(), "use device or pinned memory");
  const auto elsewhere = upload(words64(1'000'000), 1);
  CHECK_HAS(failure_of(ranks[0].copy(out.span(), elsewhere.span(),
                                     {.stream = stream, .stream_waits = true}))
                .what(),
            "on GPU 1: stream_waits needs this to be the current device");
}

TEST_CASE_FIXTURE(gpu_job, "exhausted memory and a failing device fail a request with the cause") {
  const words64 values(200'000, 4);
  const auto out = upload(words64(values.size()));
  seen.is_full = true;
  const error full = failure_of(ranks[0].copy(values, out.span()));
  CHECK(full.code() == errc::out_of_memory);
  CHECK_HAS(full.what(), "rank 0 cannot allocate 2 MiB of pinned memory: it is exhausted");
  request sent = ranks[1].send(0, 0, values);
  finish(ranks[0].recv(1, 0, out.span()));
  CHECK((out.values() == values));
  seen.is_full = false;

  seen.fails_work = true;
  CHECK_HAS(failure_of(ranks[0].copy(values, out.span())).what(),
            "has a failure on GPU 0: the test device has failed");
  finish(ranks[1].send(0, 0, words64(1)));
  CHECK(failure_of(ranks[0].recv(1, 0, out.span())).code() == errc::gpu_failed);
  seen.fails_work = false;
  const auto one = upload(words64(1));
  const auto many = upload(values);
  seen.fails_work = true;
  CHECK(failure_of(ranks[0].send(1, 0, one.span())).code() == errc::gpu_failed);
  sent = ranks[0].send(1, 0, many.span());
  CHECK(failure_of(ranks[1].recv(0, 0, words64(values.size()))).code() == errc::gpu_failed);
  CHECK(failure_of(sent).code() == errc::gpu_failed);
  seen.fails_work = false;
  finish(ranks[0].copy(values, out.span()));
  CHECK_HAS(thrown_by([&] { drivers::place_on(runtime.gpus(), detail::bytes_of(values)); }).what(),
            "pass host memory as a range");
}

TEST_CASE_FIXTURE(gpu_job,
                  "a device that fails gives an error at both ends, and never wrong bytes") {
  const words64 values(100'000, 7);
  const auto expect_failure = [](request pending) {
    CHECK(failure_of(pending).code() == errc::gpu_failed);
  };
  for (const std::size_t count : {1UL, 5000UL, 8192UL, values.size()}) {
    CAPTURE(count);
    for (const bool is_full : {false, true}) {
      seen.fails_work = seen.is_full = false;
      const auto read = upload(values);
      const auto sent = upload(words64(count));
      const auto written = upload(values);
      const job pair{2};
      const region readable = pair[1].expose(read.span());
      const region writable = pair[1].expose(written.span());
      words64 landing(2 * count);
      seen.fails_work = true;
      seen.is_full = is_full;
      expect_failure(pair[0].get(readable.key(), 0, words64(count)));
      request received = pair[0].recv(1, 0, strided(landing, {{count, 2}}));
      expect_failure(pair[1].send(0, 0, sent.span()));
      if (!received.cancel())
        expect_failure(std::move(received));
      // A put that has ended at its origin by then leaves the failure to the flush.
      std::error_code early;
      pair[0].put(writable.key(), 0, words64(count)).wait(early);
      CHECK((early ? early : failure_of(pair[0].flush(1)).code()) == errc::gpu_failed);
    }
  }
}

TEST_CASE_FIXTURE(gpu_job, "a send sees what a call that has returned early writes to a device") {
  const auto memory = runtime.gpus()->allocate(0, false, 8);
  runtime.return_early_from([&] { std::memset(runtime.reach(memory.get()), 1, 8); });
  const layout span{drivers::place_on(runtime.gpus(), {static_cast<std::byte*>(memory.get()), 8})};
  finish(ranks[0].send(1, 0, span));
  CHECK(ranks[1].recv_new<words64>(0, 0).take() == words64{0x0101'0101'0101'0101});
}

TEST_CASE("kernels that reduce into the same words at once lose no update") {
  constexpr int rounds = 20'000;
  struct alignas(8) {
    double wide = 0;
    std::array<std::uint16_t, 4> narrow{};
  } totals;
  const auto add = [&] {
    for (std::size_t round = 0; round < rounds; ++round) {
      drivers::reduce_by{sum}(totals.wide, 1.0);
      drivers::reduce_by{sum}(totals.narrow.at(1 + round % 2), std::uint16_t{1});
    }
  };
  { const std::array<std::jthread, 2> streams{std::jthread{add}, std::jthread{add}}; }
  CHECK(totals.wide == 2 * rounds);
  CHECK(totals.narrow == std::array<std::uint16_t, 4>{0, rounds, rounds, 0});
  float greatest = -0.0F;
  drivers::reduce_by{max}(greatest, 0.0F);
  CHECK_FALSE(std::signbit(greatest));
  drivers::reduce_by{max}(greatest, NAN);
  drivers::reduce_by{max}(greatest, 1.0F);
  CHECK(std::isnan(greatest));
}

} // namespace
} // namespace troupe::test
