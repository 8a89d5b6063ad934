#include <caf/all.hpp>
#include <troupe/actors.hpp>

#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

TEST_CASE("an actor gets active messages of any size, with their source and tag") {
  config settings;
  caf::actor_system system{settings};
  const node self{system};
  const caf::scoped_actor receiver{system};
  self.world().on_active("actor", caf::actor_cast<caf::actor>(receiver));
  for (const std::size_t size : {std::size_t{8}, large}) {
    finish(self.world().send_active(0, "actor", size, pattern(size)));
    receiver->receive(
        [&](std::int32_t source, std::uint64_t tag, const buffer& data) {
          CHECK(source == 0);
          CHECK(tag == size);
          CHECK(same(data, pattern(size)));
        },
        caf::after(patience) >> [] { FAIL("nothing came"); });
  }
}

/// Floods the handler `name`, and returns how many sends finish before `take` makes room.
std::uint64_t send_until_held(const group& world, const char* name,
                              const std::function<std::uint64_t()>& take) {
  constexpr std::uint64_t flood = 5000;
  std::vector<request> sends;
  for (std::uint64_t tag = 0; tag < flood; ++tag)
    sends.push_back(world.send_active(0, name, tag, bytes(1024)));
  CHECK_FALSE(sends.back().wait_for(200ms));
  const auto left = static_cast<std::uint64_t>(std::ranges::count_if(sends, &request::test));
  for (std::uint64_t tag = 0; tag < flood; ++tag)
    REQUIRE(take() == tag);
  wait_all(sends);
  return left;
}

TEST_CASE("a slow actor, queue or synchronizer holds back the senders of active messages") {
  config settings;
  caf::actor_system system{settings};
  const node self{system, {{{"active_window", "256k"}, {"credit", "256k"}}}};
  const caf::scoped_actor receiver{system};
  const completion_queue queue{self.main_lane()};
  const synchronizer each{self.main_lane()};
  self.world().on_active("actor", caf::actor_cast<caf::actor>(receiver));
  self.world().on_active("queue", queue);
  self.world().on_active("synchronizer", each);
  CHECK(send_until_held(self.world(), "queue", [&] { return queue.pop(patience).result.tag; }) <
        1000);
  CHECK(send_until_held(self.world(), "synchronizer",
                        [&] { return each.wait(patience).at(0).result.tag; }) < 1000);
  CHECK(send_until_held(self.world(), "actor", [&] {
          std::uint64_t got = 0;
          receiver->receive([&](std::int32_t /*source*/, std::uint64_t tag,
                                const buffer& /*data*/) { got = tag; },
                            caf::after(patience) >> [] { FAIL("nothing came"); });
          return got;
        }) < 1000);
}

} // namespace
} // namespace troupe::test
