// Jobs on the mock of libibverbs: ports and faults that Soft-RoCE cannot have.

#include <fmt/format.h>

#include "actors/api/inspection.hpp"
#include "tests/support/job.hpp"
#include "tests/support/mock_verbs.hpp"

namespace troupe::test {
namespace {

using rail_names = std::vector<std::string>;

struct mocked_job {
  mocked_job(std::vector<mock_port> ports, setting_values given = {}, int size = 2) {
    mock_verbs() = {.ports = std::move(ports)};
    given.insert({{"drivers", "verbs"}, {"profile", "none"}, {"log_level", "error"}});
    ranks.emplace(size, node_options{given});
  }

  mocked_job(const mocked_job&) = delete;
  mocked_job& operator=(const mocked_job&) = delete;

  ~mocked_job() {
    ranks.reset();
    for (const std::string& each : mock_verbs().refusals)
      FAIL_CHECK(each);
    CHECK(mock_verbs().live_registrations == 0);
  }

  const group& operator[](int rank) const { return (*ranks)[rank]; }

  protocols::link_plan plan(int from = 0, int to = 1) const {
    check_transfer((*this)[from], (*this)[to], large);
    return actors::inspect(ranks->nodes.at(static_cast<std::size_t>(from)), to);
  }

  rail_names rails(int from = 0, int to = 1) const {
    rail_names names;
    for (const protocols::rail& each : plan(from, to).rails)
      names.push_back(each.joint.name + ">" + each.their_name);
    return names;
  }

  static verbs_world seen() {
    const std::lock_guard lock{mock_verbs_mutex()};
    return mock_verbs();
  }

