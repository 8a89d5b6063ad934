#include <troupe/cluster.hpp>

#include "tests/support/actor_nodes.hpp"

namespace troupe::test {
namespace {

struct two_members_and_client {
  static void subscribe(actor_node& at, const cluster& all, const subscribe_options& options = {}) {
    all.subscribe("news", caf::actor_cast<caf::actor>(at.self), options);
    CHECK(at.receive<subscribed>().topic == "news");
  }

  cluster_key key;
  actor_node first{key.first()};
  actor_node second{key.joining(first)};
  actor_node client{key.client()};
  cluster at_first{*first.node};
  cluster at_second{*second.node};
  cluster at_client{*client.node, second->address()};
};

TEST_CASE_FIXTURE(two_members_and_client,
                  "each subscriber gets each publisher's messages once, in order") {
  constexpr std::int32_t count = 300;
  subscribe(first, at_first);
  subscribe(second, at_second);
  subscribe(client, at_client);
  actor_node late{key.joining(first)};
  const std::array publishers{at_first, at_client, cluster{*late.node}};
  for (std::int32_t step = 0; step < 3 * count; ++step)
    caf::anon_send(publishers.at(static_cast<std::size_t>(step % 3)).topic("news"), step);
  for (actor_node* const each : {&first, &second, &client}) {
    std::array<std::int32_t, 3> next{0, 1, 2};
    for (std::int32_t step = 0; step < 3 * count; ++step) {
      const auto got = each->receive<std::int32_t>();
      std::int32_t& expected = next.at(static_cast<std::size_t>(got % 3));
      REQUIRE(got == expected);
      expected += 3;
    }
  }
  CHECK(code_of(first.refusal_of(at_first.topic("news"), 1)) == errc::invalid_argument);
}

TEST_CASE_FIXTURE(two_members_and_client,
                  "a slow subscriber is told of its gap, and holds nobody up") {
  const caf::scoped_actor slow{second.system};
  at_second.subscribe("news", caf::actor_cast<caf::actor>(slow), {.queue = 10});
  slow->receive([](const subscribed& /*done*/) {});
  subscribe(second, at_second);
  for (std::int32_t step = 0; step < 100; ++step)
    caf::anon_send(at_first.topic("news"), step);
  for (std::int32_t step = 0; step < 100; ++step)
    REQUIRE(second.receive<std::int32_t>() == step);
  std::int32_t read = 0;
  bool reads = true;
  slow->receive_while(reads)([&](std::int32_t step) { CHECK(step == read++); },
                             [&](const messages_missed& gap) { reads = gap.topic != "news"; });
  CHECK(read == 10);

  at_second.unsubscribe("news", caf::actor_cast<caf::actor>(slow));
  caf::anon_send(at_first.topic("news"), 100);
  CHECK(second.receive<std::int32_t>() == 100);
  CHECK(slow->mailbox().empty());
}

TEST_CASE_FIXTURE(two_members_and_client,
                  "a client subscribes again by itself when its server is back") {
  std::optional<actor_node> server{key.joining(first)};
  const std::string address = (*server)->address();
  subscribe(client, cluster{*client.node, address});
  server.reset();
  setting_values again = key.joining(first);
  again["listen"] = address;
  server.emplace(again);
  CHECK(client.receive<subscribed>().topic == "news");
  caf::anon_send(at_first.topic("news"), 7);
  CHECK(client.receive<std::int32_t>() == 7);
}

} // namespace
} // namespace troupe::test
