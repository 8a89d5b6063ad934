// Handles, monitors and links across nodes, and what keeps an actor alive.

#include "tests/support/actor_nodes.hpp"

namespace troupe::test {
namespace {

/// Makes a mirror for each request, which nothing here holds, and has `watcher` monitor it.
caf::behavior factory(caf::event_based_actor* self, const caf::actor& watcher) {
  return {[=](caf::get_atom) {
    caf::actor made = self->spawn(mirror);
    made->attach_functor([watcher] { caf::anon_send(watcher, true); });
    return made;
  }};
}

caf::actor handle_of(actor_node& owner) {
  return caf::actor_cast<caf::actor>(owner.self);
}

bool stays_quiet(actor_node& owner) {
  bool quiet = false;
  owner.self->receive([](bool) {}, [](const caf::exit_msg&) {},
                      caf::after(300ms) >> [&] { quiet = true; });
  return quiet;
}

TEST_CASE("an actor lives while another node has its handle, and ends when that is dropped") {
  actor_job job{2};
  const caf::actor maker = job.share(job[1].system.spawn(factory, handle_of(job[1])));
  auto made = job[0].ask<caf::actor>(maker, caf::get_atom_v);
  CHECK(stays_quiet(job[1]));
  CHECK((job[0].ask<caf::actor>(made, made) == made));
  job[0].self->monitor(made);
  made = nullptr;
  CHECK(job[1].receive<bool>());
  CHECK((job[0].receive<caf::down_msg>().reason == caf::exit_reason::unreachable));
}

TEST_CASE("a third node's handle keeps its actor alive, without the node that passed it on") {
  actor_job job{3};
  const caf::actor last = job.share(handle_of(job[0]), 0, 1);
  const caf::actor maker = job.share(job[2].system.spawn(factory, handle_of(job[2])), 2, 1);
  job[1].self->send(last, job[1].ask<caf::actor>(maker, caf::get_atom_v));
  auto made = job[0].receive<caf::actor>();
  CHECK(job[0]->peer_of(made) == job[2]->id());
  CHECK(job[0].ask<std::int32_t>(made, 1) == 1);
  job[1].node->close();
  CHECK(stays_quiet(job[2]));
  CHECK(job[0].ask<std::int32_t>(made, 2) == 2);
  made = nullptr;
  CHECK(job[2].receive<bool>());
}

TEST_CASE(
    "a monitor hears of an exit after the actor's last message, even one that was held back") {
  actor_job job{2, {{{"actor_window", "128k"}}}};
  constexpr std::int32_t count = 5000;
  const caf::actor talker = job.share(job[1].system.spawn([](caf::event_based_actor* self) {
    return caf::behavior{[=](const caf::actor& to) {
      for (std::int32_t i = 0; i < count; ++i)
        self->send(to, i);
      self->quit(caf::exit_reason::user_shutdown);
    }};
  }));
  job[0].self->monitor(talker);
  job[0].self->send(talker, handle_of(job[0]));
  std::int32_t heard = 0;
  for (bool down = false; !down;)
    job[0].self->receive([&](std::int32_t number) { REQUIRE(number == heard++); },
                         [&](const caf::down_msg& news) {
                           CHECK((news.source == talker));
                           CHECK((news.reason == caf::exit_reason::user_shutdown));
                           down = true;
                         },
                         caf::after(patience) >> [] { FAIL("no news came"); });
  CHECK(heard == count);
  CHECK((job[0].refusal_of(talker, 1) == caf::sec::request_receiver_down));
}

/// Passes on its exit messages, and links or unlinks when told to.
caf::behavior linker(caf::event_based_actor* self, const caf::actor& witness) {
  self->set_exit_handler([=](const caf::exit_msg& exit) { self->send(witness, exit); });
  return {[=](caf::put_atom, const caf::actor& other) { return self->link_to(other), true; },
          [=](caf::delete_atom, const caf::actor& other) { return self->unlink_from(other), true; },
          [=](caf::close_atom) { self->quit(caf::exit_reason::user_shutdown); },
          [](std::int32_t x) { return x; }};
}

struct linked_pair {
  explicit linked_pair(bool pinned = false)
      : near{pinned ? job[0]->spawn_pinned(linker, handle_of(job[0]))
                    : job[0].system.spawn(linker, handle_of(job[0]))} {
    job[0].ask<bool>(near, caf::put_atom_v, far);
    job[0].ask<std::int32_t>(far, 0);
  }

