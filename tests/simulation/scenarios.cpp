// Faults that the simulation has once found, each set up on purpose. A seed only varies the timing.

#include "tests/simulation/workloads.hpp"
#include "tests/support/pattern.hpp"

namespace troupe::simulation {
namespace {

/// Rank 0 multicasts down the chain 1, 2, 3, once it has lost its link to `unreachable`. That rank
/// never gets its order, so its neighbours in the chain have to find out by asking it.
void multicast_without_link(stage& run, int unreachable) {
  const bytes payload = test::pattern(70'000);
  run.nodes.world(0).send(unreachable, 0, bytes{}).detach();
  request linked = run.nodes.world(unreachable).recv_new(0, 0);
  run.rules.require(run.nodes.run([&] { return linked.test(); }, 1s), "no link has opened");
  run.nodes.break_link(0, unreachable);
  run.rules.require(run.nodes.run([&] { return run.nodes.are_parted(0, unreachable); }, 1s),
                    "the link has not broken");
  run.rules.follow({"a multicast", 0, run.everyone()},
                   run.nodes.world(0).multicast({1, 2, 3}, 1, bytes{payload}, {.tree = "chain"}));
  for (int rank = 1; rank <= 3; ++rank) {
    const bool is_cut_off = rank >= unreachable;
    run.rules.follow(
        {"a multicast's receive", rank, is_cut_off ? run.everyone() : std::vector{rank}},
        run.nodes.world(rank).recv_new(0, 1), [=, &run](owning_request<bytes>& done) {
          run.rules.require(!is_cut_off && test::same(done.take(), payload),
                            "a multicast is wrong");
        });
  }
}

} // namespace

const std::map<std::string, void (*)(stage&)> scenarios{
    {"unreachable-relay", [](stage& run) { multicast_without_link(run, 1); }},
    {"unreachable-child", [](stage& run) { multicast_without_link(run, 2); }}};

} // namespace troupe::simulation
