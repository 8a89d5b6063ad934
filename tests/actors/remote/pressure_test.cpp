// Queues and mailboxes stay bounded, and no message is dropped in silence.

#include "tests/support/actor_nodes.hpp"

namespace troupe::test {
namespace {

const node_options tight{{{"actor_window", "128k"}, {"actor_queue", "1m"}}};

/// Counts strings in order, once the gate is open.
template <class Pass>
caf::actor spawn_counter(actor_node& at, const Pass& pass) {
  return at.system.spawn<caf::detached>([pass]() -> caf::behavior {
    pass();
    const auto count = std::make_shared<std::int32_t>();
    return {[=](const std::string& /*payload*/) { ++*count; },
            [=](caf::get_atom) { return *count; }};
  });
}

TEST_CASE(
    "a stuck receiver gets one window, the sender an error, and other actors their messages") {
  actor_job job{2, tight};
  gate stuck;
  const caf::actor slow = job.share(spawn_counter(job[1], stuck.pass()));
  const caf::actor other = job.share(job[1].system.spawn(mirror));
  constexpr std::int32_t tries = 1000;
  constexpr std::int32_t cost = 1024 + 256;
  std::int32_t refused = 0;
  for (std::int32_t i = 0; i < tries; ++i)
    job[0].self->send(slow, std::string(1024, 'x'));
  finish(job[0]->room_for(other));
  CHECK(job[0].ask<std::int32_t>(other, 1) == 1);
  request room = job[0]->room_for(slow);
  CHECK_FALSE(room.wait_for(100ms));
  CHECK(failure_of(job[0]->room_for(slow, {1ms})).code() == errc::timed_out);
  for (bool more = true; more;)
    job[0].self->receive(
        [&](const caf::error& why) {
          CHECK(code_of(why) == errc::limit_exceeded);
          CHECK_HAS(describe(why), "wait for that actor, and the setting actor_queue is 1 MiB");
          ++refused;
        },
        caf::after(0s) >> [&] { more = false; });
  CHECK(tries - refused <= (128 + 256) * 1024 / cost + 1);
  CHECK(tries - refused >= 256 * 1024 / cost - 10);
  stuck.open();
  finish(room);
  CHECK(job[0].ask<std::int32_t>(slow, caf::get_atom_v) == tries - refused);
}

void send_batches(caf::event_based_actor* self, const node* own, const caf::actor& to, int left,
                  const caf::actor& witness) {
  if (left == 0)
    return self->request(to, patience, caf::get_atom_v).then([=](std::int32_t count) {
      self->send(witness, count);
    });
  for (int i = 0; i < 50; ++i)
    self->send(to, std::string(2000, 'x'));
  own->room_for(to).then(
      self, [=] { send_batches(self, own, to, left - 1, witness); },
      [=](const caf::error& why) { self->quit(why); });
}

TEST_CASE("an actor that waits for room between batches loses nothing, pinned or not") {
  for (const bool pinned : {false, true}) {
    actor_job job{2, tight};
    const caf::actor counter = job.share(spawn_counter(job[1], [] {}));
    const auto witness = caf::actor_cast<caf::actor>(job[0].self);
    pinned ? job[0]->spawn_pinned(send_batches, &*job[0].node, counter, 100, witness)
           : job[0].system.spawn(send_batches, &*job[0].node, counter, 100, witness);
    CHECK(job[0].receive<std::int32_t>() == 5000);
  }
}

bool has_room(const actor_node& sender, const caf::actor& receiver) {
  std::error_code full;
  sender->room_for(receiver, {500ms}).wait(full);
  return !full;
}

TEST_CASE("messages that are skipped count as unread, whatever is read between them") {
  actor_job job{2, tight};
  const caf::actor picky = job.share(job[1].system.spawn([](caf::event_based_actor* self) {
    self->set_default_handler(caf::skip);
    return caf::behavior{[](const buffer& /*payload*/) {}};
  }));
  int rounds = 0;
  for (; rounds < 100 && has_room(job[0], picky); ++rounds) {
    job[0].self->send(picky, std::string(30'000, 'x'));
    job[0].self->send(picky, buffer{bytes(70'000)});
  }
  CHECK(rounds < 10);
}

TEST_CASE("a link and an exit get through a queue that is full") {
  actor_job job{2, tight};
  const caf::actor remote = job.share(job[1].system.spawn(mirror));
  const caf::actor deaf = job.share(caf::actor_cast<caf::actor>(job[1].self));
  for (int i = 0; i < 2; ++i) {
    finish(job[0]->room_for(deaf));
    job[0].self->send(deaf, buffer{bytes(large)});
  }
  job[0].self->link_to(remote);
  caf::anon_send_exit(remote, caf::exit_reason::user_shutdown);
  job[0].self->receive(
      [](const caf::exit_msg& exit) { CHECK((exit.reason == caf::exit_reason::user_shutdown)); },
      [](const caf::error& why) { FAIL(describe(why)); },
      caf::after(patience) >> [] { FAIL("no exit came"); });
}

TEST_CASE("one message may be larger than the queue, and a wait for room ends with its peer") {
  actor_job job{2, tight};
  const caf::actor remote = job.share(job[1].system.spawn(mirror));
  CHECK(job[0].ask<buffer>(remote, buffer{bytes(large)}).size() == large);
  const caf::actor deaf = job.share(caf::actor_cast<caf::actor>(job[1].self));
  for (int i = 0; i < 2; ++i) {
    finish(job[0]->room_for(deaf));
    job[0].self->send(deaf, buffer{bytes(large)});
  }
  request room = job[0]->room_for(deaf);
  job[1].node->close();
  CHECK(failure_of(room).code() == errc::peer_lost);
}

TEST_CASE("an actor that awaits a response gets it although its window is full") {
  actor_job job{2, tight};
  const caf::actor server =
      job.share(job[1].system.spawn([](caf::event_based_actor* self) -> caf::behavior {
        return {[=](const caf::actor& client) {
          for (int i = 0; i < 200; ++i)
            self->send(client, std::string(1024, 'x'));
          return std::int32_t{7};
        }};
      }));
  job[0].system.spawn(
      [server, judge = caf::actor{job[0].self}](caf::event_based_actor* self) -> caf::behavior {
        self->request(server, caf::infinite, caf::actor_cast<caf::actor>(self))
            .await([=](std::int32_t answer) { self->send(judge, answer); });
        return {[=, count = 0](const std::string& /*payload*/) mutable {
          if (++count == 200)
            self->send(judge, true);
        }};
      });
  CHECK(job[0].receive<std::int32_t>() == 7);
  CHECK(job[0].receive<bool>());
}

} // namespace
} // namespace troupe::test
