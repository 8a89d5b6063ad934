#include <filesystem>

#include "tests/support/arrays.hpp"
#include "tests/support/job.hpp"
#include "tests/support/scratch_folder.hpp"

namespace troupe::test {
namespace {

using numbers = std::vector<double>;

void check_failure(request pending, errc code, const std::string& part) {
  check_error(failure_of(pending), code, part);
}

TEST_CASE("a copy with bad ends fails with the cause, and writes nothing") {
  const job ranks{1};
  const group& me = ranks[0];
  const auto in = counting<double>(24, 1);
  numbers out(24);
  check_failure(
      me.copy(view{in}.strided({{4, 6}, {6, 1}}), view{out}.strided({{6, 4}, {4, 1}})),
      errc::mismatch,
      "rank 0: copy failed: the source has 4 x 6 elements, but the destination has 6 x 4");
  check_failure(me.copy(std::span{in}.first(23), out), errc::mismatch, "has 23 elements, but");
  check_failure(me.copy(view{in}.indexed({3, 24}), numbers(2)), errc::out_of_bounds,
                "index 24, at position 1 of its list, is outside its first dimension of 24");
  check_failure(me.fill(view{out}.strided({{5, 6}}), 1), errc::out_of_bounds,
                "reaches byte 200, but its memory has only 192");
  check_failure(me.fill(view{out}.strided({{2, 1ULL << 62}}), 1), errc::invalid_argument,
                "overflow");
  check_failure(me.fill(view{out}.strided({{2, 1}}, ~0ULL), 1), errc::invalid_argument, "overflow");
  check_failure(me.fill(view{out}.strided(std::vector<dimension>(17, {1, 1})), 1),
                errc::limit_exceeded, "17 dimensions; the limit is 16");
  check_failure(me.fill(view{out}.strided({{2, 1}, {2, 1}}), 1), errc::invalid_argument,
                "dimensions overlap");
  check_failure(me.fill(view{out}.indexed({4, 2, 4}), 1), errc::invalid_argument,
                "lists index 4 twice");
  check_failure(me.copy(std::span{out}.first(12), std::span{out}.subspan(11, 12)),
                errc::invalid_argument, "the source and the destination overlap");
  check_failure(me.copy(in, out, bit_or), errc::invalid_argument,
                "a bitwise operator needs integers");
  check_failure(me.copy(blocks(std::span{in}.last(12), std::span{in}.first(12)), out),
                errc::invalid_argument, "a list of blocks");
  check_failure(me.copy(std::span<double>{static_cast<double*>(nullptr), 24}, out),
                errc::invalid_argument, "is null");
  check_failure(me.copy(in, out, {.stream_waits = true}), errc::invalid_argument,
                "stream_waits needs a stream");
  CHECK(out == numbers(24));
}

TEST_CASE("a region's owner checks a copy again, whatever its key has come to say") {
  const job ranks{3};
  numbers memory(4);
  const region readable = ranks[1].expose(memory, rights::read);
  const region writable = ranks[1].expose(memory);
  const region spread = ranks[1].expose(strided(memory, {{2, 2}}));
  const auto fill = [&](const region_key& key) {
    return ranks[0].copy(numbers(key.bytes / 8, 1), view<double>{key});
  };
  check_failure(fill(readable.key()), errc::not_permitted,
                "the rights of the destination's region");
  check_failure(fill(spread.key()), errc::invalid_argument,
                "rank 1 has a region that is not one block");
  region_key key = readable.key();
  key.terms = writable.key().terms;
  check_failure(fill(key), errc::not_permitted, "rank 1 has a region whose rights");
  key = writable.key();
  key.bytes = 40;
  check_failure(fill(key), errc::out_of_bounds,
                "rank 1 has 32 bytes there, but the view reaches 40");
  ++key.secret;
  check_failure(fill(key), errc::invalid_key, "rank 1 has no region with that key");
  check_failure(ranks[2].subgroup({0, 2}).fill(view<double>{writable.key()}, 1), errc::invalid_key,
                "not that of a member");
  check_failure(ranks[0].copy(view<std::string>{readable.key()}, view<std::string>{writable.key()}),
                errc::mismatch, "needs a serializer");
  const region odd = ranks[1].expose(std::as_writable_bytes(std::span{memory}).subspan(1, 16));
  check_failure(ranks[0].copy(numbers(2), view<double>{odd.key()}, sum), errc::misaligned,
                "not aligned");
  CHECK(memory == numbers(4));
}

TEST_CASE(
    "a short file, a full disk and a route that does not exist fail a copy, and free its buffers") {
  // With this setting, a buffer that was not freed would hold up the next copy for good.
  const job ranks{2, {{{"copy_memory", "0"}}}};
  const scratch_folder folder;
  const std::string path = folder.path() / "data";
  numbers data(2'000'000, 1);
  const std::vector<dimension> half{{1'000'000, 2}};
  const file stored = file::create(path, 8'000'000);
  const region on_disk = ranks[1].expose(stored, rights::read_write);
  const region full = ranks[1].expose(file::create("/dev/full", 8'000'000), rights::write);
  for (int round = 0; round < 3; ++round) {
    finish(ranks[0].copy(view{data}.strided(half), view<double>{on_disk.key()}));
    check_failure(ranks[0].copy(view{data}.strided(half), view<double>{full.key()}),
                  errc::io_failed, R"(rank 1 cannot write "/dev/full": No space left on device)");
    std::filesystem::resize_file(path, 5'000'000);
    check_failure(ranks[0].copy(view<double>{on_disk.key()}, view{data}.strided(half)),
                  errc::io_failed, "too short: it has no byte at offset 5000000");
  }
  check_failure(
      ranks[0].copy(view<double>{file::open(path)}.strided({{1'000'000, 1}}), numbers(1'000'000)),
      errc::out_of_bounds, "data\" has only 5000000");
  check_failure(ranks[0].copy(view{data}.strided(half), view<double>{on_disk.key()}, sum),
                errc::no_route, "no route from host to file memory that can reduce");
  check_failure(ranks[0].fill(view<double>{file::open(path)}, 0), errc::not_permitted,
                "is not open for writing");
  check_failure(ranks[1].copy(view<double>{file::open(path)}.strided({{9, 1}}),
                              view<double>{stored}.strided({{9, 1}}, 8)),
                errc::invalid_argument, "overlap");
  CHECK_HAS(thrown_by([&] { file::open(folder.path()); }).what(), "Is a directory");
  CHECK_HAS(thrown_by([&] { file::create(folder.path() / "no/such", 1); }).what(),
            "no/such\": No such file");
  CHECK(thrown_by([&] {
          const region no = ranks[0].expose(file::open(path), rights::write);
        }).code() == errc::not_permitted);
}

/// A long copy from rank 1 to rank 2, whose reader counts its objects, and may fail.
struct watched_objects {
  explicit watched_objects(const job& ranks, bool fails = false)
      : how{[](const int& /*value*/, bytes& out) { out.resize(100'000); },
            [this, fails](int& value, std::span<const std::byte> /*in*/) {
              if (value = ++read; fails && value == 20)
                throw std::runtime_error{"not this one"};
            }},
        from{ranks[1].expose(objects{sent, how})}, to{ranks[2].expose(objects{received, how})} {}

  request start(const group& initiator, const copy_options& options = {}) const {
    return initiator.copy(view<int>{from.key()}, view<int>{to.key()}, options);
  }

  std::atomic<int> read = 0;
  std::vector<int> sent = std::vector<int>(3000);
  std::vector<int> received = sent;
  serializer<int> how;
  region from;
  region to;
};

TEST_CASE("a serializer that throws fails its copy") {
  const job ranks{3};
  const watched_objects ends{ranks, true};
  check_failure(ends.start(ranks[0]), errc::undecodable,
                "rank 2 has a serializer that fails: not this one");
  check_failure(ranks[0].copy(view<int>{ends.from.key()}, std::vector<int>(3000)), errc::mismatch,
                "only its source has objects");
  check_failure(ranks[0].copy(view<short>{ends.from.key()}, view<short>{ends.to.key()}),
                errc::mismatch, "another type");
}

TEST_CASE("a copy that is cancelled or late writes nothing more once it has failed") {
  const job ranks{3};
  for (const int initiator : {0, 1, 2}) {
    const watched_objects ends{ranks};
    request cancelled = ends.start(ranks[initiator]);
    // The cancel comes too late only if the machine has stalled this thread.
    const bool stopped = cancelled.cancel();
    const int read = ends.read;
    CHECK(stopped == (read < 3000));
    catch_up(ranks[1], ranks[2]);
    CHECK(ends.read == read);
    check_failure(ends.start(ranks[initiator], {.deadline = 0s}), errc::timed_out,
                  "its deadline passed");
  }
}

TEST_CASE("a deadline ends a copy with a peer that has no such lane, and the node closes at once") {
  job ranks{2};
  numbers data(4);
  const region exposed = ranks[1].expose(data);
  const group alone = ranks[0].on(lane{ranks.nodes[0], "only here"});
  check_failure(alone.copy(view<double>{exposed.key()}, numbers(4), {.deadline = 5ms}),
                errc::timed_out, "deadline");
  check_failure(alone.copy(numbers(4), view<double>{exposed.key()}, {.deadline = 5ms}),
                errc::timed_out, "deadline");
  CHECK_NOTHROW(ranks.nodes[0].close(patience));
}

TEST_CASE("an overlap is found in a file that two nodes have opened") {
  const job ranks{2};
  const scratch_folder folder;
  const view<int> mine{file::create(folder.path() / "both", 400)};
  const region exposed =
      ranks[1].expose(file::open(folder.path() / "both", rights::write), rights::write);
  const auto copy_to = [&](std::uint64_t first) {
    return ranks[0].copy(mine.strided({{50, 1}}),
                         view<int>{exposed.key()}.strided({{50, 1}}, first));
  };
  check_failure(copy_to(49), errc::invalid_argument,
                "rank 1 finds that the source and the destination overlap");
  finish(copy_to(50));
}

TEST_CASE("a release and a close wait for the copies that have started") {
  job ranks{3};
  watched_objects ends{ranks};
  request copied = ends.start(ranks[0]);
  REQUIRE(ranks.lane_of(2).progress_until([&] { return ends.read > 0; }, patience));
  finish(ends.to.release());
  CHECK(ends.read == 3000);
  finish(copied);

  numbers kept(1'000'000);
  const region exposed = ranks[2].expose(kept);
  const request filled = ranks[0].fill(view<double>{exposed.key()}, 1);
  ranks[0]
      .copy(numbers(kept.size(), 2), view<double>{exposed.key()}, sum, {.after = &filled})
      .detach();
  const request unmatched = ranks[0].recv(1, 0, bytes(1));
  request never = ranks[0].fill(view<double>{exposed.key()}, 0, {.after = &unmatched});
  ranks.nodes[0].close();
  CHECK(std::ranges::count(kept, 3) == 1'000'000);
  check_failure(std::move(never), errc::closed, "has been closed");
  check_failure(ranks[0].fill(kept, 1), errc::closed, "has been closed");
  ranks.nodes[2].close();
  check_failure(ranks[1].fill(view<double>{exposed.key()}, 0), errc::peer_lost, "rank 2 ");
}

} // namespace
} // namespace troupe::test
