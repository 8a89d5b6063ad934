// Messages and requests between actors on different nodes.

#include <bit>
#include <cmath>
#include <random>

#include "tests/support/actor_nodes.hpp"
#include "tests/support/rdma.hpp"
#include "tests/support/test_driver.hpp"

namespace troupe::test {
namespace {

using blob = std::vector<detail::caf_byte>;

buffer patterned(std::size_t size) {
  return buffer{pattern(size, size)};
}

void check_round_trips(actor_job& job, const caf::actor& remote) {
  CHECK(job[0].ask<std::int32_t>(remote, 7) == 7);
  CHECK(job[0].ask<std::vector<bool>>(remote, std::vector{true, false, true}) ==
        std::vector{true, false, true});
  for (const std::size_t size : {0UL, 100UL, 4095UL, 4096UL, medium, large}) {
    CAPTURE(size);
    const bytes expected = pattern(size, size);
    const auto* const first = reinterpret_cast<const detail::caf_byte*>(expected.data());
    const blob vector(first, first + size);
    const std::string text(size, 'x');
    CHECK((job[0].ask<blob>(remote, vector) == vector));
    CHECK((job[0].ask<std::string>(remote, text) == text));
    CHECK(same(job[0].ask<buffer>(remote, patterned(size)), expected));
    const auto back =
        job[0].ask<order>(remote, order{text, {patterned(size), patterned(9)}, remote});
    CHECK((back.item == text));
    CHECK(same(back.drawings.at(0), expected));
    CHECK(same(back.drawings.at(1), pattern(9, 9)));
    CHECK((back.customer == remote));
  }
}

/// Short buffers travel inside their actor message and long ones beside it, yet none may overtake.
void check_order(actor_job& job) {
  const caf::actor sink = job.share(caf::actor_cast<caf::actor>(job[1].self));
  std::mt19937 random{1};
  constexpr std::int32_t count = 200;
  for (std::int32_t i = 0; i < count; ++i)
    job[0].self->send(sink, i, buffer{bytes(random() % (1U << random() % 18))});
  for (std::int32_t i = 0; i < count; ++i)
    job[1].self->receive([&](std::int32_t number, const buffer&) { REQUIRE(number == i); },
                         caf::after(patience) >> [] { FAIL("a message is missing"); });
}

TEST_CASE("on every driver actors exchange values of every size, in order" *
          doctest::test_suite("drivers")) {
  const auto network = std::make_shared<test_network>(capabilities{.max_msg_size = 256});
  std::vector<node_options> wirings{{{{"drivers", "shm"}}},
                                    {{{"credit", "0"}, {"strategy", "priority"}}},
                                    {{{"drivers", "tcp"}}},
                                    network->options()};
  if (wants_rdma())
    wirings = {{{{"drivers", "verbs"}}}};
  for (std::size_t index = 0; const node_options& options : wirings) {
    CAPTURE(index++);
    actor_job job{2, options};
    check_round_trips(job, job.share(job[1].system.spawn(mirror)));
    check_order(job);
  }
}

TEST_CASE("a pinned actor answers as any other, and its lane refuses to block") {
  actor_job job{2};
  check_round_trips(job, job.share(job[1]->spawn_pinned(mirror)));
  CHECK(job[0].ask<std::int32_t>(job.share(job[1]->spawn_pinned(add_to, 40)), caf::add_atom_v, 2) ==
        42);
  const caf::actor waiter = job[0]->spawn_pinned([world = job[0]->world()]() -> caf::behavior {
    return {[=](caf::get_atom) {
      request never = world.recv_new(1, 0);
      std::error_code code;
      never.wait(code);
      never.start_cancel();
      return code == errc::would_deadlock;
    }};
  });
  CHECK(job[0].ask<bool>(waiter, caf::get_atom_v));
}

class thread_teller : public caf::event_based_actor {
public:
  thread_teller(caf::actor_config& config, std::string prefix)
      : event_based_actor{config}, prefix_{std::move(prefix)} {}

