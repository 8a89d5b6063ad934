#include <doctest/doctest.h>

#include "collectives/failure_tracker.hpp"

namespace troupe::collectives {
namespace {

struct tracked_rank {
  using purpose = protocols::collective_header::purpose;
  using progress = failure_tracker::own_call::progress;

  static constexpr protocols::call_id id{1, 4};
  static constexpr protocols::signature own{.kind = collective_kind::broadcast, .bytes = 8};
  static constexpr protocols::signature other{.kind = collective_kind::broadcast, .bytes = 16};

  /// Rank 2 speaks, and this is rank 0.
  failure_tracker::reaction hear(purpose what, const protocols::signature& sign, progress is) {
    return tracker.hear({id, sign, 2, nullptr}, {sign, what, 0, 2}, {is, own, 0, 2});
  }

  failure_tracker tracker;
};

TEST_CASE_FIXTURE(tracked_rank,
                  "a message of another call fails this one, and its sender is told") {
  tracker.note(id, own, 0);
  CHECK(tracker.agrees(id, {own}));
  CHECK(hear(purpose::question, own, progress::running).fails == nullptr);
  const auto reaction = hear(purpose::data, other, progress::running);
  REQUIRE(reaction.fails != nullptr);
  CHECK(reaction.fails->code == errc::mismatch);
  CHECK(reaction.discards);
  CHECK((reaction.answer && reaction.answer->what == purpose::failure));
  CHECK(reaction.cause == reaction.fails->cause);
}

TEST_CASE_FIXTURE(tracked_rank, "a call fails as it starts if an earlier message disagrees") {
  CHECK_FALSE(hear(purpose::data, other, progress::not_started).answer);
  CHECK_FALSE(tracker.is_clear());
  const auto found = tracker.check({id, own, 0, nullptr}, false, true);
  CHECK((found.why != nullptr && found.why->code == errc::mismatch));
  CHECK(found.discards == other);
  CHECK(tracker.is_clear());
}

TEST_CASE_FIXTURE(tracked_rank,
                  "a disagreement with a finished call is passed on to the next one") {
  tracker.note(id, own, 0);
  const auto reaction = hear(purpose::data, other, progress::finished);
  REQUIRE((reaction.unnoticed != nullptr && reaction.fails_next));
  CHECK_FALSE(hear(purpose::data, other, progress::finished).fails_next);
  tracker.fail_next_call(id.stream, reaction.unnoticed);
  CHECK(tracker.check({{1, 5}, own, 0, nullptr}, false, false).why == nullptr);
  CHECK(tracker.check({{1, 6}, own, 0, nullptr}, false, true).why == reaction.unnoticed);
  CHECK(tracker.is_clear());
}

TEST_CASE_FIXTURE(tracked_rank, "nobody waits for a rank that has forgotten the call") {
  const auto asked = hear(purpose::question, own, progress::finished);
  REQUIRE((asked.answer && asked.answer->what == purpose::forgotten));
  const auto answered = hear(purpose::forgotten, own, progress::running);
  CHECK((answered.gives_up && answered.gives_up->rank == 2));
}

TEST_CASE_FIXTURE(tracked_rank, "a rank that has closed is not blamed if a member has died") {
  const protocols::membership members{peer{10}, 4};
  const fault closed{errc::peer_lost, "rank 1 has closed its node", 1};
  tracker.lose(peer{11}, {protocols::loss::kind::left, "has closed its node"}, true);
  tracker.lose(peer{99}, {protocols::loss::kind::crashed, "was killed"}, true);
  CHECK(tracker.true_cause(closed, members).rank == 1);
  CHECK_FALSE(tracker.crash_among(members));
  tracker.lose(peer{13}, {protocols::loss::kind::crashed, "was killed"}, true);
  CHECK(tracker.true_cause(closed, members).cause == "rank 3 was killed");
  CHECK(tracker.crash_among(members));
  CHECK(failure_tracker::ranks_to_tell(3, 6) == std::vector{4, 5, 1});
}

TEST_CASE_FIXTURE(tracked_rank, "a crashed peer that is forgotten leaves only its count") {
  for (const peer each : {peer{10}, peer{11}})
    tracker.lose(each, {protocols::loss::kind::crashed, "was killed"}, false);
  tracker.forget(peer{10});
  CHECK_FALSE(tracker.crash_among({peer{10}, 1}));
  CHECK(tracker.crash_among({peer{11}, 1}));
  CHECK(tracker.crashes() == 2);
}

} // namespace
} // namespace troupe::collectives
