// Stores that bypass the caches, which shared memory uses only between distant cores unless it is
// told to.

#include <random>

#include "tests/support/arrays.hpp"
#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a burst of eager messages arrives whole when it bypasses the caches") {
  const job ranks{2, {{{"shm_detour", "on"}}}};
  std::mt19937 random{5};
  for (unsigned round = 0; round < 8; ++round) {
    std::vector<bytes> payloads;
    std::vector<request> sent;
    for (unsigned tag = 0; tag < 48; ++tag)
      payloads.push_back(pattern(1 + random() % 16'384, round + tag));
    for (unsigned tag = 0; tag < payloads.size(); ++tag)
      sent.push_back(ranks[0].send(1, tag, payloads[tag]));
    for (unsigned tag = 0; tag < payloads.size(); ++tag)
      CHECK((ranks[1].recv_new<bytes>(0, tag).take() == payloads[tag]));
    wait_all(sent);
  }
}

TEST_CASE("a buffer that goes to several ranks at once arrives whole, on either path") {
  const job ranks{3, {{{"shm_detour", "on"}}}};
  for (unsigned round = 0; round < 3; ++round) {
    const bytes payload = pattern(large, round);
    constexpr std::array recipients{1, 2, 1, 2};
    std::vector<request> sent;
    sent.reserve(recipients.size());
    for (const int rank : recipients)
      sent.push_back(ranks[0].send(rank, 0, payload));
    for (const int rank : recipients)
      CHECK((ranks[rank].recv_new<bytes>(0, 0).take() == payload));
    wait_all(sent);
  }
}

TEST_CASE("collectives of a few pages are right when they bypass the caches") {
  const job ranks{2, {{{"shm_detour", "on"}}}};
  for (const std::size_t count : {511U, 512U, 513U, 2049U, 5001U}) {
    CAPTURE(count);
    auto summed = ranks[0].allreduce(counting<std::uint64_t>(count), sum);
    CHECK(ranks[1].allreduce(counting<std::uint64_t>(count), sum).take().back() == 2 * (count - 1));
    const auto totals = summed.take();
    auto given = ranks[0].broadcast(0, std::vector{totals});
    CHECK((ranks[1].broadcast(0, std::vector<std::uint64_t>(count)).take() == totals));
    for (std::size_t at = 0; at < count; ++at)
      REQUIRE(totals[at] == 2 * at);
    given.wait();
  }
}

} // namespace
} // namespace troupe::test
