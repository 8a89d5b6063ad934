// Whole CAF programs, under CAF_MAIN. `--program=NAME` chooses one, and `--argument` is passed to
// it.

#include <malloc.h>

#include <cstdio>
#include <deque>
#include <iostream>
#include <map>

#include <caf/all.hpp>
#include <fmt/format.h>
#include <troupe/cluster.hpp>

#include "tests/support/signature.hpp"

using namespace std::chrono_literals;
using troupe::test::signature;
using number = std::int32_t;
using calculator = caf::typed_actor<signature<number, caf::add_atom, number, number>,
                                    signature<number, caf::sub_atom, number, number>>;

CAF_BEGIN_TYPE_ID_BLOCK(programs, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(programs, (calculator))
CAF_END_TYPE_ID_BLOCK(programs)

namespace {

calculator::behavior_type calculate() {
  return {[](caf::add_atom, number a, number b) { return a + b; },
          [](caf::sub_atom, number a, number b) { return a - b; }};
}

/// Has state, which starts as its argument.
caf::behavior cell(number first) {
  const auto value = std::make_shared<number>(first);
  return {[=](caf::put_atom, number next) { *value = next; },
          [=](caf::get_atom) { return *value; }};
}

struct options : troupe::config {
  options() {
    opt_group{custom_options_, "global"}
        .add(program, "program", "which program to run")
        .add(argument, "argument", "what it needs to know");
    add_actor_type("calculator", calculate);
    add_actor_type("cell", cell);
  }

  std::string program;
  std::string argument;
};

struct scene {
  caf::actor_system& system;
  std::shared_ptr<troupe::node> node;
  const std::string& argument;

  template <class Result, class Handle, class... Arguments>
  Result ask(const Handle& whom, const Arguments&... arguments) const {
    Result answer{};
    caf::scoped_actor {
      system
      } -> request(whom, 60s, arguments...)
          .receive([&](const Result& result) { answer = result; },
                   [](const caf::error& why) { fmt::print("{}\n", troupe::describe(why)); });
    return answer;
  }
};

/// Publishes and returns. The node keeps the system going.
void calculator_server(const scene& at) {
  at.node->publish(at.system.spawn(calculate), at.argument.empty() ? "calculator" : at.argument);
  fmt::print("{}\n", at.node->address());
}

/// Adds each number on its input to itself. It connects from inside an actor, holds its tasks while
/// there is no server, and repeats the tasks that a lost server had.
class calculator_client : public caf::event_based_actor {
public:
  calculator_client(caf::actor_config& config, std::shared_ptr<troupe::node> node,
                    std::string address)
      : event_based_actor{config}, node_{std::move(node)}, address_{std::move(address)} {}

  caf::behavior make_behavior() override {
    return {[this](number task) { tasks_.push_back(task), work(); },
            [this](caf::connect_atom) { connect(); }};
  }

private:
  void connect() {
    const auto again = [this](const caf::error&) { delayed_send(this, 50ms, caf::connect_atom_v); };
    node_->start_connect(address_).then(
        this,
        [=, this](troupe::peer server) {
          node_->start_lookup<calculator>(server, "calculator")
              .then(
                  this, [this](const calculator& found) { server_ = found, busy_ = false, work(); },
                  again);
        },
        again);
  }

  void work() {
    if (tasks_.empty() || std::exchange(busy_, true))
      return;
    if (!server_)
      return connect();
    request(server_, caf::infinite, caf::add_atom_v, tasks_.front(), tasks_.front())
        .then(
            [this](number sum) {
              fmt::print("{}\n", sum);
              tasks_.pop_front();
              busy_ = false;
              work();
            },
            [this](const caf::error&) { connect(); });
  }

  std::shared_ptr<troupe::node> node_;
  std::string address_;
  calculator server_;
  std::deque<number> tasks_;
  bool busy_ = false;
};

void calculator_console(const scene& at) {
  const auto client = at.system.spawn<calculator_client>(at.node, at.argument);
  for (number task = 0; std::cin >> task;)
    caf::anon_send(client, task);
}

/// Offers nothing but its types.
void bare_server(const scene& at) {
  fmt::print("{}\n", at.node->address());
}

/// Offers a singleton that prints as it starts and ends, and prints each change of the node's
/// state.
void singleton_server(const scene& at) {
  fmt::print("{}\n", at.node->address());
  troupe::cluster{*at.node}.add_singleton(
      "leader", [&system = at.system, address = at.node->address()](const troupe::activation& own) {
        fmt::print("starts in {}\n", own.view);
        return system.spawn([=](caf::event_based_actor* self) {
          self->attach_functor([] { fmt::print("ends\n"); });
          return caf::behavior{[=](caf::get_atom) { return address; }};
        });
      });
  at.node->watch_state(at.system.spawn([] {
    return caf::behavior{[](const troupe::cluster_state& now) {
      fmt::print("{} among {} after {} rejoins\n", now.is_serving ? "serves" : "waits", now.members,
                 now.rejoins);
    }};
  }));
}

/// For each line of its input, prints where that singleton is, through one handle.
void singleton_client(const scene& at) {
  const caf::actor leader = troupe::cluster{*at.node, at.argument}.singleton("leader");
  for (std::string line; std::getline(std::cin, line);)
    if (const auto address = at.ask<std::string>(leader, caf::get_atom_v); !address.empty())
      fmt::print("at {}\n", address);
}

void delegating_server(const scene& at) {
  at.node->publish(at.system.spawn([leader = troupe::cluster{*at.node}.singleton("leader")](
                                       caf::event_based_actor* self) {
    return caf::behavior{[=](caf::get_atom verb) { return self->delegate(leader, verb); }};
  }),
                   "middle");
  fmt::print("{}\n", at.node->address());
}

void delegated_client(const scene& at) {
  fmt::print("{}\n", at.ask<std::string>(troupe::cluster{*at.node, at.argument}.named("middle"),
                                         caf::get_atom_v));
}

void spawning_client(const scene& at) {
  const troupe::peer server = at.node->connect(at.argument);
  const auto sums = at.node->remote_spawn<calculator>(server, "calculator", caf::make_message());
  const caf::actor stored = at.node->remote_spawn(server, "cell", caf::make_message(5));
  const auto first = at.ask<number>(stored, caf::get_atom_v);
  caf::anon_send(stored, caf::put_atom_v, at.ask<number>(sums, caf::sub_atom_v, first, 7));
  fmt::print("{} {}\n", first, at.ask<number>(stored, caf::get_atom_v));
}

/// A chat, in which an actor stands in for a group.
void chat(const scene& at) {
  const troupe::group world = at.node->world();
  if (world.rank() == 0)
    at.node->publish(at.system.spawn([size = world.size()](caf::event_based_actor* self) {
      const auto present = std::make_shared<std::map<std::string, caf::actor>>();
      return caf::behavior{[=](caf::join_atom, const std::string& name, const caf::actor& who) {
        present->emplace(name, who);
        if (std::ssize(*present) < size)
          return;
        for (const auto& [speaker, ignored] : *present)
          for (const auto& [ignored_too, listener] : *present)
            self->send(listener, speaker);
        self->quit();
      }};
    }),
                     "room");
  caf::scoped_actor self{at.system};
  self->send(at.node->lookup("room"), caf::join_atom_v, std::to_string(world.rank()),
             caf::actor_cast<caf::actor>(self));
  std::string heard;
  for (int i = 0; i < world.size(); ++i)
    self->receive([&](const std::string& name) { heard += name; });
  fmt::print("{}\n", heard);
}

/// Rank 0 asks rank 1, which delegates to rank 2. The rank in the argument ends last.
void delegation(const scene& at) {
  const troupe::group world = at.node->world();
  if (world.rank() == 0) {
    fmt::print("{}\n", at.ask<number>(at.node->lookup(1, "front"), caf::get_atom_v));
  } else if (world.rank() == 1) {
    const caf::actor back = at.node->remote_spawn(2, "cell", caf::make_message(42));
    at.node->publish(at.system.spawn([=](caf::event_based_actor* self) {
      return caf::behavior{[=](caf::get_atom verb) { return self->delegate(back, verb); }};
    }),
                     "front");
  }
  world.barrier().wait();
  at.node->unpublish("front");
  // The others must be able to end although this rank has had handles to their actors.
  if (std::to_string(world.rank()) == at.argument)
    for (int rank = 0; rank < world.size(); ++rank)
      if (std::error_code gone; rank != world.rank())
        world.probe(rank, 0).wait(gone);
}

/// Takes its time over a request, and says when it is told to quit.
void slow_server(const scene& at) {
  at.node->publish(at.system.spawn([](caf::event_based_actor* self) {
    self->set_exit_handler([=](const caf::exit_msg&) { fmt::print("saved\n"), self->quit(); });
    const auto promise = std::make_shared<caf::response_promise>();
    return caf::behavior{[=](caf::get_atom) {
                           fmt::print("asked\n");
                           *promise = self->make_response_promise();
                           self->delayed_send(self, 500ms, caf::ok_atom_v);
                           return caf::delegated<number>{};
                         },
                         [=](caf::ok_atom) { promise->deliver(number{42}); }};
  }),
                   "slow");
  fmt::print("{}\n", at.node->address());
}

/// Publishes an actor that, when told to exit, publishes a successor.
void succeeded_server(const scene& at) {
  const caf::actor successor = at.system.spawn([](caf::event_based_actor* self) {
    self->set_exit_handler([=](const caf::exit_msg&) { fmt::print("ended\n"), self->quit(); });
    return caf::behavior{[](caf::ok_atom) {}};
  });
  at.node->publish(at.system.spawn([successor, node = at.node](caf::event_based_actor* self) {
    self->set_exit_handler([=](const caf::exit_msg&) {
      node->start_publish(successor, "successor")
          .then(
              self, [=] { self->quit(); }, [](const caf::error&) {});
    });
    return caf::behavior{[](caf::ok_atom) {}};
  }),
                   "first");
  fmt::print("{}\n", at.node->address());
}

void patient_client(const scene& at) {
  fmt::print("{}\n", at.ask<number>(at.node->lookup(at.node->connect(at.argument), "slow"),
                                    caf::get_atom_v));
}

number heap_bytes() {
  const struct mallinfo2 heap = ::mallinfo2();
  return static_cast<number>(heap.uordblks + heap.hblkhd);
}

caf::behavior gauge() {
  return {[](number /*payload*/, const caf::actor& /*handle*/) {},
          [](caf::get_atom) { return heap_bytes(); }};
}

/// Prints how each rank's heap has grown over as many messages as the argument says.
void flood(const scene& at) {
  const troupe::group world = at.node->world();
  if (world.rank() == 1) {
    at.node->publish(at.system.spawn(gauge), "gauge");
  } else {
    const caf::actor remote = at.node->lookup(1, "gauge");
    caf::scoped_actor self{at.system};
    const auto run = [&](long count) {
      for (long i = 0; i < count; ++i) {
        self->send(remote, number{},
                   i % 16 == 0 ? caf::actor_cast<caf::actor>(self) : caf::actor{});
        if (i % 1000 == 0)
          at.node->room_for(remote).wait();
      }
      const auto theirs = at.ask<number>(remote, caf::get_atom_v);
      return std::pair{heap_bytes(), theirs};
    };
    const auto before = run(200'000);
    // A queue that gets longer than ever before keeps its memory. A leak shows in both halves.
    const auto midway = run(std::stol(at.argument) / 2);
    const auto after = run(std::stol(at.argument) / 2);
    fmt::print("{}\n{}\n", 2 * std::min(midway.first - before.first, after.first - midway.first),
               2 * std::min(midway.second - before.second, after.second - midway.second));
  }
  world.barrier().wait();
  at.node->unpublish("gauge");
}

/// Prints how the heap has grown over as many joins and leaves as the argument says.
void churn(const scene& at) {
  caf::scoped_actor self{at.system};
  at.node->watch_members(caf::actor_cast<caf::actor>(self));
  const auto run = [&](int count) {
    for (int i = 0; i < count; ++i) {
      troupe::node{{.settings = {{"listen", "auto"}, {"join", at.node->address()}}}}.close();
      for (bool lost = false; !lost;)
        self->receive([](const troupe::member_joined&) {},
                      [&](const troupe::member_lost&) { lost = true; });
    }
    return heap_bytes();
  };
  const number before = run(20);
  fmt::print("{}\n", run(std::stoi(at.argument)) - before);
  at.node->close();
}

void caf_main(caf::actor_system& system, const options& given) {
  const std::map<std::string, void (*)(const scene&)> programs{
      {"calculator_server", calculator_server},
      {"calculator_console", calculator_console},
      {"bare_server", bare_server},
      {"singleton_server", singleton_server},
      {"singleton_client", singleton_client},
      {"delegating_server", delegating_server},
      {"delegated_client", delegated_client},
      {"spawning_client", spawning_client},
      {"chat", chat},
      {"delegation", delegation},
      {"slow_server", slow_server},
      {"succeeded_server", succeeded_server},
      {"patient_client", patient_client},
      {"flood", flood},
      {"churn", churn}};
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    programs.at(given.program)({system, std::make_shared<troupe::node>(system), given.argument});
  } catch (const troupe::error& failure) {
    fmt::print(stderr, "{}\n", failure.what());
    std::_Exit(1);
  }
}

} // namespace

CAF_MAIN(caf::id_block::programs)
