// How a reader admits writers, grants and acknowledges their blocks, and learns of their ends.

#include <array>
#include <deque>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "protocols/streams/input_table.hpp"
#include "tests/support/checks.hpp"

namespace troupe::streams {
namespace {

/// A table with two buffers for each writer, and a log of what the table asks for.
struct logged_inputs : input_table::actions {
  using lines = std::vector<std::string>;
  using purpose = control_message::purpose;

  struct posted_receive {
    std::uint64_t input = 0;
    input_table::receive_result result = {};
  };

  /// An open stream's budget is the buffers of one writer.
  explicit logged_inputs(const std::vector<peer>& mapped = {})
      : table{*this, {mapped.empty(), 64, 64, 2, 128}, mapped} {}

  void send_control(peer to, const control_message& message) override {
    constexpr std::array names{"attach",     "end",  "abandon",   "grant",  "leave",
                               "wrong_size", "full", "no_memory", "crowded"};
    log.push_back(fmt::format("{} {} {} to {}", names.at(static_cast<std::size_t>(message.what)),
                              message.amount, message.acknowledged, name_of(to)));
  }
  void break_link(peer /*id*/, const char* why) override { log.emplace_back(why); }
  std::string name_of(peer id) const override {
    return fmt::format("rank {}", static_cast<std::uint64_t>(id));
  }
  std::shared_ptr<std::byte> allocate_buffers(std::size_t bytes) override {
    const auto memory = std::make_shared<std::vector<std::byte>>(bytes);
    return {memory, has_memory ? memory->data() : nullptr};
  }
  void* post_receive(std::uint64_t number, peer /*writer*/, std::uint64_t /*context*/,
                     std::byte* memory) override {
    log.emplace_back("post");
    receives.push_back({number, {memory, 64, receives.size()}});
    return &receives.back();
  }
  void cancel_receive(void* handle) override {
    log.push_back(fmt::format("cancel {}", collect_receive(handle).key));
  }
  input_table::receive_result collect_receive(void* handle) override {
    return static_cast<posted_receive*>(handle)->result;
  }

  void attach(peer from, std::uint64_t block_size = 64) {
    table.attach({from, writer_bit, block_size});
    table.admit_writers();
  }

  /// Ends the receive that was posted at that position, which is also its block's key.
  void land(std::size_t position, std::optional<errc> failure = {}) {
    receives.at(position).result.failure = failure;
    table.land(receives.at(position).input, &receives.at(position));
  }

  bool end(peer from, std::uint64_t blocks, purpose how = purpose::end) {
    return table.hear_end(from, {how, 0, writer_bit, blocks});
  }

  std::string take_cause() {
    REQUIRE(table.has_event());
    return table.take_event().why.value_or(protocols::fault{errc{}, "clean"}).cause;
  }

  lines take_log() { return std::exchange(log, {}); }

