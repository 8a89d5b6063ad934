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

} // namespace
} // namespace troupe::test
