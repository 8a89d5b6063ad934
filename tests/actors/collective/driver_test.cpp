// Collective drivers: which calls they get, and their loading and unloading.

#include <atomic>
#include <deque>

#include <troupe/collective_driver.hpp>

#include "tests/support/collectives.hpp"

namespace troupe::test {
namespace {

/// What a test knows of all instances of `gate_driver`.
struct gate {
  std::atomic<bool> is_open = true;
  std::atomic<int> started = 0;
  std::atomic<int> instances = 0;
  std::atomic<int> refusing_rank = -1;
  std::atomic<collective_kind> taken = collective_kind::barrier;
  std::atomic<std::optional<reduction>> last_builtin{std::nullopt};
};

/// Takes one kind of call, and finishes them while the gate is open.
class gate_driver final : public collective_driver {
public:
  explicit gate_driver(gate& shared) : gate_{shared} { ++gate_.instances; }
  ~gate_driver() override { --gate_.instances; }

  bool available(const collective_topology& /*topology*/, collective_kind kind,
                 std::uint64_t /*bytes*/) const noexcept override {
    return kind == gate_.taken;
  }

  std::unique_ptr<collective_session> open(const collective_topology& topology) override {
    if (topology.rank == gate_.refusing_rank)
      throw std::runtime_error{"no switch here"};
    return std::make_unique<session>(*this);
  }

  bool poll(std::vector<collective_outcome>& finished) noexcept override {
    for (; gate_.is_open && !held_.empty(); held_.pop_front())
      finished.push_back({held_.front()});
    return false;
  }

private:
  struct session final : collective_session {
    explicit session(gate_driver& owner) : driver{owner} {}

    void start(const collective_request& call) noexcept override {
      ++driver.gate_.started;
      if (call.kind == collective_kind::allreduce)
        driver.gate_.last_builtin = call.combine.builtin;
      driver.held_.push_back(&call);
    }

    bool abandon(const collective_request& call) noexcept override {
      return std::erase(driver.held_, &call) != 0;
    }

    std::optional<int> awaited(const collective_request& /*call*/) noexcept override { return {}; }

    gate_driver& driver;
  };

  gate& gate_;
  std::deque<const collective_request*> held_;
};

struct gated_job {
  std::vector<request> load(const std::string& name) const {
    return on_all(ranks, [&](const group& each) { return each.load_driver(name); });
  }

  std::string driver() const {
    const auto names = take_all(on_all(ranks, [](auto& each) { return each.driver_name(); }));
    CHECK(names == std::vector(3, names[0]));
    return names[0];
  }

  gate shared;
  job nodes{
      3,
      {.collective_drivers = {{"gate", [this] { return std::make_unique<gate_driver>(shared); }}}}};
  members ranks = members_of(nodes);
};

TEST_CASE_FIXTURE(gated_job,
                  "a loaded driver gets what it is available for, and schedules the rest") {
  CHECK(driver() == "shm");
  finish_all(load(" Gate "));
  CHECK(driver() == "gate");
  CHECK(ranks[1].plan_for(trial::barrier, 0).take().by_driver);
  CHECK_FALSE(ranks[1].plan_for(trial::gather, 8).take().by_driver);
  for (const collective_kind kind : all_kinds())
    check_trial(ranks, {kind, 3});
  CHECK(shared.started == 3);
  meet({ranks[0].scope("other"), ranks[1].scope("other"), ranks[2].scope("other")});
  CHECK(shared.started == 3);
  finish_all(load("shm"));
  CHECK(driver() == "shm");
  check_usable(ranks);
}

TEST_CASE_FIXTURE(gated_job, "a driver learns which operator a reduction has, if it is built in") {
  shared.taken = collective_kind::allreduce;
  finish_all(load("gate"));
  const auto builtin_of = [&](auto how) {
    take_all(on_all(ranks, [&](const group& each) { return each.allreduce(std::vector{1}, how); }));
    return shared.last_builtin.load();
  };
  CHECK(builtin_of(reduction::max) == reduction::max);
  CHECK(builtin_of(std::plus<int>{}) == std::nullopt);
}

TEST_CASE_FIXTURE(gated_job, "unloading a busy driver waits for it") {
  finish_all(load("gate"));
  shared.is_open = false;
  auto barriers = on_all(ranks, [](const group& each) { return each.barrier(); });
  auto unloads = on_all(ranks, [](const group& each) { return each.unload_driver(); });
  auto later = on_all(ranks, [](const group& each) { return each.barrier(); });
  CHECK_FALSE(unloads[0].wait_for(20ms));
  CHECK(shared.instances == 3);
  shared.is_open = true;
  finish_all(std::move(unloads));
  finish_all(std::move(barriers));
  finish_all(std::move(later));
  CHECK(shared.started == 3);
  CHECK(driver() == "none");
  await(nodes.lane_of(0), [&] { return shared.instances == 0; });
}

TEST_CASE_FIXTURE(gated_job, "a deadline takes a call back from its driver") {
  finish_all(load("gate"));
  shared.is_open = false;
  CHECK(failure_of(ranks[0].barrier({2ms})).code() == errc::timed_out);
  CHECK(failure_of(ranks[1].barrier()).rank() == 0);
}

TEST_CASE_FIXTURE(gated_job,
                  "a driver that one rank cannot start serves none, and the last stays") {
  shared.refusing_rank = 1;
  auto loads = load("gate");
  CHECK_HAS(failure_of(loads[0]).what(), "it declines the group at rank 1");
  CHECK_HAS(failure_of(loads[1]).what(), "\"gate\" failed: it declines the group: no switch here");
  CHECK(failure_of(loads[2]).code() == errc::invalid_argument);
  for (request& each : on_all(ranks, [](const group& one) {
         return one.load_driver(one.rank() < 2 ? "gate" : "none");
       }))
    CHECK_HAS(failure_of(each).what(), "ranks 1 and 2 have different drivers");
  CHECK(driver() == "shm");
  check_usable(ranks);
}

TEST_CASE_FIXTURE(gated_job, "an unknown or incompatible driver is an error that names it") {
  for (const auto& [name, complaint] :
       {std::pair{"sharp", "no collective driver \"sharp\" among none, gate, shm"},
        {"/no/such.so", "/no/such.so: cannot open"},
        {"libm.so.6", "no collective driver \"libm.so.6\""},
        {FUTURE_DRIVER, "future_driver.so\" was built for version 4 of the interface"}})
    for (request& each : load(name))
      CHECK_HAS(failure_of(each).what(), complaint);
  CHECK(driver() == "shm");
  check_usable(ranks);
  CHECK_HAS(thrown_by([] { job{1, {{{"collective_driver", "sharp"}}}}; }).what(), "\"sharp\"");
}

TEST_CASE("a group starts with the driver of the setting, unless that declines it") {
  for (const int refusing : {-1, 0}) {
    gate shared{.refusing_rank = refusing};
    const job ranks{
        2,
        {.settings = {{"collective_driver", "GATE"}},
         .collective_drivers = {{"gate", [&] { return std::make_unique<gate_driver>(shared); }}}}};
    meet(members_of(ranks));
    CHECK(shared.started == (refusing == 0 ? 0 : 2));
  }
}

} // namespace
} // namespace troupe::test