  caf::behavior make_behavior() override {
    return {[this](caf::get_atom) {
      std::array<char, 16> name{};
      ::pthread_getname_np(::pthread_self(), name.data(), name.size());
      return prefix_ + name.data();
    }};
  }

private:
  std::string prefix_;
};

TEST_CASE("a pinned class runs on the lane, and on the scheduler once the node has closed") {
  actor_node alone{{}};
  const caf::actor teller = alone->spawn_pinned<thread_teller>("on ");
  CHECK(alone.ask<std::string>(teller, caf::get_atom_v) == "on troupe.progress");
  alone.node->close();
  CHECK_HAS(alone.ask<std::string>(teller, caf::get_atom_v), "on caf.");
}

TEST_CASE("a request can time out, be promised for later, or be delegated to a third node") {
  actor_job job{3};
  const caf::actor third = job.share(job[2].system.spawn(mirror), 2, 1);
  const caf::actor middle =
      job.share(job[1].system.spawn([=](caf::event_based_actor* self) -> caf::behavior {
        const auto promises = std::make_shared<std::vector<caf::response_promise>>();
        return {[=](std::int32_t x) { return self->delegate(third, x + 1); },
                [=](caf::get_atom) {
                  promises->push_back(self->make_response_promise());
                  return caf::delegated<std::string>{};
                },
                [=](const std::string& text) {
                  for (caf::response_promise& each : std::exchange(*promises, {}))
                    each.deliver(text);
                }};
      }));
  CHECK(job[0].ask<std::int32_t>(middle, 1) == 2);
  job[0]
      .self->request(middle, 20ms, caf::get_atom_v)
      .receive([](const std::string&) { FAIL("it was answered too early"); },
               [](const caf::error& why) { CHECK((why == caf::sec::request_timeout)); });
  auto promised = job[0].self->request(middle, patience, caf::get_atom_v);
  job[0].self->send(middle, "at last");
  promised.receive([](const std::string& text) { CHECK(text == "at last"); },
                   [](const caf::error& why) { FAIL(describe(why)); });
}

TEST_CASE("a message that cannot be written or read answers with an error, and the link goes on") {
  actor_job job{2};
  const caf::actor remote = job.share(job[1].system.spawn([]() -> caf::behavior {
    return {[](const garbled&) {}, [](caf::get_atom) { return garbled{}; },
            [](caf::put_atom) { return local_only{}; }, [](std::int32_t x) { return x; }};
  }));
  const auto check = [](const caf::error& why, const std::string& words) {
    CHECK(code_of(why) == errc::undecodable);
    CHECK_HAS(describe(why), words);
  };
  check(job[0].refusal_of(remote, garbled{}), "rank 1 cannot take a message from rank 0");
  check(job[0].refusal_of(remote, local_only{}), "local_only");
#ifndef CAF_VERSION_MAJOR
  check(job[0].refusal_of(remote, std::vector<double>{}), "std::vector<double");
#endif
  check(job[0].refusal_of(remote, caf::get_atom_v), "rank 0 cannot take a message from rank 1");
  check(job[0].refusal_of(remote, caf::put_atom_v), "rank 1: cannot send a message to rank 0");
  job[0].self->send(remote, garbled{});
  check(job[0].receive<caf::error>(), "rank 1 cannot take");
  CHECK(job[0].ask<std::int32_t>(remote, 3) == 3);
}

TEST_CASE("a buffer is shared by its copies and slices, and takes over a container") {
  std::string text(100, 'x');
  const void* const place = text.data();
  const buffer whole{std::move(text)};
  CHECK((whole.data() == place));
  CHECK(whole.slice(90, 10).data() == whole.data() + 90);
  CHECK(whole.slice(100, 0).empty());
  CHECK(thrown_by([&] { whole.slice(90, 11); }).code() == errc::invalid_argument);
  CHECK(thrown_by([&] { whole.slice(101, 0); }).code() == errc::invalid_argument);
  CHECK(caf::deep_to_string(whole).size() < 30);
}

TEST_CASE("a long buffer goes by rendezvous, and more of them than can be attached still arrive") {
  const auto network = std::make_shared<test_network>(capabilities{});
  actor_job job{2, network->options()};
  const caf::actor remote = job.share(job[1].system.spawn(mirror));
  job[0].ask<order>(remote, order{"", {patterned(large)}, {}});
  CHECK(network->seen().large_bytes == 2 * large);
  const auto back = job[0].ask<order>(remote, order{"", std::vector(1100, patterned(5000)), {}});
  CHECK(std::ranges::count_if(back.drawings, [](const buffer& each) {
          return same(each, pattern(5000, 5000));
        }) == 1100);
}

TEST_CASE("floating-point numbers arrive with their bits, in any type or container") {
  actor_job job{2};
  const caf::actor remote = job.share(job[1].system.spawn(mirror));
  std::vector<std::uint64_t> patterns{
      0x7ff0'0000'0000'0000, 0xfff0'0000'0000'0000, 0x7ff8'0000'0000'0123, 0x8000'0000'0000'0000,
      0x0000'0000'0000'0001, 0x7f80'0000'ff80'0000, 0x7fc0'0123'8000'0000};
  std::generate_n(std::back_inserter(patterns), 50, std::mt19937_64{3});
  for (const std::uint64_t bits : patterns) {
    CAPTURE(bits);
    const auto number = std::bit_cast<double>(bits);
    CHECK(std::bit_cast<std::uint64_t>(job[0].ask<double>(remote, number)) == bits);
    const auto halves = std::bit_cast<std::array<float, 2>>(bits);
    const long double third = static_cast<long double>(number) / 3;
    const auto back =
        job[0].ask<measures>(remote, measures{{halves[0], halves[1]}, {{1, number}}, third});
    CHECK(std::bit_cast<std::uint64_t>(std::array{back.singles.at(0), back.singles.at(1)}) == bits);
    CHECK(std::bit_cast<std::uint64_t>(back.doubles.at(1)) == bits);
    CHECK((std::isnan(third) ? std::isnan(back.extended) : back.extended == third));
    CHECK(std::signbit(back.extended) == std::signbit(third));
  }
}

} // namespace
} // namespace troupe::test
