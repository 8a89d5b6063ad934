#include <filesystem>
#include <random>

#include "tests/support/arrays.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/wirings.hpp"

namespace troupe::test {
namespace {

using longs = std::vector<std::uint64_t>;
using long_view = view<std::uint64_t>;

/// Each end is the copy initiator's own memory if it can be, half of the time.
void check_random_copy(const job& ranks, std::array<int, 3> parts, std::mt19937& random,
                       std::uint64_t elements) {
  const auto [initiator, source, destination] = parts;
  random_copy copy{random, elements};
  INFO(fmt::format("parts {}, counts {}, sums {}", fmt::join(parts, " "),
                   fmt::join(copy.counts, " "), copy.sums));
  const region in = ranks[source].expose(copy.source);
  const region out = ranks[destination].expose(copy.destination);
  finish(copy.start(ranks[initiator],
                    source == initiator && random() % 2 == 0 ? long_view{copy.source}
                                                             : long_view{in.key()},
                    destination == initiator && random() % 2 == 0 ? long_view{copy.destination}
                                                                  : long_view{out.key()}));
  REQUIRE((copy.destination == copy.expected));
}

TEST_CASE("random copies are right, whichever nodes order them and have their ends") {
  std::mt19937 random{5};
  const job ranks{3};
  for (int round = 0; round < 270; ++round)
    check_random_copy(ranks, {round % 3, round / 3 % 3, round / 9 % 3}, random,
                      round % 28 == 0 ? 300'000 : 1 + random() % 2000);
}

TEST_CASE("copies are right on every driver" * doctest::test_suite("drivers")) {
  std::mt19937 random{6};
  in_every_job([&](const job& ranks, int last) {
    for (const std::uint64_t elements : {7U, 500U, 5000U, 80'000U})
      check_random_copy(ranks, {random() % 2 == 0 ? 0 : last, 0, last}, random, elements);
  });
}

TEST_CASE("a copy takes data as a message does, and hands back a container that it owns") {
  const job ranks{1};
  const auto matrix = counting<int>(12);
  CHECK(ranks[0].copy(strided(matrix, {{4, 1}, {3, 4}}), std::vector<int>(12)).take() ==
        std::vector{0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11});
  CHECK(ranks[0].copy(view{matrix}.indexed({9, 2, 9}), std::vector<int>(3)).take() ==
        std::vector{9, 2, 9});
  CHECK(ranks[0].copy(std::vector{1, 7}, std::vector{5, 5}, max).take() == std::vector{5, 7});
  CHECK(ranks[0].fill(std::vector<int>(2), 3).take() == std::vector{3, 3});
  CHECK(finish(ranks[0].copy(std::span<int>{}, std::span<int>{})).bytes == 0);
  int one = 0;
  CHECK(finish(ranks[0].copy(view{matrix}.strided({{1, 5}, {1, 1}}, 6), value(one))).bytes ==
        sizeof one);
  CHECK(one == 6);
  CHECK(thrown_by([&] { request{ranks[0].fill(value(one), 1)}.detach(); }).code() ==
        errc::invalid_argument);
}

TEST_CASE("one column of a matrix is copied to another, since they do not overlap") {
  const job ranks{1};
  auto matrix = counting<int>(6);
  finish(ranks[0].copy(view{matrix}.strided({{3, 2}}), view{matrix}.strided({{3, 2}}, 1)));
  CHECK(matrix == std::vector{0, 0, 2, 2, 4, 4});
}

TEST_CASE("a fill sends only its value, which may have any size") {
  using triple = std::array<char, 3>;
  const job ranks{2};
  std::vector<triple> values(3'000'001);
  const region exposed = ranks[1].expose(values);
  finish(ranks[0].fill(view<triple>{exposed.key()}.strided({{2, 1'500'001}, {1'500'000, 1}}),
                       {'a', 'b', 'c'}));
  CHECK(std::ranges::count(values, triple{'a', 'b', 'c'}) == 3'000'000);
  CHECK(values[1'500'000] == triple{});
}

TEST_CASE("a plan packs short rows, sends long ones as they lie, and reduces at the last hop") {
  const job ranks{2};
  longs mine(1 << 22);
  longs theirs(mine.size());
  const region exposed = ranks[1].expose(theirs);
  const auto for_rows = [&](std::uint64_t length, std::optional<reduction> how = {}) {
    const std::vector<dimension> rows{{mine.size() / length / 2, 2 * length}, {length, 1}};
    return ranks[0].plan_copy(view{mine}.strided(rows), long_view{exposed.key()}.strided(rows),
                              how);
  };
  CHECK(route_of(for_rows(8)) == "memcpy copy, shm send, memcpy copy");
  CHECK(route_of(for_rows(1 << 20)) == "shm send");
  CHECK(route_of(for_rows(1 << 20, sum)) == "shm send, reduce");
  const copy_plan plan = for_rows(8).take();
  CHECK(plan.buffer_bytes == 4 << 20);
  CHECK(plan.hops[0].fragments == 1 << 18);
  CHECK(plan.hops[2].to == memory_name{1, memory_kind::host});
  CHECK(plan.predicted > std::ranges::max(plan.hops, {}, &copy_hop::time).time);
  CHECK(plan.predicted < plan.hops[0].time + plan.hops[1].time + plan.hops[2].time);
  CHECK_HAS(to_string(plan), "rank 0 host 0     -> rank 0 shared");
  CHECK_HAS(to_string(plan), " us, with 4096 KiB of buffers\n");
}

TEST_CASE("a plan follows the figures of the profile") {
  const scratch_folder folder;
  const auto predicted = [&](const char* rail) {
    folder.write(
        "p.json",
        fmt::format(
            R"({{"version": 1, "rails": {{"{}": {{"latency_ns": 1, "bytes_per_second": 1e6}}}}}})",
            rail));
    const job ranks{2, {{{"profile", folder.path() / "p.json"}}}};
    bytes mine(1'000'000);
    bytes other(mine.size());
    const region exposed = ranks[1].expose(other);
    return std::pair{ranks[0].plan_copy(mine, other).take().predicted >= 1s,
                     ranks[0].plan_copy(mine, view<std::byte>{exposed.key()}).take().predicted >=
                         1s};
  };
  CHECK(predicted("memcpy") == std::pair{true, false});
  CHECK(predicted("shm") == std::pair{false, true});
}

TEST_CASE("files are memories, on any node") {
  const job ranks{3};
  const scratch_folder folder;
  const auto matrix = counting<std::uint64_t>(std::size_t{600} * 700);
  const file first = file::create(folder.path() / "first", matrix.size() * 8);
  const file second = file::create(folder.path() / "second", matrix.size() * 8);
  finish(ranks[1].copy(matrix, long_view{first}));
  const region in = ranks[1].expose(first);
  const region out = ranks[2].expose(second, rights::read_write);
  const auto transposed = long_view{in.key()}.strided({{700, 1}, {600, 700}});
  finish(ranks[0].fill(long_view{out.key()}, 7));
  CHECK(ranks[0].copy(long_view{out.key()}.indexed({0, 419'999}), longs(2)).take() == longs{7, 7});
  CHECK(route_of(ranks[0].plan_copy(long_view{in.key()}, long_view{out.key()})) ==
        "file read, shm send, file write");
  finish(ranks[0].copy(transposed, long_view{out.key()}));
  const longs result =
      ranks[0].copy(long_view{file::open(folder.path() / "second")}, longs(matrix.size())).take();
  CHECK((result ==
         ranks[0].copy(strided(matrix, {{700, 1}, {600, 700}}), longs(matrix.size())).take()));
  CHECK(failure_of(ranks[0].get(in.key(), 0, bytes(8))).code() == errc::not_permitted);
}

TEST_CASE("objects are serialised at the first hop, and read at the last") {
  const serializer<std::string> as_text{
      [](const std::string& text, bytes& out) {
        out.assign(detail::bytes_of(text).begin(), detail::bytes_of(text).end());
      },
      [](std::string& text, std::span<const std::byte> in) {
        text.assign(reinterpret_cast<const char*>(in.data()), in.size());
      }};
  const job ranks{2};
  // With its length, the second makes the stream end just with a chunk.
  for (const std::size_t longest : {0U, (512U << 10) - 15, 5'000'000U}) {
    std::vector<std::string> sent{"one", std::string(longest, 'x'), ""};
    for (const int rank : {0, 1}) {
      std::vector<std::string> received(4, "old");
      const region exposed = ranks[rank].expose(objects{received, as_text});
      const view source{objects{sent, as_text}};
      const auto destination = view<std::string>{exposed.key()}.indexed({3, 0, 1});
      CHECK(route_of(ranks[0].plan_copy(source, destination)) ==
            (rank == 0 ? "memcpy copy, memcpy copy" : "memcpy copy, shm send, memcpy copy"));
      finish(ranks[0].copy(source, destination));
      CHECK((received == std::vector<std::string>{sent[1], "", "old", "one"}));
    }
  }
}

TEST_CASE("a copy waits for another request, and fails if that does") {
  const job ranks{2};
  longs arriving(3);
  longs middle(3);
  longs last(3);
  request received = ranks[0].recv(1, 0, arriving);
  const request first = ranks[0].copy(arriving, middle, {.after = &received});
  request second = ranks[0].copy(middle, last, {.after = &first});
  CHECK_FALSE(second.wait_for(5ms));
  finish(ranks[1].send(0, 0, longs{1, 2, 3}));
  finish(second);
  CHECK(last == longs{1, 2, 3});

  received = ranks[1].recv(0, 0, arriving);
  request doomed = ranks[0].fill(last, 0, {.after = &received});
  CHECK(failure_of(ranks[0].fill(last, 0, {.deadline = 1ms, .after = &received})).code() ==
        errc::timed_out);
  CHECK(ranks[0].fill(last, 0, {.after = &received}).cancel());
  received.cancel();
  CHECK_HAS(failure_of(doomed).what(),
            "a request that it waited for has failed: rank 1: receive from rank 0");
  CHECK(last == longs{1, 2, 3});
}

TEST_CASE("a long chain of copies runs in order") {
  const job ranks{1};
  longs cells(sanitized ? 4001 : 20'001);
  std::vector<request> chain;
  chain.reserve(cells.size());
  chain.push_back(ranks[0].recv(0, 0, value(cells[0])));
  for (std::size_t i = 1; i < cells.size(); ++i)
    chain.push_back(ranks[0].copy(value(cells[i - 1]), value(cells[i]), {.after = &chain.back()}));
  finish(ranks[0].send(0, 0, longs{7}));
  finish(chain.back());
  CHECK(cells.back() == 7);
}

TEST_CASE("many copies in both directions share the least of buffers without a deadlock") {
  const job ranks{3, {{{"copy_memory", "0"}, {"credit", "0"}}}};
  const std::vector<dimension> sparse{{200'000, 2}};
  const auto source = counting<std::uint64_t>(400'000);
  std::vector<longs> results(18, longs(source.size()));
  std::vector<region> regions;
  std::vector<request> pending;
  for (int i = 0; longs & result : results) {
    regions.push_back(ranks[i / 3 % 3].expose(result));
    pending.push_back(ranks[i++ % 3].copy(view{source}.strided(sparse),
                                          long_view{regions.back().key()}.strided(sparse)));
  }
  for (request& each : pending)
    finish(each);
  CHECK(results[0][399'998] == 399'998);
  CHECK(std::ranges::count(results, results[0]) == 18);
}

} // namespace
} // namespace troupe::test
