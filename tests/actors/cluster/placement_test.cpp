// Singletons and entities, and the handles that follow them.

#include <atomic>

#include <troupe/cluster.hpp>

#include "tests/support/actor_nodes.hpp"

namespace troupe::test {
namespace {

/// What the actors of all members have done.
struct census {
  void begin(const activation& own) {
    const std::lock_guard lock{mutex};
    overlaps += running.insert(own.key).second ? 0 : 1;
    ++starts;
  }

  void end(const activation& own) {
    const std::lock_guard lock{mutex};
    running.erase(own.key);
  }

  std::mutex mutex;
  std::set<std::string> running;
  std::atomic<int> overlaps = 0;
  std::atomic<int> starts = 0;
  std::atomic<std::int64_t> counted = 0;
};

struct hosts {
  /// The factory's actors count an `int64_t`, answer `get` with their member and view, and quit on
  /// `close`. They count a `tick` too, and answer it slowly.
  auto factory_at(actor_node& member) const {
    return [seen = seen, &system = member.system, id = member->id()](const activation& own) {
      seen->begin(own);
      return system.spawn([=](caf::event_based_actor* self) -> caf::behavior {
        self->attach_functor([=] { seen->end(own); });
        return {[=](caf::get_atom) { return id; }, [=](caf::update_atom) { return own.view; },
                [=](std::int64_t more) { seen->counted += more; },
                [=](caf::tick_atom) {
                  ++seen->counted;
                  std::this_thread::sleep_for(100ms);
                  return id;
                },
                [=](caf::close_atom, bool fails) {
                  self->quit(fails ? caf::make_error(caf::sec::runtime_error) : caf::error{});
                  return true;
                }};
      });
    };
  }

