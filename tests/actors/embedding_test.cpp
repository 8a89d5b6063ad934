#include <sstream>

#include <caf/all.hpp>
#include <troupe/actors.hpp>

#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

struct application {
  static caf::actor_system_config& configured(caf::actor_system_config& config) {
    configure(config);
    return config;
  }

  /// Runs `body` in an event-based actor, and returns when the actor has nothing left to wait for.
  template <class Body>
  void in_actor(Body body) {
    // With no argument, CAF 0.17 binds a null reference, which the sanitizer reports.
    system.spawn([&](caf::event_based_actor* actor, int) { body(actor); }, 0);
    system.await_all_actors_done();
  }

  caf::actor_system_config config;
  caf::actor_system system{configured(config)};
  node self{system};
  group world = self.world();
  std::vector<std::string> log;
  std::function<void(const caf::error&)> log_error = [this](const caf::error& failure) {
    log.push_back(describe(failure));
  };
};

TEST_CASE_FIXTURE(application,
                  "then runs in its actor, after the posting call, with the container") {
  in_actor([&](caf::event_based_actor* actor) {
    const auto on_text = [this, actor](const std::string& text, status result) {
      CHECK(actor->current_mailbox_element() != nullptr);
      log.push_back(text.substr(0, result.bytes));
    };
    world.send(0, 1, std::string{"hello"})
        .then(
            actor, [this] { log.emplace_back("sent"); }, log_error);
    world.recv(0, 1, std::string(9, ' ')).then(actor, on_text, log_error);
    log.emplace_back("posted");
  });
  CHECK(log == std::vector<std::string>{"posted", "sent", "hello"});
}

TEST_CASE_FIXTURE(application, "then gives what an atomic's word held") {
  std::uint64_t word = 41;
  const region exposed = world.expose(value(word));
  in_actor([&](caf::event_based_actor* actor) {
    world.fetch_add(exposed.key(), 0, 1)
        .then(
            actor, [this](std::uint64_t held) { log.push_back(std::to_string(held)); }, log_error);
  });
  CHECK(log == std::vector<std::string>{"41"});
  CHECK(word == 42);
}

TEST_CASE_FIXTURE(application, "then reports a failure as a caf::error") {
  std::optional<errc> code;
  in_actor([&](caf::event_based_actor* actor) {
    world.recv(0, 1, std::string{"mine"}, {.deadline = 1ms})
        .then(
            actor, [] {},
            [&](const caf::error& failure, const std::string& container) {
              code = code_of(failure);
              log = {describe(failure), container};
            });
  });
  CHECK(code == errc::timed_out);
  CHECK(log == std::vector<std::string>{
                   "rank 0: receive from rank 0 (tag 1) failed: its deadline passed", "mine"});
  CHECK_FALSE(code_of(caf::sec::runtime_error));
}

TEST_CASE_FIXTURE(application, "an event-based actor may not wait, nor lend a buffer unawares") {
  std::vector<error> errors;
  in_actor([&](caf::event_based_actor* actor) {
    errors.push_back(thrown_by([&] { world.recv_new(0, 1).wait(); }));
    errors.push_back(thrown_by([&] { self.close(); }));
    std::string borrowed;
    errors.push_back(thrown_by([&] {
      request{world.recv(0, 0, borrowed)}.then(
          actor, [] {}, log_error);
    }));
  });
  REQUIRE(errors.size() == 3);
  CHECK(errors[0].code() == errc::would_deadlock);
  CHECK(errors[1].code() == errc::would_deadlock);
  CHECK(errors[2].code() == errc::invalid_argument);
}

TEST_CASE_FIXTURE(application, "an actor's try_claim finds its message while the lane is busy") {
  finish(world.send(0, 1, std::string{"hello"}));
  finish(world.probe(0, 1));
  std::promise<void> is_busy;
  world.on_active("stay", [&](const active_message& /*message*/) {
    is_busy.set_value();
    std::this_thread::sleep_for(20ms);
  });
  const std::jthread holder{[&] { finish(world.send_active(0, "stay", 0, bytes{})); }};
  is_busy.get_future().wait();
  std::optional<claimed_message> found;
  in_actor([&](caf::event_based_actor*) { found = world.try_claim(0, 1); });
  CHECK((found && found->envelope.bytes == 5));
}

TEST_CASE_FIXTURE(application, "a blocking actor may wait") {
  system.spawn([&](caf::blocking_actor*,
                   int source) { log.push_back(world.recv_new<std::string>(source, 1).take()); },
               0);
  finish(world.send(0, 1, std::string{"hello"}, {.synchronous = true}));
  system.await_all_actors_done();
  CHECK(log == std::vector<std::string>{"hello"});
}

TEST_CASE_FIXTURE(application, "an actor that quits leaves the message of its receive to others") {
  in_actor([&](caf::event_based_actor* actor) {
    world.recv_new(0, 1).then(
        actor, [this] { log.emplace_back("too late"); }, log_error);
    actor->quit();
  });
  request sent = world.send(0, 1, bytes(medium));
  CHECK(finish(world.recv(0, 1, bytes(medium))).bytes == medium);
  finish(std::move(sent));
  CHECK(log.empty());
}

TEST_CASE("an embedded engine outlives its handle, until its system stops") {
  std::optional<application> running{std::in_place};
  const group world = running->world;
  { const node gone = std::move(running->self); }
  check_transfer(world, world, medium);
  request pending = world.probe(0, 1);
  running.reset();
  CHECK(failure_of(pending).code() == errc::closed);
}

TEST_CASE_FIXTURE(application, "a system that was not configured gets no node") {
  caf::actor_system_config plain;
  caf::actor_system other{plain};
  CHECK_HAS(thrown_by([&] { const node refused{other}; }).what(), "troupe::configure");
}

TEST_CASE("CAF's command line and configuration file reach the settings") {
  const auto refusal = [](std::vector<std::string> arguments, const std::string& file) {
    caf::actor_system_config config;
    configure(config);
    std::istringstream text{file};
    REQUIRE_FALSE(config.parse(std::move(arguments), text));
    caf::actor_system system{config};
    return std::string{thrown_by([&] { const node self{system}; }).what()};
  };
  CHECK_HAS(refusal({"--troupe.eager_limit=1M"}, ""), "troupe.eager_limit is \"1M\"");
  CHECK_HAS(refusal({}, "troupe {\n  eager_limit = 70000\n}\n"), "troupe.eager_limit is \"70000\"");
}

} // namespace
} // namespace troupe::test