  lines log;
  std::deque<posted_receive> receives;
  bool has_memory = true;
  input_table table;
};

TEST_CASE("a reader grants only receives that are posted, and reads blocks in their order") {
  logged_inputs reader{{peer{1}}};
  reader.attach(peer{1});
  CHECK(reader.take_log() == logged_inputs::lines{"post", "post", "grant 2 0 to rank 1"});
  reader.land(1);
  CHECK_FALSE(reader.table.is_readable());
  reader.land(0);
  CHECK(reader.table.choose().key == 0);
  reader.table.consume(reader.table.choose());
  CHECK(reader.take_log() == logged_inputs::lines{"post", "grant 3 1 to rank 1"});

  const input_table::ready_block lent = reader.table.choose();
  reader.table.lend(lent);
  CHECK(reader.take_log().empty());
  CHECK(reader.table.give_back(lent.input, lent.memory));
  CHECK(reader.take_log() == logged_inputs::lines{"post", "grant 4 2 to rank 1"});
}

TEST_CASE("a writer's end that overtakes its blocks ends the input only after them") {
  logged_inputs reader{{peer{1}}};
  reader.attach(peer{1});
  reader.take_log();
  CHECK(reader.end(peer{1}, 1));
  CHECK(reader.take_log() == logged_inputs::lines{"cancel 1"});
  reader.land(1, errc::cancelled);
  CHECK_FALSE(reader.table.is_readable());
  reader.land(0);
  reader.table.consume(reader.table.choose());
  CHECK(reader.take_log() == logged_inputs::lines{"grant 2 1 to rank 1"});
  CHECK(reader.table.is_readable());
  CHECK_FALSE(reader.table.has_event());
  CHECK_FALSE(reader.table.first_loss());
}

TEST_CASE("a reader ends the link to a writer that claims more blocks than were granted") {
  logged_inputs reader;
  reader.attach(peer{1});
  CHECK_FALSE(reader.end(peer{1}, 3));
  CHECK(reader.log.back() == "it has miscounted a stream's blocks");
}

TEST_CASE("a writer that has yet to be admitted may end, but only with no blocks") {
  logged_inputs reader;
  for (const peer each : {peer{1}, peer{2}})
    reader.table.attach({each, writer_bit, 64});
  CHECK(reader.end(peer{1}, 0));
  CHECK_FALSE(reader.end(peer{2}, 1));
  CHECK(reader.take_log() == logged_inputs::lines{"it has miscounted a stream's blocks"});
}

TEST_CASE("a refused writer is told why, and so is the reader's caller") {
  logged_inputs reader;
  reader.attach(peer{1}, 32);
  CHECK(reader.take_log() == logged_inputs::lines{"wrong_size 64 0 to rank 1"});
  CHECK(reader.take_cause() == "rank 1 writes blocks of 32 bytes, but these have 64");
  reader.has_memory = false;
  reader.attach(peer{2});
  CHECK(reader.take_log() == logged_inputs::lines{"no_memory 128 0 to rank 2"});
  CHECK(reader.take_cause() == "rank 2 was refused, for lack of 128 bytes of memory");
}

TEST_CASE("a writer beyond the budget waits only for the buffers of a writer that has ended") {
  logged_inputs reader;
  reader.attach(peer{1});
  reader.attach(peer{2});
  CHECK(reader.log.back() == "full 128 0 to rank 2");
  CHECK_HAS(reader.take_cause(), "stream_input_memory of 128 bytes");

  reader.end(peer{1}, 0, logged_inputs::purpose::abandon);
  reader.take_log();
  reader.attach(peer{3});
  CHECK(reader.take_log().empty());
  reader.land(0, errc::cancelled);
  reader.land(1, errc::cancelled);
  reader.table.admit_writers();
  CHECK(reader.take_log() == logged_inputs::lines{"post", "post", "grant 2 0 to rank 3"});
  CHECK(reader.take_cause() == "rank 1 has left the stream without closing it");
}

TEST_CASE("a writer's loss is reported after its last whole block") {
  logged_inputs reader{{peer{1}, peer{2}}};
  reader.attach(peer{1});
  CHECK(reader.table.describe_waits() == "it waits for rank 2, which has not made its end; rank 1");
  reader.table.lose(peer{2}, "has crashed");
  CHECK(reader.take_cause() == "rank 2 has crashed");

  reader.land(0);
  reader.land(1, errc::peer_lost);
  reader.table.lose(peer{1}, "has vanished");
  CHECK_FALSE(reader.table.has_event());
  reader.take_log();
  reader.table.consume(reader.table.choose());
  CHECK(reader.take_log().empty());
  CHECK(reader.take_cause() == "rank 1 has vanished");
}

TEST_CASE("a reader that stops keeps its receives until the writer has answered") {
  logged_inputs reader;
  reader.attach(peer{1});
  reader.land(0);
  reader.table.lend(reader.table.choose());
  reader.take_log();
  reader.table.stop(true);
  CHECK(reader.take_log() == logged_inputs::lines{"leave 2 1 to rank 1"});
  CHECK_FALSE(reader.table.is_finished());
  reader.end(peer{1}, 2);
  reader.land(1);
  CHECK_FALSE(reader.table.has_block());
  CHECK(reader.table.is_finished());
}

} // namespace
} // namespace troupe::streams
