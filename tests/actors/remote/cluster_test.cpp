// Members that join and leave, and clients that connect.

#include <deque>
#include <future>

#include "tests/support/actor_nodes.hpp"

namespace troupe::test {
namespace {

struct three_members {
  cluster_key key;
  std::optional<actor_node> first{key.first()};
  actor_node second{key.joining(*first)};
  actor_node third{key.joining(second)};
};

TEST_CASE_FIXTURE(three_members, "members join through any other, and go on without the first") {
  CHECK_FALSE((*first)->address().ends_with(":0"));
  CHECK((*first)->members().size() == 3);
  CHECK((third->members() == (*first)->members()));
  third->watch_members(caf::actor_cast<caf::actor>(third.self));
  for (const member& each : third->members())
    CHECK(third.receive<member_joined>().address == each.address);
  const member gone{(*first)->id(), (*first)->address()};
  first.reset();
  const auto lost = third.receive<member_lost>();
  CHECK(lost.id == gone.id);
  CHECK(lost.left);
  CHECK_HAS(lost.reason, gone.address + " has closed its node");
  actor_node fourth{key.joining(third)};
  CHECK(third.receive<member_joined>().id == fourth->id());
  CHECK(fourth->members().size() == 3);
}

TEST_CASE("nodes that join at once through different members all find each other") {
  const cluster_key key;
  actor_node first{key.first()};
  actor_node second{key.joining(first)};
  std::deque<actor_node> newcomers(6);
  std::vector<std::future<void>> joins;
  joins.reserve(newcomers.size());
  for (actor_node& each : newcomers)
    joins.push_back(
        std::async(std::launch::async,
                   [&each, settings = key.joining(joins.size() % 2 == 0 ? first : second)] {
                     each.node.emplace(each.system, node_options{settings});
                   }));
  for (std::future<void>& each : joins)
    each.get();
  for (const actor_node& each : newcomers)
    CHECK(each->members().size() == 8);
}

TEST_CASE_FIXTURE(three_members, "a name belongs to one member, and is free when that has gone") {
  (*first)->publish(first->system.spawn(add_to, 1), "name");
  CHECK(third.ask<std::int32_t>(third->lookup<adder>("name"), caf::add_atom_v, 0) == 1);
  const error taken = thrown_by([&] { third->publish(third.system.spawn(add_to, 3), "name"); });
  CHECK(taken.code() == errc::name_taken);
  CHECK_HAS(taken.what(), (*first)->address());
  first.reset();
  third->publish(third.system.spawn(add_to, 3), "name");
  CHECK(second.ask<std::int32_t>(second->lookup<adder>("name"), caf::add_atom_v, 0) == 3);

  auto awaited = second->start_lookup("later", {patience});
  actor_node fourth{key.joining(third)};
  fourth->publish(fourth.system.spawn(mirror), "later");
  CHECK(second->peer_of(awaited.take()) == fourth->id());
}

TEST_CASE_FIXTURE(three_members, "of members that publish one name at once, exactly one gets it") {
  for (int round = 0; round < 30; ++round) {
    std::vector<request> claims;
    for (actor_node* each : {&*first, &second, &third, &second})
      claims.push_back(
          (*each)->start_publish(each->system.spawn(mirror), std::to_string(round), {patience}));
    CHECK(std::ranges::count_if(claims, [](request& each) {
            std::error_code code;
            each.wait(code);
            CHECK((!code || code == errc::name_taken));
            return !code;
          }) == 1);
  }
}

TEST_CASE_FIXTURE(three_members, "members form groups for tagged messages and collectives") {
  const std::vector<peer> peers{third->id(), (*first)->id()};
  const group one = (*first)->make_group(peers, "pair");
  const group zero = third->make_group(peers, "pair");
  CHECK(one.rank() == 1);
  CHECK(one.peer_of(0) == third->id());
  check_transfer(one, zero, large);
  auto sum = zero.allreduce(std::vector{1}, troupe::sum);
  finish(one.allreduce(std::vector{2}, troupe::sum));
  CHECK(sum.take() == std::vector{3});
  CHECK(thrown_by([&] { second->make_group(peers); }).code() == errc::invalid_argument);
  CHECK(thrown_by([&] {
          third->make_group({peers[0], peers[0]});
        }).code() == errc::invalid_argument);

  // What a member has sent outlives it, even for a group that is made afterwards.
  finish((*first)->make_group(peers, "late").send(0, 5, pattern(8)));
  request never = zero.recv_new(1, 0);
  first.reset();
  CHECK(failure_of(never).code() == errc::peer_lost);
  CHECK(same(third->make_group(peers, "late").recv_new(1, 5).take(), pattern(8)));
  CHECK(failure_of(zero.barrier()).code() == errc::peer_lost);
}

TEST_CASE_FIXTURE(three_members, "a client reaches the whole cluster, and is no member") {
  third->publish(third.system.spawn([](caf::event_based_actor* self) -> caf::behavior {
    return {[=](const caf::actor& client) { self->send(client, "called back"); },
            [=](caf::close_atom) { self->quit(caf::exit_reason::user_shutdown); }};
  }),
                 "far");
  actor_node client{key.client()};
  const peer server = client->connect(second->address());
  CHECK(client->members().empty());
  CHECK(second->members().size() == 3);
  const caf::actor far = client->lookup(server, "far");
  client.self->send(far, caf::actor_cast<caf::actor>(client.self));
  CHECK(client.receive<std::string>() == "called back");
  const error absent = thrown_by([&] { client->lookup(server, "near", {500ms}); });
  CHECK(absent.code() == errc::unknown_name);
  CHECK_HAS(absent.what(), R"(the names were: "far")");
  client.self->link_to(far);
  client.self->send(far, caf::close_atom_v);
  CHECK((client.receive<caf::exit_msg>().reason == caf::exit_reason::user_shutdown));
  CHECK(thrown_by([&] { second->disconnect(third->id()); }).code() == errc::invalid_argument);
}

TEST_CASE_FIXTURE(three_members, "a relayed request fails with the member that has it") {
  third->publish(caf::actor_cast<caf::actor>(third.self), "deaf");
  actor_node client{key.client()};
  const caf::actor deaf = client->lookup(client->connect(second->address()), "deaf");
  auto pending = client.self->request(deaf, patience, caf::get_atom_v);
  client.self->send(deaf, 1);
  third.receive<std::int32_t>();
  third.node->close();
  pending.receive([] { FAIL("nobody could answer"); },
                  [&](const caf::error& why) {
                    CHECK(describe(why) ==
                          "node " + to_string(third->id()) + " has closed its node");
                  });
}

TEST_CASE_FIXTURE(three_members, "a relayed message for an actor that has ended reaches no other") {
  const auto witness = caf::actor_cast<caf::actor>(third.self);
  third->publish(third.system.spawn([=](caf::event_based_actor* self) {
    return caf::behavior{[=](std::int32_t own) {
      return self->spawn([=](caf::event_based_actor* child) {
        return caf::behavior{[=](std::int32_t meant) {
          if (meant != own)
            child->send(witness, meant);
          child->quit();
        }};
      });
    }};
  }),
                 "maker");
  actor_node client{key.client()};
  const caf::actor maker = client->lookup(client->connect(second->address()), "maker");
  for (std::int32_t round = 0; round < 50; ++round) {
    const auto child = client.ask<caf::actor>(maker, round);
    for (int i = 0; i < 200; ++i)
      client.self->send(child, round);
  }
  client.ask<caf::actor>(maker, 0);
  third.self->send(witness, -1);
  CHECK(third.receive<std::int32_t>() == -1);
}

TEST_CASE("a client reconnects after it has hung up, and after its server has been replaced") {
  const cluster_key key;
  std::optional<actor_node> server{key.first()};
  const std::string address = (*server)->address();
  actor_node client{key.client()};
  for (const bool replace : {false, true, false}) {
    (*server)->unpublish("mirror");
    (*server)->publish(server->system.spawn(mirror), "mirror");
    const peer connection = client->connect(address);
    const caf::actor remote = client->lookup(connection, "mirror");
    CHECK(client.ask<std::int32_t>(remote, 1) == 1);
    client.self->monitor(remote);
    replace ? server.reset() : client->disconnect(connection);
    CHECK((client.receive<caf::down_msg>().source == remote));
    if (!replace)
      continue;
    CHECK(code_of(client.refusal_of(remote, 1)) == errc::peer_lost);
    CHECK_HAS(thrown_by([&] { client->connect(address); }).what(), "Connection refused");
    server.emplace(key.first(address));
  }
}

TEST_CASE("a wrong key, an open key file, a taken port and a bad address are each refused") {
  const cluster_key key;
  const cluster_key other;
  actor_node server{key.first()};
  const auto refusal = [](const setting_values& settings) {
    return std::string{thrown_by([&] { node{{settings}}; }).what()};
  };
  CHECK_HAS(refusal(other.joining(server)), "different keys");
  const error wrong = thrown_by([&] { node{{other.client()}}.connect(server->address()); });
  CHECK(wrong.code() == errc::cannot_join);
  CHECK_HAS(wrong.what(), "different keys");
  CHECK_HAS(refusal(key.first(server->address())), "Address already in use");
  CHECK_HAS(refusal(key.first("127.0.0.1")), "must be HOST:PORT");
  CHECK_HAS(thrown_by([&] { node{{key.client()}}.connect("nowhere"); }).what(),
            "must be HOST:PORT");
  std::filesystem::permissions(key.path(), std::filesystem::perms::others_read,
                               std::filesystem::perm_options::add);
  CHECK_HAS(refusal(key.first()), "chmod 600");
  CHECK_HAS(refusal(key.joining(server)), "chmod 600");
  CHECK_HAS(thrown_by([&] { node{{key.client()}}.connect(server->address()); }).what(),
            "chmod 600");
  CHECK(server->members().size() == 1);
}

} // namespace
} // namespace troupe::test
