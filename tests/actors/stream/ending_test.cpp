// Streams that are misused, or whose ends go early.

#include <future>

#include "tests/support/streams.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a stream with bad options is refused") {
  const job ranks{1};
  const peer_map self = ranks_in(ranks, {0});
  const auto refusal = [&](const stream_options& options) {
    return thrown_by([&] { const stream made{ranks.nodes[0], "test", options}; });
  };
  check_error(refusal({}), errc::invalid_argument, "neither writers nor readers");
  check_error(refusal({.to = self, .block_size = 0}), errc::invalid_argument, "block size is 0");
  check_error(refusal({.to = self, .block_size = max_block_size + 1}), errc::invalid_argument,
              "1073741824");
  check_error(refusal({.from = self, .open = true}), errc::invalid_argument, "cannot list");
  check_error(refusal({.open = true, .settings = {{"stream_input_memory", "64k"}}}),
              errc::invalid_argument, "less than one block");
  check_error(refusal({.to = self, .settings = {{"stream_input_buffers", "0"}}}),
              errc::invalid_setting, "stream_input_buffers");
  check_error(refusal({.to = self, .settings = {{"credit", "0"}}}), errc::invalid_setting,
              "a stream cannot have its own");
  const stream first = reader_at(ranks, 0, {0});
  check_error(refusal({.open = true}), errc::name_taken, R"(reads a stream "test" already)");
}

TEST_CASE("what a stream cannot take is an error, and spoils nothing") {
  const job ranks{2};
  const stream out = writer_at(ranks, 0, {1});
  const stream in = reader_at(ranks, 1, {0});
  out.append(1);
  check_error(failure_of(out.write(bytes(65))), errc::invalid_argument,
              "65 bytes, but the block size is 64");
  check_error(thrown_by([&] { out.append(bytes(65)); }), errc::invalid_argument,
              "a record of 65 bytes");
  check_error(thrown_by([&] { out.commit(out.reserve().take(), 65); }), errc::invalid_argument,
              "65 bytes");
  check_error(thrown_by([&] { out.commit(draft{}, 0); }), errc::invalid_argument, "empty");
  check_error(failure_of(out.borrow()), errc::invalid_argument, "without writers");
  check_error(failure_of(in.write(bytes(1))), errc::invalid_argument, "without readers");
  check_error(thrown_by([&] { in.append(1); }), errc::invalid_argument, "without readers");

  draft late = out.reserve().take();
  request closed = out.close();
  check_error(failure_of(out.write(bytes(1))), errc::closed,
              R"(rank 0: write to the stream "test" failed: it has been closed)");
  check_error(thrown_by([&] { out.append(1); }), errc::closed, "it has been closed");
  check_error(thrown_by([&] { out.commit(std::move(late), 1); }), errc::closed,
              "it has been closed");
  CHECK(drain(in) == std::vector{1});
  finish(closed);
  finish(out.close());
}

TEST_CASE("unequal block sizes are an error at both ends") {
  const job ranks{2};
  const stream out = writer_at(ranks, 0, {1}, {.block_size = 100});
  const stream in = reader_at(ranks, 1, {0}, {.block_size = 200});
  for (int read = 0; read < 2; ++read)
    check_error(failure_of(in.borrow()), errc::mismatch,
                "rank 0 writes blocks of 100 bytes, but these have 200");
  converse(ranks, 0, 1);
  check_error(failure_of(out.write(bytes(1))), errc::mismatch,
              "rank 1 reads blocks of 200 bytes, but these have 100");
  CHECK(failure_of(out.close()).code() == errc::mismatch);
}

TEST_CASE("a writer that goes without closing is an error to its reader, after its blocks") {
  const job ranks{3};
  const stream in = reader_at(ranks, 0, {1, 2});
  const stream other = writer_at(ranks, 2, {0});
  writer_at(ranks, 1, {0}).append(1);
  CHECK(next_number(in) == 1);
  check_error(failure_of(in.borrow()), errc::peer_lost,
              "rank 1 has left the stream without closing it");
  put(other, 2);
  CHECK(next_number(in) == 2);
  finish(other.close());
  check_error(failure_of(in.borrow()), errc::peer_lost, "it has ended, but not cleanly: rank 1");
}

TEST_CASE("with survive_loss, a lost writer is a block, and the stream ends as usual") {
  const job ranks{3};
  const stream in = reader_at(ranks, 0, {1, 2}, {.survive_loss = true});
  const stream other = writer_at(ranks, 2, {0});
  writer_at(ranks, 1, {0}).append(1);
  CHECK(next_number(in) == 1);
  const block lost = in.borrow().take();
  CHECK(lost.kind == block_kind::writer_lost);
  CHECK(lost.writer == ranks.nodes[1].id());
  CHECK(lost.records<int>().empty());
  put(other, 2);
  CHECK(next_number(in) == 2);
  finish(other.close());
  CHECK_FALSE(in.borrow().take());
}

