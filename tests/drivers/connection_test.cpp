#include <sys/socket.h>

#include "drivers/control/connection.hpp"
#include "drivers/ip/tcp.hpp"
#include "tests/support/checks.hpp"

namespace troupe::drivers {
namespace {

struct two_sessions {
  connection answer() const {
    return {{sessions[1].pass},
            descriptor{::accept(sessions[1].listeners.at(0).get(), nullptr, nullptr)}};
  }

  static void talk(connection& caller, connection& callee) {
    for (int turn = 0; turn < 3; ++turn) {
      callee.serve();
      caller.serve();
    }
  }

  std::vector<job_session> sessions = make_job(2);
  protocols::peer_id callee_id = sessions[1].pass.self();
};

TEST_CASE("a control socket whose other end never reads is given up once, and for good") {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  const descriptor deaf{ends[1]};
  channel line{descriptor{ends[0]}};
  std::error_code failure;
  while (!failure)
    failure = line.send(frame_kind::gossip, std::vector<std::byte>(max_frame_bytes));
  CHECK(failure == std::errc::timed_out);
  CHECK(line.send(frame_kind::probe) == std::errc::broken_pipe);
  frame received;
  CHECK(line.receive(received) == receipt::closed);
}

TEST_CASE_FIXTURE(two_sessions, "holders of the job's key exchange endpoint addresses") {
  connection caller{{sessions[0].pass}, dial(callee_id), callee_id};
  connection callee = answer();
  talk(caller, callee);
  REQUIRE(caller.trusted());
  CHECK(callee.peer() == sessions[0].pass.self());
  endpoint_address mine{.routes = {{"a", "b"}}, .credit = 42};
  mine.offers.push_back({{"one", {.writes = true, .address = "::1"}, 512}, {std::byte{9}}});
  mine.offers[0].descriptors.push_back(descriptor::copy_of(STDERR_FILENO));
  caller.send(mine);
  callee.serve();
  const auto theirs = callee.take_address();
  REQUIRE(theirs);
  CHECK(theirs->credit == 42);
  CHECK(theirs->routes == mine.routes);
  CHECK(theirs->offers.at(0).end.name == "one");
  CHECK(theirs->offers.at(0).end.traits.address == "::1");
  CHECK(theirs->offers.at(0).end.traits.writes);
  CHECK_FALSE(theirs->offers.at(0).end.traits.reads);
  CHECK(theirs->offers.at(0).bytes == mine.offers[0].bytes);
  CHECK(theirs->offers.at(0).descriptors.size() == 1);
}

TEST_CASE_FIXTURE(two_sessions, "a wrong key is refused with the reason on both sides") {
  sessions[0].pass.key[0] ^= 1;
  connection caller{{sessions[0].pass}, dial(callee_id), callee_id};
  connection callee = answer();
  talk(caller, callee);
  for (const connection* side : {&caller, &callee}) {
    CHECK_FALSE(side->trusted());
    REQUIRE(side->ended());
    CHECK_HAS(side->ended()->cause, "different keys");
  }
}

TEST_CASE_FIXTURE(two_sessions,
                  "another wire version, or an endpoint address without a handshake, is refused") {
  for (const auto& [kind, reason] :
       {std::pair{frame_kind::hello, "wire version 99"}, {frame_kind::endpoint, "out of turn"}}) {
    const descriptor stranger = dial(callee_id);
    send_frame(stranger, kind, body_of(std::uint64_t{99}));
    connection callee = answer();
    callee.serve();
    CHECK(callee.ended());
    CHECK_FALSE(callee.speaks_for_peer());
    CHECK_FALSE(callee.take_address());
    frame reply;
    REQUIRE(receive_frame(stranger, reply) == receipt::frame);
    CHECK_HAS(reply.text(), reason);
  }
}

struct over_tcp : two_sessions {
  connection call(const credentials& own, protocols::peer_id peer) const {
    return {own, dial_plan{near_end(listener)}, peer};
  }

  connection pick_up(const credentials& own) const {
    pollfd waiting{listener.get(), POLLIN, 0};
    REQUIRE(::poll(&waiting, 1, 10'000) == 1);
    return {own, descriptor{::accept(listener.get(), nullptr, nullptr)}, connection::callers::any};
  }

  static void serve_when_ready(connection& line) {
    pollfd waiting = line.awaited();
    ::poll(&waiting, 1, 10);
    line.serve();
  }

  descriptor listener = listen_at(resolve("127.0.0.1:0", 0).endpoints.at(0));
};

TEST_CASE_FIXTURE(over_tcp,
                  "a call that is dropped amid its handshake says nothing of the caller") {
  bool is_trusted = false;
  for (int turns = 0; !is_trusted; ++turns) {
    REQUIRE(turns < 100);
    std::optional caller = call({sessions[0].pass}, callee_id);
    connection callee = pick_up({sessions[1].pass});
    for (int turn = 0; turn < turns; ++turn)
      serve_when_ready(turn % 2 == 0 ? *caller : callee);
    is_trusted = caller->trusted();
    caller.reset();
    while (!callee.ended())
      serve_when_ready(callee);
    CHECK(callee.speaks_for_peer() == is_trusted);
  }
}

TEST_CASE_FIXTURE(over_tcp, "a key for clients cannot be used under a member's identity") {
  const secret_key key{1};
  for (const ticket& pass : {sessions[0].pass, make_job(2)[0].pass, client_ticket()}) {
    connection caller = call({pass, only_key(key)}, pass.universe().peer_of(1));
    connection callee =
        pick_up({sessions[1].pass, [&] {
                   return std::vector<held_key>{{sessions[1].pass.key}, {key, true}};
                 }});
    while (!callee.trusted() && !callee.ended()) {
      serve_when_ready(caller);
      serve_when_ready(callee);
    }
    CHECK(callee.trusted() == is_client_id(pass.self()));
  }
}

} // namespace
} // namespace troupe::drivers
