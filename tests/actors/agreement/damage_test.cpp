#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a watch for damage ends with a revocation, but not with a rank that closes") {
  job ranks{3};
  catch_up(ranks[2], ranks[0]);
  CHECK(!ranks[0].damage().take().is_revoked);
  auto watch = ranks[0].damage(1);
  request elsewhere = ranks[0].scope("other").damage(1);
  request cancelled = ranks[0].damage(1);
  CHECK(cancelled.cancel());
  ranks.nodes[2].close();
  CHECK(failure_of(ranks[0].recv(2, 0, bytes{})).code() == errc::peer_lost);
  CHECK(failure_of(ranks[0].recv(2, 0, bytes{})).identity() == ranks[0].peer_of(2));
  CHECK(!watch.test());
  ranks[1].revoke();
  finish(watch);
  const damage_report found = watch.take();
  CHECK(found.is_revoked);
  CHECK(found.lost.empty());
  CHECK(!elsewhere.test());
  ranks.nodes[0].close();
  CHECK(failure_of(elsewhere).code() == errc::closed);
}

TEST_CASE("a group is revoked with the one that it is tied to, though the revoker lacks it") {
  job ranks{2};
  const group library = ranks[0].scope("library");
  const group inner = library.scope("inner");
  library.revoke_with(ranks[0]);
  library.scope("inner").revoke_with(library);
  for (int each = 0; each < 100; ++each)
    ranks[0].scope(std::to_string(each)).one_off().revoke_with(ranks[0]);
  request waiting = inner.barrier();
  request untied = ranks[0].scope("untied").recv(1, 0, bytes{});
  ranks[1].revoke();
  CHECK(failure_of(waiting).code() == errc::revoked);
  const group late = ranks[0].scope("late");
  late.revoke_with(ranks[0]);
  CHECK(failure_of(late.recv(1, 0, bytes{})).code() == errc::revoked);
  CHECK(untied.cancel());
}

} // namespace
} // namespace troupe::test
