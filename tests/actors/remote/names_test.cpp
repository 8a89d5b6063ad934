// Publishing, looking up, and spawning by name.

#include "tests/support/actor_nodes.hpp"

namespace troupe::test {
namespace {

template <class Action>
void check_fails(Action&& action, errc code, const std::string& words) {
  check_error(thrown_by(action), code, words);
}

TEST_CASE("a lookup waits for its name, and each rank of a job has names of its own") {
  actor_job job{3};
  auto early = job[0]->start_lookup<adder>(1, "worker", {patience});
  auto anywhere = job[0]->start_lookup<adder>("unique", {patience});
  CHECK_FALSE(early.wait_for(50ms));
  for (std::int32_t rank = 0; actor_node & each : job)
    each->publish(each.system.spawn(add_to, rank++), "worker");
  job[2]->publish(job[2].system.spawn(add_to, 20), "unique");
  CHECK(job[0].ask<std::int32_t>(early.take(), caf::add_atom_v, 0) == 1);
  CHECK(job[0].ask<std::int32_t>(anywhere.take(), caf::add_atom_v, 0) == 20);
  CHECK(job[0].ask<std::int32_t>(job[0]->lookup<adder>(0, "worker"), caf::add_atom_v, 0) == 0);
  CHECK(job[0].ask<std::int32_t>(job[0]->lookup<adder>(job[0]->world().peer_of(2), "worker"),
                                 caf::add_atom_v, 0) == 2);
}

TEST_CASE("an unknown name, a wrong interface and a bad argument each say which it is") {
  actor_job job{2};
  const node& here = *job[0].node;
  job[1]->publish(job[1].system.spawn(add_to, 1), "typed");
  job[1]->publish(job[1].system.spawn(mirror), "dynamic");
  here.lookup(1, "dynamic");
  check_fails([&] { here.lookup(1, "other", {500ms}); }, errc::unknown_name,
              R"(lookup of "other" failed: no actor had that name by the deadline; )"
              R"(the names were: "dynamic", "typed")");
  check_fails([&] { here.lookup(1, "typed"); }, errc::wrong_interface, "the actor is typed as");
  check_fails([&] { here.lookup<adder>(1, "dynamic"); }, errc::wrong_interface,
              "the actor is dynamically typed");
  check_fails([&] { here.lookup(2, "typed"); }, errc::invalid_rank, "there is no rank 2");
  check_fails([&] { here.lookup(peer{1}, "typed"); }, errc::peer_lost, "never known here");
  check_fails([&] { here.lookup(1, ""); }, errc::invalid_argument, "1 to 1024 bytes, not 0");
  check_fails([&] { here.publish(caf::actor{}, "x"); }, errc::invalid_argument, "empty");
  check_fails([&] { job[1]->publish(job[1].system.spawn(mirror), "typed"); }, errc::name_taken,
              "rank 1 has that name");
  check_fails([] { node{}.lookup(0, "x"); }, errc::invalid_argument, "troupe::node{system}");
}

TEST_CASE("a name is free again once it is withdrawn, or its actor has quit") {
  actor_node alone{{}};
  const caf::actor first = alone.system.spawn(mirror);
  alone->publish(first, "name");
  alone->unpublish("name");
  const caf::actor second = alone.system.spawn(mirror);
  alone.self->monitor(second);
  alone->publish(second, "name");
  CHECK((alone->lookup("name") == second));
  alone.self->send_exit(second, caf::exit_reason::kill);
  alone.receive<caf::down_msg>();
  alone->publish(first, "name");
  CHECK((alone->lookup("name") == first));
}

TEST_CASE("remote spawn checks the type, its arguments and its interface") {
  actor_job job{2};
  const node& here = *job[0].node;
  for (const int rank : {0, 1}) {
    const auto made = here.remote_spawn<adder>(rank, "adder", caf::make_message(40));
    CHECK(here.peer_of(made) == here.world().peer_of(rank));
    CHECK(job[0].ask<std::int32_t>(made, caf::add_atom_v, 2) == 42);
  }
  const auto spawning = [&](const char* type, const caf::message& arguments) {
    return [=, &here] { here.remote_spawn(1, type, arguments); };
  };
  check_fails(spawning("other", {}), errc::unknown_name, "rank 1 has no such type");
  check_fails(spawning("adder", caf::make_message("forty")), errc::invalid_argument, "forty");
  check_fails(spawning("adder", caf::make_message(1)), errc::wrong_interface, "dynamically typed");
  check_fails(spawning("adder", caf::make_message(garbled{})), errc::undecodable, "cannot take");
}

TEST_CASE("an actor can publish, look up and spawn, and is stopped from blocking") {
  actor_job job{2};
  const auto body = [own = &*job[0].node](caf::event_based_actor* self, const caf::actor& witness,
                                          const std::string& name) {
    const auto fail = [=](const caf::error& why) { self->send(witness, describe(why)); };
    try {
      own->lookup(name);
    } catch (const error& refusal) {
      self->send(witness, std::string{refusal.what()});
    }
    const auto look_up = [=] {
      own->start_lookup<adder>(name).then(
          self,
          [=](const adder& found) {
            self->request(found, patience, caf::add_atom_v, 2).then([=](std::int32_t sum) {
              self->send(witness, std::to_string(sum));
            });
          },
          fail);
    };
    own->start_remote_spawn<adder>(1, "adder", caf::make_message(40))
        .then(
            self,
            [=](const adder& made) { own->start_publish(made, name).then(self, look_up, fail); },
            fail);
  };
  const auto witness = caf::actor_cast<caf::actor>(job[0].self);
  for (const bool pinned : {false, true}) {
    pinned ? job[0]->spawn_pinned(body, witness, "a") : job[0].system.spawn(body, witness, "b");
    CHECK_HAS(job[0].receive<std::string>(), "use start_lookup");
    CHECK(job[0].receive<std::string>() == "42");
  }
}

TEST_CASE("a node that was made beside an actor system can be closed by another thread") {
  const actor_node application;
  node alone;
  auto closed = std::async(std::launch::async, [&] { alone.close(); });
  CHECK(closed.wait_for(patience) == std::future_status::ready);
}

} // namespace
} // namespace troupe::test
