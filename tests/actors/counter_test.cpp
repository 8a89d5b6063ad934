#include <future>

#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

traffic_counter counted(const node& at, int rank, protocol_kind protocol) {
  traffic_counter all;
  for (const traffic_counter& row : at.counters()) {
    if (row.rank != rank || row.protocol != protocol)
      continue;
    all.driver += row.driver;
    all.sent = {all.sent.messages + row.sent.messages, all.sent.bytes + row.sent.bytes};
    all.received = {all.received.messages + row.received.messages,
                    all.received.bytes + row.received.bytes};
  }
  return all;
}

TEST_CASE("both ends count a message by its peer, its driver and its protocol") {
  const job ranks{3};
  CHECK(ranks.nodes[0].counters().empty());
  for (const std::size_t size : {std::size_t{0}, std::size_t{100}, medium, large})
    check_transfer(ranks[0], ranks[1], size);
  check_transfer(ranks[0], ranks[0], 7);

  const traffic_counter eager = counted(ranks.nodes[0], 1, protocol_kind::eager);
  CHECK(eager.driver == "shm");
  CHECK(eager.sent == amount{2, 100});
  CHECK(eager.received == amount{});
  CHECK(counted(ranks.nodes[1], 0, protocol_kind::eager).received == eager.sent);
  CHECK(counted(ranks.nodes[0], 1, protocol_kind::rendezvous).sent == amount{2, medium + large});
  CHECK(counted(ranks.nodes[1], 0, protocol_kind::rendezvous).received ==
        amount{2, medium + large});
  CHECK(counted(ranks.nodes[0], 0, protocol_kind::eager).driver == "self");
  CHECK(ranks.nodes[0].counters().size() == 3);
  CHECK(ranks.nodes[2].counters().empty());
}

TEST_CASE("counters add up over lanes, and outlast the peer but not the node") {
  job ranks{2};
  check_transfer(ranks[0], ranks[1], 10);
  check_transfer(ranks[0].on(lane{ranks.nodes[0], "a"}), ranks[1].on(lane{ranks.nodes[1], "a"}), 5);
  ranks.nodes[0].close();
  CHECK(failure_of(ranks[1].recv(0, 0, bytes{})).code() == errc::peer_lost);
  CHECK(counted(ranks.nodes[1], 0, protocol_kind::eager).received == amount{2, 15});
  CHECK(thrown_by([&] { ranks.nodes[0].counters(); }).code() == errc::closed);
}

TEST_CASE("a reduction that asks for the counters gets an error, and no hang") {
  const job ranks{2};
  const auto asks = [&](int /*left*/, int /*right*/) {
    return static_cast<int>(thrown_by([&] { ranks.nodes[1].counters(); }).code().value());
  };
  auto first = ranks[0].allreduce(std::vector{0}, asks);
  auto second = ranks[1].allreduce(std::vector{0}, asks);
  CHECK(second.take() == std::vector{static_cast<int>(errc::would_deadlock)});
  finish(first);
}

TEST_CASE("an access to mapped memory counts at its origin, and an active message at both ends") {
  const job ranks{2};
  auto memory = ranks.nodes[1].allocate(64);
  const region open = ranks[1].expose(memory);
  finish(ranks[0].put(open.key(), 0, bytes(24)));
  finish(ranks[0].get(open.key(), 0, bytes(40)));
  const traffic_counter direct = counted(ranks.nodes[0], 1, protocol_kind::direct_access);
  CHECK(direct.sent == amount{1, 24});
  CHECK(direct.received == amount{1, 40});

  std::promise<amount> seen;
  ranks[1].on_active("look", [&](const active_message& /*message*/) {
    seen.set_value(counted(ranks.nodes[1], 0, protocol_kind::one_sided).received);
  });
  finish(ranks[0].send_active(1, "look", 0, bytes(33)));
  const amount received = seen.get_future().get();
  CHECK(received.bytes == 33);
  CHECK(counted(ranks.nodes[0], 1, protocol_kind::one_sided).sent == received);
}

} // namespace
} // namespace troupe::test