  actor_job job{2};
  caf::actor near;
  caf::actor far = job.share(job[1].system.spawn(linker, handle_of(job[1])));
};

TEST_CASE("a link carries exactly one exit, in either direction") {
  for (const bool pinned : {false, true}) {
    for (const std::size_t quitter : {0U, 1U}) {
      linked_pair pair{pinned};
      caf::anon_send(quitter == 0 ? pair.near : pair.far, caf::close_atom_v);
      actor_node& other = pair.job[1 - quitter];
      CHECK((other.receive<caf::exit_msg>().reason == caf::exit_reason::user_shutdown));
      CHECK(stays_quiet(other));
    }
  }
}

TEST_CASE("unlinking ends a link at both nodes, and send_exit is an ordinary message") {
  linked_pair pair;
  pair.job[0].ask<bool>(pair.near, caf::delete_atom_v, pair.far);
  caf::anon_send(pair.near, caf::close_atom_v);
  CHECK(stays_quiet(pair.job[1]));
  pair.job[0].self->send_exit(pair.far, caf::exit_reason::normal);
  CHECK((pair.job[1].receive<caf::exit_msg>().source.id() == pair.job[0].self->id()));
}

TEST_CASE("a node that goes breaks links, and answers present and later requests with its name") {
  linked_pair pair;
  actor_node& here = pair.job[0];
  const caf::actor deaf = pair.job.share(handle_of(pair.job[1]));
  auto pending = here.self->request(deaf, patience, caf::get_atom_v);
  here.ask<std::int32_t>(pair.far, 0);
  pair.job[1].node->close();
  const auto check = [](const caf::error& why) {
    CHECK(code_of(why) == errc::peer_lost);
    CHECK(describe(why) == "rank 1 has closed its node");
  };
  pending.receive([] { FAIL("nobody could answer"); }, check);
  CHECK((here.receive<caf::exit_msg>().reason == caf::exit_reason::remote_link_unreachable));
  check(here.refusal_of(deaf, 1));
  CHECK(thrown_by([&] { here->lookup(1, "any"); }).code() == errc::peer_lost);
  here.node->close();
  CHECK(code_of(here.refusal_of(deaf, 1)) == errc::closed);
  CHECK(thrown_by([&] { here->lookup(0, "any"); }).code() == errc::closed);
}

TEST_CASE("a delegated request outlives the node that passed it on, but not the one that has it") {
  for (const bool answers : {true, false}) {
    actor_job job{3};
    const caf::actor last = job.share(handle_of(job[2]), 2, 1);
    const caf::actor middle = job.share(job[1].system.spawn([=](caf::event_based_actor* self) {
      return caf::behavior{[=](std::int32_t x) { return self->delegate(last, x); }};
    }));
    auto pending = job[0].self->request(middle, patience, 1);
    job[2].self->receive([&](std::int32_t x) {
      job[1].node->close();
      if (!answers)
        job[2].node->close();
      return x;
    });
    pending.receive([&](std::int32_t /*x*/) { CHECK(answers); },
                    [&](const caf::error& why) {
                      CHECK_FALSE(answers);
                      CHECK(describe(why) == "rank 2 has closed its node");
                    });
  }
}

TEST_CASE("what was sent before a close is delivered, whatever the window") {
  actor_job job{2, {{{"actor_window", "128k"}}}};
  const caf::actor sink = job.share(handle_of(job[1]));
  for (int i = 0; i < 20; ++i)
    job[0].self->send(sink, buffer{pattern(100'000)});
  job[0].node->close();
  for (int i = 0; i < 20; ++i)
    CHECK(same(job[1].receive<buffer>(), pattern(100'000)));
}

TEST_CASE("actors whose remote handles are dropped at once do not pile up") {
  struct counted : caf::event_based_actor {
    counted(caf::actor_config& config, std::shared_ptr<int> token)
        : event_based_actor{config}, token{std::move(token)} {}
    caf::behavior make_behavior() override {
      return {[](std::int32_t x) { return x; }};
    }
    std::shared_ptr<int> token;
  };
  const auto living = std::make_shared<int>();
  actor_job job{2};
  const caf::actor maker =
      job.share(job[1].system.spawn([&living](caf::event_based_actor* self) -> caf::behavior {
        return {[&living, self](caf::get_atom) {
          return self->spawn<counted, caf::lazy_init>(living);
        }};
      }));
  // The bound counts handles and not time, so it holds on a machine of any speed.
  long most = 0;
  for (int made = 0; made < 12'000; ++made) {
    job[0].ask<caf::actor>(maker, caf::get_atom_v);
    most = std::max(most, living.use_count());
  }
  CHECK(most < 6000);
}

TEST_CASE("a request that was delegated many times fails with the node that has it") {
  constexpr std::size_t hops = 4;
  for (int round = 0; round < 3; ++round) {
    actor_job job{hops + 1};
    caf::actor next = job[hops].system.spawn(
        [witness = handle_of(job[hops])](caf::event_based_actor* self) -> caf::behavior {
          const auto kept = std::make_shared<caf::response_promise>();
          return {[=](std::int32_t /*question*/) {
            *kept = self->make_response_promise();
            self->send(witness, true);
            return *kept;
          }};
        });
    const caf::actor last = next;
    for (std::size_t at = hops - 1; at > 0; --at)
      next = job[at].system.spawn(
          [onward = job.share(next, at + 1, at)](caf::event_based_actor* self) -> caf::behavior {
            return {[=](std::int32_t question) { return self->delegate(onward, question); }};
          });
    // Only the first node of the chain has a link to the requester yet.
    auto pending = job[0].self->request(job.share(next), patience, std::int32_t{1});
    CHECK(job[hops].receive<bool>());
    job[hops].node->close();
    caf::anon_send_exit(last, caf::exit_reason::kill);
    pending.receive([](std::int32_t /*answer*/) { FAIL("nobody has answered"); },
                    [](const caf::error& why) { CHECK(code_of(why) == errc::peer_lost); });
  }
}

} // namespace
} // namespace troupe::test
