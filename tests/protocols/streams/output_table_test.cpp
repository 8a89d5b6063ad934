// How a writer's blocks hold their slots, and how its outputs are lost or end.

#include <array>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "protocols/streams/output_table.hpp"
#include "tests/support/checks.hpp"

namespace troupe::streams {
namespace {

/// A table with two slots, and a log of what the table asks for.
struct logged_outputs : output_table::actions {
  using lines = std::vector<std::string>;
  using purpose = control_message::purpose;

  explicit logged_outputs(const std::vector<peer>& readers, balance how = balance::round_robin)
      : table{*this, {0, writer_bit, 64, 2, how}, readers} {}

  void send_control(peer to, const control_message& message) override {
    constexpr std::array names{"attach", "end", "abandon"};
    log.push_back(fmt::format("{} {} to {}", names.at(static_cast<std::size_t>(message.what)),
                              message.amount, name_of(to)));
  }
  void break_link(peer /*id*/, const char* why) override { log.emplace_back(why); }
  std::string name_of(peer id) const override {
    return fmt::format("rank {}", static_cast<std::uint64_t>(id));
  }
  void watch_link(peer id) override { log.push_back("watch " + name_of(id)); }
  void send_block(peer to, const outflow::tagged_block& leaving) override {
    log.push_back(fmt::format("slot {} to {}", leaving.slot, name_of(to)));
  }

  void write(std::uint64_t key = 0) {
    table.enqueue({table.take_slot(), 64, key});
    table.send_granted();
  }

  bool hear(peer from, purpose what, std::uint64_t amount, std::uint64_t acknowledged = 0) {
    const bool counts = table.hear(from, {what, 0, writer_bit, amount, acknowledged});
    table.send_granted();
    return counts;
  }

  std::string take_losses() {
    return table.take_losses().value_or(protocols::fault{errc{}, "none"}).cause;
  }

  lines take_log() { return std::exchange(log, {}); }

  lines log;
  output_table table;
};

TEST_CASE("a block leaves only with a grant, and holds its slot until its send has finished") {
  logged_outputs writer{{peer{1}}};
  writer.table.attach();
  writer.write();
  writer.write();
  CHECK(writer.take_log() == logged_outputs::lines{"attach 64 to rank 1", "watch rank 1"});
  writer.hear(peer{1}, logged_outputs::purpose::grant, 2);
  CHECK(writer.take_log() == logged_outputs::lines{"slot 0 to rank 1", "slot 1 to rank 1"});
  CHECK_FALSE(writer.table.has_free_slot());
  writer.table.finish_send(peer{1}, 1, nullptr);
  CHECK(writer.table.next_slot() == 1);
  CHECK_FALSE(writer.table.has_sent(1));
  writer.table.finish_send(peer{1}, 0, nullptr);
  CHECK(writer.table.has_sent(writer.table.written()));
}

TEST_CASE("a writer's end follows its queued blocks, and settles by their acknowledgement") {
  logged_outputs writer{{peer{1}}};
  writer.write();
  writer.table.mark_clean();
  CHECK_FALSE(writer.table.try_end());
  writer.hear(peer{1}, logged_outputs::purpose::grant, 1);
  CHECK_FALSE(writer.table.try_end());
  CHECK(writer.take_log() == logged_outputs::lines{"slot 0 to rank 1", "end 1 to rank 1"});
  writer.table.finish_send(peer{1}, 0, nullptr);
  CHECK(writer.table.try_end());
  CHECK_FALSE(writer.table.is_settled());
  CHECK(writer.table.describe_waits() == "rank 1 has 1 unacknowledged");
  writer.hear(peer{1}, logged_outputs::purpose::grant, 1, 1);
  CHECK(writer.table.try_end());
  CHECK(writer.table.is_settled());

  writer.table.lose(peer{1}, "has crashed", false);
  CHECK(writer.table.lost_readers().empty());
  CHECK(writer.take_log().empty());
}

TEST_CASE("a reader that has read everything and gone does not hold up the end") {
  const protocols::fault why{errc::peer_lost, "has closed its node"};
  for (const bool send_ends_first : {true, false}) {
    CAPTURE(send_ends_first);
    logged_outputs writer{{peer{1}}};
    writer.hear(peer{1}, logged_outputs::purpose::grant, 1);
    writer.write();
    writer.table.mark_clean();
    CHECK_FALSE(writer.table.try_end());
    writer.hear(peer{1}, logged_outputs::purpose::grant, 1, 1);
    if (send_ends_first)
      writer.table.finish_send(peer{1}, 0, &why);
    writer.table.lose(peer{1}, why.cause, true);
    if (!send_ends_first)
      writer.table.finish_send(peer{1}, 0, &why);
    CHECK(writer.table.try_end());
    CHECK(writer.table.lost_readers().empty());
  }
}

TEST_CASE("a failed send keeps its slot until the reader's loss, which is reported once") {
  logged_outputs writer{{peer{1}}};
  writer.hear(peer{1}, logged_outputs::purpose::grant, 1);
  writer.write();
  writer.write();
  const protocols::fault why{errc::peer_lost, "has crashed"};
  writer.table.finish_send(peer{1}, 0, &why);
  CHECK_FALSE(writer.table.has_free_slot());
  CHECK(writer.table.lose(peer{1}, why.cause, false));
  CHECK_FALSE(writer.table.lose(peer{1}, why.cause, false));
  CHECK(writer.table.has_sent_all());
  CHECK(writer.take_losses() == "rank 1 has crashed, with 2 blocks unacknowledged");
  CHECK(writer.take_losses() == "none");
}

TEST_CASE("a reader that leaves blocks only its own keys, and loses only what comes later") {
  logged_outputs writer{{peer{1}, peer{2}}, balance::by_key};
  const std::size_t reserved = writer.table.take_slot();
  writer.hear(peer{1}, logged_outputs::purpose::leave, 0);
  CHECK(writer.take_log() == logged_outputs::lines{"abandon 0 to rank 1"});
  CHECK(writer.take_losses() == "none");
  CHECK(writer.table.obstacle_to(0, true));
  CHECK_FALSE(writer.table.obstacle_to(1, true));
  CHECK_FALSE(writer.table.obstacle_to(0, false));
  writer.table.commit({reserved, 64, 0});
  CHECK(writer.take_losses() == "rank 1 has stopped reading, with 1 block unacknowledged");
}

TEST_CASE("one reader's refusal fails every later write and flush") {
  logged_outputs writer{{peer{1}, peer{2}}};
  writer.hear(peer{2}, logged_outputs::purpose::wrong_size, 32);
  CHECK(writer.table.obstacle_to(0, true));
  for (int flush = 0; flush < 2; ++flush)
    CHECK(writer.take_losses() == "rank 2 reads blocks of 32 bytes, but these have 64");
}

TEST_CASE("a writer ends the link to a reader that acknowledges blocks which were never sent") {
  logged_outputs writer{{peer{1}}};
  CHECK_FALSE(writer.hear(peer{9}, logged_outputs::purpose::grant, 2));
  CHECK_FALSE(writer.hear(peer{1}, logged_outputs::purpose::grant, 2, 1));
  CHECK(writer.take_log() == logged_outputs::lines{"it has miscounted a stream's blocks"});
}

} // namespace
} // namespace troupe::streams