  std::shared_ptr<census> seen = std::make_shared<census>();
  cluster_key key;
  std::optional<actor_node> first{key.first()};
  actor_node second{key.joining(*first)};
  actor_node third{key.joining(second)};
};

/// For what must wait for a view, or for an actor's end to be noticed.
void repeat_until(const std::function<bool()>& done) {
  for (const deadline limit{patience}; !done(); std::this_thread::sleep_for(2ms))
    REQUIRE(std::chrono::steady_clock::now() < limit.when());
}

TEST_CASE_FIXTURE(hosts,
                  "a singleton runs once, and moves under a later view when its member closes") {
  cluster{*first->node}.add_singleton("one", factory_at(*first));
  const caf::actor one = cluster{*third.node}.singleton("one");
  CHECK(third.ask<peer>(one, caf::get_atom_v) == (*first)->id());
  const auto before = third.ask<std::uint64_t>(one, caf::update_atom_v);
  cluster{*second.node}.add_singleton("one", factory_at(second));
  repeat_until([&] { return third->state().view > before; });
  CHECK(third.ask<peer>(one, caf::get_atom_v) == (*first)->id());
  first.reset();
  CHECK(third.ask<peer>(one, caf::get_atom_v) == second->id());
  CHECK(third.ask<std::uint64_t>(one, caf::update_atom_v) > before);
  CHECK(seen->starts == 2);
  CHECK(seen->overlaps == 0);
}

TEST_CASE_FIXTURE(hosts, "entities spread over the members, and moves lose no message") {
  constexpr int keys = 60;
  const cluster all{*third.node};
  cluster{*first->node}.add_entity_type("cell", factory_at(*first));
  std::atomic<std::int64_t> sent = 0;
  std::jthread sender{[&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(100us))
      caf::anon_send(all.entity("cell", std::to_string(sent++ % keys)), std::int64_t{1});
  }};
  const auto owners = [&] {
    std::set<peer> found;
    for (int each = 0; each < keys; ++each)
      found.insert(third.ask<peer>(all.entity("cell", std::to_string(each)), caf::get_atom_v));
    return found;
  };
  CHECK(owners().size() == 1);
  cluster{*second.node}.add_entity_type("cell", factory_at(second));
  all.add_entity_type("cell", factory_at(third));
  repeat_until([&] { return owners().size() == 3; });
  first.reset();
  CHECK(owners().size() == 2);
  sender = {};
  repeat_until([&] { return seen->counted >= sent; });
  CHECK(seen->counted == sent);
  CHECK(seen->overlaps == 0);
}

TEST_CASE_FIXTURE(hosts,
                  "more entities than are stopped at once all stop, before their member leaves") {
  constexpr int keys = 1500;
  const cluster all{*first->node};
  all.add_entity_type("cell", factory_at(*first));
  for (int each = 0; each < keys; ++each)
    caf::anon_send(all.entity("cell", std::to_string(each)), std::int64_t{1});
  repeat_until([&] { return seen->counted == keys; });
  finish(first->node->start_close());
  const std::lock_guard lock{seen->mutex};
  CHECK(seen->running.empty());
}

TEST_CASE_FIXTURE(hosts, "restarts follow the policy, and stop at its limit") {
  const cluster all{*second.node};
  all.add_singleton("limited", factory_at(second), {restart::permanent, 2, 1h});
  const caf::actor limited = all.singleton("limited");
  for (int round = 1; round <= 3; ++round) {
    repeat_until([&] { return seen->starts == round; });
    second.ask<bool>(limited, caf::close_atom_v, round == 2);
  }
  const auto refusal_after_end = [&](const caf::actor& whom, errc code) {
    caf::error why;
    repeat_until([&] { return code_of(why = second.refusal_of(whom, "never handled")) == code; });
    return describe(why);
  };
  CHECK_HAS(refusal_after_end(limited, errc::limit_exceeded), "failed more than 2 times");
  CHECK(seen->starts == 3);

  all.add_singleton("once", factory_at(second), {restart::transient});
  second.ask<bool>(all.singleton("once"), caf::close_atom_v, true);
  repeat_until([&] { return seen->starts == 5; });
  second.ask<bool>(all.singleton("once"), caf::close_atom_v, false);
  CHECK_HAS(refusal_after_end(all.singleton("once"), errc::unknown_name), "not to restart it");

  all.add_entity_type("cell", factory_at(second));
  second.ask<bool>(all.entity("cell", "a"), caf::close_atom_v, true);
  repeat_until([&] { return seen->starts == 7; });
}

TEST_CASE_FIXTURE(hosts, "an unknown type, a factory that throws and a wrong interface are named") {
  const cluster host{*second.node};
  host.add_entity_type("broken", [](const activation& own) -> caf::actor {
    throw std::runtime_error{"no account " + own.key};
  });
  host.add_entity_type("adder",
                       [&](const activation& /*own*/) { return second.system.spawn(add_to, 1); });
  actor_node client{key.client()};
  for (actor_node* const asker : {&second, &third, &client}) {
    const cluster all =
        asker == &client ? cluster{*client.node, third->address()} : cluster{*asker->node};
    CHECK(asker->ask<std::int32_t>(all.entity<adder>("adder", "k"), caf::add_atom_v, 2) == 3);
    CHECK(code_of(asker->refusal_of(all.entity("adder", "k"), 1)) == errc::wrong_interface);
    const std::string key_here = to_string((*asker)->id());
    CHECK_HAS(describe(asker->refusal_of(all.entity("broken", key_here), 1)),
              "its factory has thrown: no account " + key_here);
    const caf::error unknown = asker->refusal_of(all.entity("addre", "k"), 1);
    CHECK(code_of(unknown) == errc::unknown_name);
    CHECK_HAS(describe(unknown), R"(the entity type "addre"; they have "adder", "broken")");
  }
  CHECK(thrown_by([&] { host.add_entity_type("adder", factory_at(second)); }).code() ==
        errc::name_taken);
  CHECK(thrown_by([&] { host.entity("adder", ""); }).code() == errc::invalid_argument);
  CHECK_HAS(thrown_by([&] { cluster{*client.node}; }).what(), "is in no cluster");
  CHECK_HAS(thrown_by([&] { cluster{*client.node, "a:1, b"}; }).what(), "\"b\"");
}

TEST_CASE_FIXTURE(hosts,
                  "a client's handles outlive its server, and follow a name to another member") {
  third->publish(third.system.spawn(add_to, 3), "sum");
  cluster{*second.node}.add_singleton("one", factory_at(second));
  actor_node client{key.client()};
  const cluster all{*client.node, (*first)->address() + " , " + second->address()};
  const auto sum = all.named<adder>("sum");
  const auto gets = [&](std::int32_t wanted) {
    std::int32_t got = 0;
    client.self->request(sum, patience, caf::add_atom_v, 0)
        .receive([&](std::int32_t answer) { got = answer; }, [](const caf::error& /*why*/) {});
    return got == wanted;
  };
  CHECK(gets(3));
  first.reset();
  repeat_until([&] { return gets(3); });
  CHECK(client.ask<peer>(all.singleton("one"), caf::get_atom_v) == second->id());
  third.node->close();
  second->publish(second.system.spawn(add_to, 2), "sum");
  repeat_until([&] { return gets(2); });
  second.node->close();
  repeat_until(
      [&] { return code_of(client.refusal_of(all.singleton("one"), 1)) == errc::cannot_join; });
}

TEST_CASE_FIXTURE(hosts, "a client loses no message and no request when its server closes") {
  cluster{*third.node}.add_singleton("one", factory_at(third));
  std::optional<actor_node> other{key.joining(third)};
  actor_node client{key.client()};
  const caf::actor one = cluster{*client.node, fmt::format("{},{},{}", (*first)->address(),
                                                           (*other)->address(), second->address())}
                             .singleton("one");
  client.ask<peer>(one, caf::get_atom_v);
  auto closing = std::async(std::launch::async, [&] {
    first.reset();
    other.reset();
  });
  std::int64_t sent = 0;
  for (; closing.wait_for(100us) != std::future_status::ready; ++sent) {
    client.self->send(one, std::int64_t{1});
    if (sent % 4 == 0)
      client.ask<peer>(one, caf::get_atom_v);
  }
  repeat_until([&] { return seen->counted == sent; });
}

TEST_CASE_FIXTURE(hosts,
                  "a server that closes waits for the answer to a request that it has passed on") {
  cluster{*third.node}.add_singleton("one", factory_at(third));
  actor_node client{key.client()};
  const caf::actor one = cluster{*client.node, (*first)->address()}.singleton("one");
  const auto closing = std::async(std::launch::async, [&] {
    for (const deadline limit{patience};
         seen->counted == 0 && deadline::clock::now() < limit.when();)
      std::this_thread::sleep_for(1ms);
    first.reset();
  });
  CHECK(client.ask<peer>(one, caf::tick_atom_v) == third->id());
}

TEST_CASE("seeds of two clusters are refused, and both are named") {
  const cluster_key key;
  const actor_node one{key.first()};
  const actor_node other{key.first()};
  setting_values settings = key.first();
  settings["join"] = one->address() + "," + other->address();
  const error refused = thrown_by([&] { node{{settings}}; });
  CHECK(refused.code() == errc::cannot_join);
  for (const std::string& part :
       {one->address(), other->address(), std::string{"two different clusters"}})
    CHECK_HAS(refused.what(), part);
}

} // namespace
} // namespace troupe::test
