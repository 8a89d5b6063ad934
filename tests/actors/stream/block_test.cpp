// Blocks and records between ends that stay alive.

#include <future>
#include <numeric>
#include <set>

#include "tests/support/streams.hpp"
#include "tests/support/wirings.hpp"

namespace troupe::test {
namespace {

using numbers = std::vector<int>;

TEST_CASE("blocks of every length arrive whole and in order, on every driver" *
          doctest::test_suite("drivers")) {
  in_every_job([](const job& ranks, int last) {
    const std::size_t size = 300'001;
    const stream out = writer_at(ranks, 0, {last}, {.block_size = size});
    const stream in = reader_at(ranks, last, {0}, {.block_size = size});
    const std::vector<std::size_t> lengths{size, 1, 0, medium, size, 8, size - 1, 9};
    std::vector<request> writes;
    writes.reserve(lengths.size());
    for (const std::size_t length : lengths)
      writes.push_back(out.write(pattern(length, length), {.key = ~length}));
    request closed = out.close();
    for (const std::size_t length : lengths) {
      const block next = next_block(in);
      CHECK(next.writer == ranks.nodes[0].id());
      CHECK(next.key == ~length);
      CHECK(same(next.data, pattern(length, length)));
    }
    CHECK(next_block(in).kind == block_kind::end);
    CHECK(next_block(in).kind == block_kind::end);
    finish(closed);
  });
}

TEST_CASE(
    "from three writers each block reaches one of two readers, in order, under every balance") {
  for (int how = 0; how < 5; ++how) {
    CAPTURE(how);
    const job ranks{5};
    const stream_options options{.writing = static_cast<balance>(how),
                                 .reading = static_cast<balance>((how + 2) % 5)};
    const auto write = [&](int rank) {
      const stream out = writer_at(ranks, rank, {3, 4}, options);
      for (int number = rank; number < 600; number += 3)
        out.write(numbers{number}, {static_cast<std::uint64_t>(number)}).wait();
      out.close().wait();
    };
    const auto read = [&](int rank) { return drain(reader_at(ranks, rank, {0, 1, 2}, options)); };
    std::array writers{std::async(std::launch::async, write, 0),
                       std::async(std::launch::async, write, 1),
                       std::async(std::launch::async, write, 2)};
    std::array readers{std::async(std::launch::async, read, 3),
                       std::async(std::launch::async, read, 4)};
    std::multiset<int> all;
    for (int reader = 0; auto& each : readers) {
      std::array latest{-1, -1, -1};
      for (const int number : each.get()) {
        REQUIRE(std::exchange(latest.at(static_cast<std::size_t>(number % 3)), number) < number);
        REQUIRE((options.writing != balance::by_key || number % 2 == reader));
        all.insert(number);
      }
      ++reader;
    }
    numbers expected(600);
    std::iota(expected.begin(), expected.end(), 0);
    CHECK(numbers(all.begin(), all.end()) == expected);
    for (auto& each : writers)
      each.get();
  }
}

TEST_CASE("a writer stops when its own buffers and its reader's are full") {
  const job ranks{2};
  const stream out = writer_at(ranks, 0, {1}, {.settings = {{"stream_output_buffers", "2"}}});
  const stream in = reader_at(ranks, 1, {0}, {.settings = {{"STREAM_INPUT_BUFFERS", " 4 "}}});
  for (int number = 0; number < 6; ++number)
    put(out, number);
  converse(ranks, 0, 1);
  const numbers more{6};
  CHECK(!out.try_write(more));
  CHECK(!out.try_reserve());
  CHECK(!out.try_append(6));
  CHECK(failure_of(out.write(more, {.deadline = 1ms})).code() == errc::timed_out);
  CHECK(failure_of(out.flush({1ms})).code() == errc::timed_out);
  request room = out.room();

  std::optional held = next_block(in);
  converse(ranks, 0, 1);
  CHECK(!room.test());
  held.reset();
  finish(room);
  CHECK(out.try_write(more, {.key = 3}));
  request closed = out.close();
  CHECK(drain(in) == numbers{1, 2, 3, 4, 5, 6});
  finish(closed);
}

TEST_CASE("under least_loaded a reader that takes nothing holds up no other") {
  const job ranks{3};
  const stream out = writer_at(ranks, 0, {1, 2}, {.writing = balance::least_loaded});
  const stream idle = reader_at(ranks, 1, {0});
  auto busy =
      std::async(std::launch::async, [&] { return drain(reader_at(ranks, 2, {0})).size(); });
  for (int number = 0; number < 100; ++number)
    put(out, number);
  request closed = out.close();
  const std::size_t taken = busy.get();
  CHECK(taken >= 97);
  CHECK(taken + drain(idle).size() == 100);
  finish(closed);
}

TEST_CASE("drafts and borrowed blocks are the stream's own buffers") {
  const job ranks{2};
  const stream_options single{
      .settings = {{"stream_output_buffers", "1"}, {"stream_input_buffers", "1"}}};
  const stream out = writer_at(ranks, 0, {1}, single);
  const stream in = reader_at(ranks, 1, {0}, single);
  std::optional held = out.reserve().take();
  const std::byte* const output = held->data();
  auto waiting = out.reserve();
  finish(out.flush());
  held.reset();
  waiting.take();
  std::set<const std::byte*> inputs;
  for (std::size_t length = 1; length < 5; ++length) {
    draft next = out.reserve({patience}).take();
    CHECK(next.data() == output);
    CHECK(next.size() == 64);
    std::ranges::copy(pattern(length), next.begin());
    out.commit(std::move(next), length, 9);
    const block arrived = next_block(in);
    CHECK(same(arrived.data, pattern(length)));
    inputs.insert(arrived.data.data());
  }
  CHECK(inputs.size() == 1);
}

TEST_CASE("read copies a block to any layout, and leaves one that does not fit") {
  const job ranks{2};
  const stream out = writer_at(ranks, 0, {1});
  const stream in = reader_at(ranks, 1, {0});
  numbers into(6);
  CHECK(!in.try_read(into));
  CHECK(!in.try_borrow());
  const numbers from{1, 0, 2, 0, 3};
  finish(out.write(strided(from, {{3, 2}})));
  const error small = failure_of(in.read(std::span{into}.first(2)));
  CHECK(small.code() == errc::truncated);
  CHECK_HAS(small.what(),
            R"(read of the stream "test" failed: the block has 12 bytes, but the buffer holds 8)");
  const auto got = in.try_read(strided(into, {{3, 2}}));
  REQUIRE(got);
  CHECK(got->bytes == 12);
  CHECK(into == numbers{1, 0, 2, 0, 3, 0});
}

TEST_CASE("a read that is dropped, cancelled or late takes no block") {
  const job ranks{2};
  const stream out = writer_at(ranks, 0, {1});
  const stream in = reader_at(ranks, 1, {0});
  std::ignore = in.borrow();
  CHECK(in.borrow().cancel());
  CHECK(failure_of(in.borrow({1ms})).code() == errc::timed_out);
  put(out, 1);
  CHECK(next_number(in) == 1);
}

TEST_CASE("records fill blocks without straddling them, and keep their place among blocks") {
  using triple = std::array<int, 3>;
  const job ranks{2};
  const stream out = writer_at(ranks, 0, {1}, {.settings = {{"stream_record_age", "1h"}}});
  const stream in = reader_at(ranks, 1, {0});
  for (int number = 0; number < 7; ++number)
    out.append(triple{number});
  const block full = next_block(in);
  CHECK(full.records<triple>().size() == 5);
  CHECK(thrown_by([&] { full.records<double>(); }).code() == errc::mismatch);
  converse(ranks, 0, 1);
  CHECK(!in.try_borrow());
  finish(out.flush());
  CHECK(next_block(in).bytes == 2 * sizeof(triple));

  out.append(1);
  put(out, 2);
  out.append(numbers{3, 4});
  request closed = out.close();
  CHECK(drain(in) == numbers{1, 2, 3, 4});
}

TEST_CASE("a part-filled block leaves when it is old, while its writer does nothing") {
  const job ranks{2};
  const stream out = writer_at(ranks, 0, {1}, {.settings = {{"stream_record_age", "5 ms"}}});
  const stream in = reader_at(ranks, 1, {0});
  for (int number = 0; number < 3; ++number) {
    out.append(number);
    CHECK(next_number(in) == number);
  }
}

TEST_CASE("threads share a keyed stream, even with fewer buffers than readers") {
  for (const char* buffers : {"1", "auto"}) {
    CAPTURE(buffers);
    const job ranks{3};
    const stream out =
        writer_at(ranks, 0, {1, 2},
                  {.writing = balance::by_key,
                   .settings = {{"stream_output_buffers", buffers},
                                {"stream_record_age", *buffers == '1' ? "1h" : "1ms"}}});
    const std::array in{reader_at(ranks, 1, {0}), reader_at(ranks, 2, {0})};
    std::array readers{std::async(std::launch::async, drain, in[0]),
                       std::async(std::launch::async, drain, in[1]),
                       std::async(std::launch::async, drain, in[1])};
    const auto write = [&](int first) {
      for (int number = first; number < 6000; number += 3)
        out.append(std::array{number, number}, static_cast<std::uint64_t>(number));
    };
    for (auto& each : std::array{std::async(std::launch::async, write, 0),
                                 std::async(std::launch::async, write, 1),
                                 std::async(std::launch::async, write, 2)})
      each.wait();
    finish(out.close());
    std::set<int> all;
    for (int reader = 0; auto& each : readers) {
      std::array latest{-1, -1, -1};
      numbers got = each.get();
      got.erase(std::unique(got.begin(), got.end()), got.end());
      for (const int number : got)
        REQUIRE((number % 2 == std::min(reader, 1) && all.insert(number).second &&
                 std::exchange(latest.at(static_cast<std::size_t>(number % 3)), number) < number));
      ++reader;
    }
    CHECK(all.size() == 6000);
  }
}

TEST_CASE("no record is lost when ageing interrupts a thread that appends without a pause") {
  const job ranks{2};
  const stream_options options{.block_size = 1 << 19, .settings = {{"stream_record_age", "1ms"}}};
  constexpr std::uint64_t count = 1'000'000;
  auto writing = std::async(std::launch::async, [&] {
    const stream out = writer_at(ranks, 0, {1}, options);
    for (std::uint64_t number = 0; number < count; ++number)
      out.append(number);
    out.close().wait();
  });
  const stream in = reader_at(ranks, 1, {0}, options);
  std::uint64_t in_order = 0;
  while (const block next = next_block(in))
    for (const std::uint64_t each : next.records<std::uint64_t>())
      in_order += each == in_order ? 1 : 0;
  CHECK(in_order == count);
}

TEST_CASE("a reader sees the end only once all its writers have closed") {
  const job ranks{3};
  const stream in = reader_at(ranks, 0, {1, 2});
  finish(writer_at(ranks, 1, {0}).close());
  CHECK(!in.try_borrow());
  put_and_close(writer_at(ranks, 2, {0}), 7);
  CHECK(drain(in) == numbers{7});
}

TEST_CASE("a name serves one stream after another, whichever end comes first") {
  const job ranks{2};
  for (int number = 0; number < 3; ++number)
    put_and_close(writer_at(ranks, 0, {1}), number);
  for (int number = 0; number < 3; ++number)
    CHECK(drain(reader_at(ranks, 1, {0})) == numbers{number});
}

TEST_CASE("a writer that a reader has not mapped waits for its next stream of that name") {
  const job ranks{3};
  std::optional first = reader_at(ranks, 0, {1});
  put_and_close(writer_at(ranks, 2, {0}), 2);
  converse(ranks, 0, 2);
  put_and_close(writer_at(ranks, 1, {0}), 1);
  CHECK(drain(*first) == numbers{1});
  first.reset();
  CHECK(drain(reader_at(ranks, 0, {2})) == numbers{2});
}

TEST_CASE("one stream reads and writes, and goes on reading once it has closed") {
  const job ranks{2};
  const stream first = writer_at(ranks, 0, {1}, {.from = ranks_in(ranks, {1})});
  const stream second = writer_at(ranks, 1, {0}, {.from = ranks_in(ranks, {0})});
  put(first, 1);
  request closed = first.close();
  put(second, drain(second).at(0) + 1);
  finish(closed);
  closed = second.close();
  CHECK(drain(first) == numbers{2});
}

TEST_CASE("an open stream names its writers, tells of their ends, and goes on") {
  const job ranks{3};
  auto found = ranks.nodes[1].start_find_stream("test", {patience});
  const stream in = end_at(ranks, 0, {.open = true});
  CHECK(found.take() == ranks.nodes[0].id());
  for (const int rank : {1, 2, 1}) {
    put_and_close(writer_at(ranks, rank, {0}), rank);
    for (const block_kind expected : {block_kind::data, block_kind::writer_closed}) {
      const block next = next_block(in);
      CHECK(next.kind == expected);
      CHECK(next.writer == ranks.nodes[static_cast<std::size_t>(rank)].id());
    }
    CHECK(!in.try_borrow());
  }
  const error missing = thrown_by([&] { ranks.nodes[1].find_stream("other", {30ms}); });
  CHECK(missing.code() == errc::unknown_name);
  CHECK_HAS(missing.what(), R"(search for the stream "other")");
}

TEST_CASE("an open stream's buffers stay within their cap") {
  const job ranks{2};
  const stream in = end_at(ranks, 1, {.open = true, .settings = {{"stream_input_memory", "256"}}});
  const stream_options single{.settings = {{"stream_output_buffers", "1"}}};
  const stream first = writer_at(ranks, 0, {1}, single);
  const stream second = writer_at(ranks, 0, {1}, single);
  put(second, 1);
  put(second, 2);
  converse(ranks, 0, 1);
  CHECK(!second.try_reserve());

  const error refusal = failure_of(writer_at(ranks, 0, {1}).close());
  CHECK(refusal.code() == errc::limit_exceeded);
  CHECK_HAS(refusal.what(), "stream_input_memory is 256 bytes");
  CHECK_HAS(next_block(in).reason, "rank 0 was refused");

  put(first, 3);
  request closed = first.close();
  converse(ranks, 0, 1);
  const stream third = writer_at(ranks, 0, {1});
  put(third, 4);
  int total = 0;
  for (int count = 0; count < 5; ++count)
    if (const block next = next_block(in); next.kind == block_kind::data)
      total += next.records<int>()[0];
  CHECK(total == 10);
}

} // namespace
} // namespace troupe::test
