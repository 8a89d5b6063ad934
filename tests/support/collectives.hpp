// Collectives among the ranks of a job in the test's process.
#pragma once

#include "tests/support/job.hpp"
#include "tests/support/trial.hpp"

namespace troupe::test {

/// Each rank's handle of one group.
using members = std::vector<group>;

inline members members_of(const job& ranks) {
  members all;
  for (const node& each : ranks.nodes)
    all.push_back(each.world());
  return all;
}

/// Runs `body` with the collective driver shm, and then with schedules only.
inline void with_and_without_driver(int size, const std::function<void(members)>& body) {
  for (const char* driver : {"auto", "none"}) {
    INFO("collective_driver is ", std::string{driver});
    const job ranks{size, {{{"collective_driver", driver}}}};
    body(members_of(ranks));
  }
}

/// Has every rank call `start` with its handle.
template <class Start>
auto on_all(const members& ranks, Start&& start) {
  std::vector<decltype(start(ranks.front()))> pending;
  pending.reserve(ranks.size());
  for (const group& each : ranks)
    pending.push_back(start(each));
  return pending;
}

template <class Request>
void finish_all(std::vector<Request> pending) {
  for (request& each : pending)
    finish(each);
}

template <class Result>
std::vector<Result> take_all(std::vector<owning_request<Result>> pending) {
  std::vector<Result> results;
  for (auto& each : pending) {
    finish(each);
    results.push_back(each.take());
  }
  return results;
}

inline void meet(const members& ranks) {
  finish_all(on_all(ranks, [](const group& each) { return each.barrier(); }));
}

inline void check_trial(const members& ranks, const trial& call,
                        const collective_options& options = {}) {
  INFO(std::string{options.algorithm}, ": ", call.name());
  const std::vector<words> expected = call.results();
  std::vector<trial::hand> hands;
  hands.reserve(expected.size());
  finish_all(on_all(ranks, [&](const group& each) {
    hands.push_back(call.deal(each.rank(), expected[hands.size()].size()));
    return call.run(each, hands.back(), options);
  }));
  REQUIRE(std::ranges::equal(hands, expected, {}, &trial::hand::result));
}

inline void check_usable(const members& ranks) {
  check_trial(ranks, {trial::allreduce, ranks.front().size()});
}

} // namespace troupe::test