  std::optional<job> ranks;
};

std::vector<mock_port> numbered_ports(int count, bool are_separate) {
  std::vector<mock_port> ports;
  ports.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index)
    ports.push_back({fmt::format("mock{}", index), are_separate ? index : 0});
  return ports;
}

TEST_CASE("every way of moving a payload asks nothing of verbs that the kernel refuses") {
  for (const char* protocol : {"read", "write", "writeimm", "stream"}) {
    const mocked_job ranks{
        numbered_ports(2, false),
        {{"rdv_protocol", protocol}, {"net_max_sends", "3"}, {"max_inject_size", "1k"}}};
    for (const std::size_t size : {0UL, 8UL, 300UL, medium, large})
      check_transfer(ranks[0], ranks[1], size);
  }
}

TEST_CASE("a write on another NIC than the small track's tells of its end by itself") {
  const mocked_job ranks{numbered_ports(2, false), {{"rdv_protocol", "write"}}};
  check_transfer(ranks[0], ranks[1], large);
  const auto posted = mocked_job::seen().posted;
  CHECK(std::ranges::count(posted, IBV_WR_RDMA_WRITE, &verbs_world::posted_request::opcode) == 1);
  CHECK(std::ranges::count(posted, IBV_WR_RDMA_WRITE_WITH_IMM,
                           &verbs_world::posted_request::opcode) == 1);
}

TEST_CASE("a few ports on separate fabrics pair by name, with no probe that fails") {
  const mocked_job ranks{numbered_ports(2, true), {{"probe_timeout", "1h"}}};
  CHECK(ranks.rails() == rail_names{"verbs:mock0:1>verbs:mock0:1", "verbs:mock1:1>verbs:mock1:1"});
}

TEST_CASE("the ranks of a host spread over its NICs, and open only their own") {
  const mocked_job ranks{numbered_ports(16, false), {}, 4};
  CHECK(ranks.rails(1, 3) ==
        rail_names{"verbs:mock4:1>verbs:mock12:1", "verbs:mock5:1>verbs:mock13:1",
                   "verbs:mock6:1>verbs:mock14:1", "verbs:mock7:1>verbs:mock15:1"});
  CHECK(ranks.rails(1, 0).front() == "verbs:mock4:1>verbs:mock0:1");
  CHECK(mocked_job::seen().queue_depths.size() == 12);
  CHECK(mocked_job::seen().pairs.size() == 16);
}

TEST_CASE("where crossed ports fail their probes, the link is made of those that are cabled") {
  const mocked_job ranks{numbered_ports(8, true), {{"probe_timeout", "1s"}}};
  const protocols::link_plan plan = ranks.plan();
  CHECK(plan.rails.size() == 4);
  for (const protocols::rail& each : plan.rails)
    CHECK(each.joint.name == each.their_name);
}

TEST_CASE("a port that carries nothing is passed over, with the reason") {
  const mocked_job ranks{{{"mock0", 0, true}, {"mock1"}}, {{"probe_timeout", "1s"}}};
  const protocols::link_plan plan = ranks.plan();
  CHECK(ranks.rails() == rail_names{"verbs:mock1:1>verbs:mock1:1"});
  REQUIRE(plan.passed_over.at(0).has_failed);
  CHECK(plan.passed_over[0].why.starts_with("its probe to verbs:mock0:1 has failed"));
  CHECK_HAS(plan.passed_over[0].why, "nothing has come within 1 s");
}

TEST_CASE("when no port carries anything, a link takes TCP, and keeps no memory locked") {
  std::vector<mock_port> ports = numbered_ports(20, false);
  for (mock_port& each : ports)
    each.is_dead = true;
  const mocked_job ranks{ports, {{"drivers", "verbs,tcp"}, {"probe_timeout", "20ms"}}};
  CHECK(ranks.rails() == rail_names{"tcp:lo>tcp:lo"});
  CHECK(mocked_job::seen().live_registrations == 0);
  CHECK(mocked_job::seen().pairs.size() == 3 * 4 * 2);
}

TEST_CASE("a link whose only rail fails its probe is an error that says so") {
  const mocked_job ranks{{{"mock0", 0, true}},
                         {{"probe_timeout", "10ms"}, {"connect_timeout", "1s"}}};
  const std::string why = failure_of(ranks[0].recv_new(1, 0)).what();
  CHECK_HAS(why, "no rail works; verbs:mock0:1: its probe to verbs:mock0:1 has failed");
  CHECK_HAS(why, "nothing has come within 1 s");
}

TEST_CASE("a NIC that a link does not choose is never opened") {
  const mocked_job ranks{{{}}, {{"drivers", "shm,verbs"}}};
  CHECK(ranks.rails() == rail_names{"shm>shm"});
  CHECK(mocked_job::seen().queue_depths.empty());
}

TEST_CASE("a port that is down is named, although another works") {
  const mocked_job ranks{{{.name = "mock0", .state = IBV_PORT_DOWN}, {"mock1"}}};
  const protocols::link_plan plan = ranks.plan();
  const auto down =
      std::ranges::find(plan.passed_over, "verbs:mock0:1", &protocols::link_plan::refusal::name);
  REQUIRE(down != plan.passed_over.end());
  CHECK(down->why == ::ibv_port_state_str(IBV_PORT_DOWN));
  CHECK(plan.uses("verbs:mock1:1"));
}

TEST_CASE("verbs on Omni-Path, which the kernel emulates, yields to a port that does them itself") {
  const mocked_job ranks{{{"hfi1_0", 1}, {"mock0"}}};
  CHECK(ranks.rails().front() == "verbs:mock0:1>verbs:mock0:1");
}

TEST_CASE("an asynchronous error of verbs fails the requests of a sleeping rank, with its cause") {
  for (const ibv_event_type kind :
       {IBV_EVENT_QP_FATAL, IBV_EVENT_CQ_ERR, IBV_EVENT_SRQ_ERR, IBV_EVENT_DEVICE_FATAL}) {
    const mocked_job ranks{{{}}};
    catch_up(ranks[0], ranks[1]);
    auto received = ranks[0].recv_new(1, 0);
    CHECK_FALSE(received.wait_for(5ms));
    raise_verbs_event(kind);
    CHECK_HAS(failure_of(received).what(), ::ibv_event_type_str(kind));
  }
}

TEST_CASE("a link outlasts a port that goes down and comes up") {
  const mocked_job ranks{{{}}};
  catch_up(ranks[0], ranks[1]);
  raise_verbs_event(IBV_EVENT_PORT_ERR);
  CHECK_FALSE(ranks[0].recv_new(1, 0).wait_for(20ms));
  raise_verbs_event(IBV_EVENT_PORT_ACTIVE);
  check_transfer(ranks[0], ranks[1], large);
}

TEST_CASE("a completion queue that cannot be polled fails its links") {
  const mocked_job ranks{{{}}};
  catch_up(ranks[0], ranks[1]);
  std::unique_lock lock{mock_verbs_mutex()};
  mock_verbs().fails_polls = true;
  lock.unlock();
  CHECK_HAS(failure_of(ranks[0].recv_new(1, 0)).what(), "its completions cannot be read");
}

TEST_CASE(
    "short puts go inline, a backlog shares doorbells, and receives are refilled in batches") {
  constexpr std::size_t count = 2000;
  const mocked_job ranks{{{}}, {{"takeover_time", "1s"}}};
  std::vector<std::uint64_t> memory(count);
  const region exposed = ranks[1].expose(memory);
  const std::vector<std::uint64_t> one{1};
  finish(ranks[0].put(exposed.key(), 0, one));
  const verbs_world before = mocked_job::seen();
  const auto hold = [](bool holds) {
    const std::lock_guard lock{mock_verbs_mutex()};
    mock_verbs().holds_completions = holds;
  };
  // Otherwise a progress thread could keep the queue from filling.
  hold(true);
  std::vector<request> puts;
  for (std::size_t i = 0; i < count; ++i)
    puts.push_back(ranks[0].put(exposed.key(), 8 * i, one));
  hold(false);
  wait_all(puts);
  const verbs_world after = mocked_job::seen();
  CHECK(after.posted.size() - before.posted.size() == count);
  CHECK(after.posted.back().is_inline);
  CHECK(after.doorbells - before.doorbells < count / 4);
  CHECK(after.registrations.size() == before.registrations.size());
  for (int round = 0; round < 160; ++round)
    check_transfer(ranks[round % 2], ranks[1 - round % 2], 8);
  CHECK(mocked_job::seen().refills - after.refills <= 12);
  CHECK(std::ranges::count(memory, 1) == count);
}

} // namespace
} // namespace troupe::test