TEST_CASE("a partner that has gone before the stream was made is a loss") {
  job ranks{2};
  const peer_map gone = ranks_in(ranks, {1});
  catch_up(ranks[0], ranks[1]);
  ranks.nodes[1].close();
  CHECK(failure_of(ranks[0].recv(1, 0, bytes{})).code() == errc::peer_lost);
  for (const peer_map& partner : {gone, peer_map{peer{1}}}) {
    const stream both = end_at(ranks, 0, {.from = partner, .to = partner});
    CHECK(failure_of(both.borrow()).code() == errc::peer_lost);
    CHECK(failure_of(both.write(bytes(1))).code() == errc::peer_lost);
    std::error_code ignored;
    both.close().wait(ignored);
  }
}

TEST_CASE("a reader that stops is reported with its unacknowledged blocks, and the rest go on") {
  const job ranks{3};
  const stream out = writer_at(ranks, 0, {1, 2});
  const stream quitter = reader_at(ranks, 1, {0});
  const stream stayer = reader_at(ranks, 2, {0});
  for (int number = 0; number < 7; ++number)
    put(out, number);
  converse(ranks, 0, 1);
  CHECK(next_number(quitter) == 0);
  converse(ranks, 0, 1);
  finish(quitter.close());
  CHECK(failure_of(quitter.borrow()).code() == errc::closed);
  check_error((converse(ranks, 0, 1), failure_of(out.flush())), errc::peer_lost,
              "rank 1 has stopped reading, with 3 blocks unacknowledged");
  const std::vector<lost_reader> lost = out.lost_readers();
  REQUIRE(lost.size() == 1);
  CHECK(lost[0].reader == ranks.nodes[1].id());
  CHECK(lost[0].unacknowledged == 3);
  put(out, 7);
  put(out, 8);
  request closed = out.close();
  CHECK(drain(stayer) == std::vector{1, 3, 5, 7, 8});
  finish(closed);
}

TEST_CASE("only the keys of a lost reader fail") {
  job ranks{3};
  const stream out = writer_at(ranks, 0, {1, 2}, {.writing = balance::by_key});
  const stream in = reader_at(ranks, 2, {0});
  put(out, 1, 0);
  ranks.nodes[1].close();
  CHECK_HAS(failure_of(out.flush()).what(), "with 1 block unacknowledged");
  CHECK(failure_of(out.write(bytes(1), {.key = 2})).code() == errc::peer_lost);
  CHECK(thrown_by([&] { out.append(1, 2); }).code() == errc::peer_lost);
  put(out, 5, 3);
  CHECK(next_number(in) == 5);
}

TEST_CASE("a writer that comes after its reader has stopped does not wait for it") {
  const job ranks{2};
  finish(reader_at(ranks, 1, {0}).close());
  const stream out = writer_at(ranks, 0, {1});
  finish(out.close());
}

TEST_CASE("a node that closes delivers its streams' last records, and fails their calls") {
  job ranks{2};
  const stream out = writer_at(
      ranks, 0, {1}, {.from = ranks_in(ranks, {1}), .settings = {{"stream_record_age", "1h"}}});
  request waiting = out.borrow();
  out.append(1);
  request closing = ranks.nodes[0].start_close(patience);
  CHECK(failure_of(waiting).code() == errc::closed);
  const stream in = reader_at(ranks, 1, {0});
  finish(closing);
  ranks.nodes[0].close();
  CHECK(next_number(in) == 1);
  CHECK(failure_of(in.borrow()).code() == errc::peer_lost);
  CHECK(thrown_by([&] { out.append(2); }).code() == errc::closed);
  CHECK(failure_of(out.write(bytes(1))).code() == errc::closed);
  CHECK(thrown_by([&] { writer_at(ranks, 0, {1}); }).code() == errc::closed);
}

TEST_CASE("an empty stream ends cleanly, even if its writer has gone before its reader comes") {
  job ranks{2};
  writer_at(ranks, 0, {1}).close().detach();
  ranks.nodes[0].close();
  CHECK(failure_of(ranks[1].recv(0, 0, bytes{})).code() == errc::peer_lost);
  CHECK(drain(reader_at(ranks, 1, {0})).empty());
}

TEST_CASE("nodes that close with blocks for each other do not wait for each other") {
  job ranks{2};
  const std::array out{writer_at(ranks, 0, {1}), writer_at(ranks, 1, {0})};
  put(out[0], 1);
  put(out[1], 1);
  std::array flushes{out[0].flush(), out[1].flush()};
  std::array closes{ranks.nodes[0].start_close(1h), ranks.nodes[1].start_close(1h)};
  for (request& each : closes)
    finish(each);
  for (request& each : flushes)
    CHECK_HAS(failure_of(each).what(), "1 block unacknowledged");
}

TEST_CASE("a node's time to close bounds its wait for a reader, and blocks outlive their node") {
  job ranks{2};
  const stream out = writer_at(ranks, 0, {1});
  const stream in = reader_at(ranks, 1, {0}, {.settings = {{"stream_input_buffers", "1"}}});
  put(out, 1);
  put(out, 2);
  const block held = next_block(in);
  const draft unused = out.reserve().take();
  request flushed = out.flush();
  CHECK(thrown_by([&] { ranks.nodes[0].close(10ms); }).code() == errc::timed_out);
  CHECK_HAS(failure_of(flushed).what(), "2 blocks unacknowledged");
  CHECK(failure_of(in.borrow()).code() == errc::peer_lost);
  ranks.nodes.clear();
  CHECK(held.records<int>()[0] == 1);
}

} // namespace
} // namespace troupe::test
