#include <cstdint>
#include <vector>

#include "protocols/revocation_ring.hpp"
#include "tests/support/checks.hpp"

namespace troupe::protocols {
namespace {

/// Node 2, in a group of the nodes 0 to 5.
struct revoking_node {
  using ids = std::vector<std::uint64_t>;

  void spread(std::uint64_t spared) {
    ring.spread(8, {peer{2}, spared, 0}, {peer{5}, peer{4}, peer{3}, peer{2}, peer{1}, peer{0}});
  }

  /// The nodes that are told, in order. A `revoke` counts as telling this node.
  ids told() {
    ids all;
    for (const auto& each : ring.take_actions())
      all.push_back(each.what == revocation_ring::action::kind::send
                        ? static_cast<std::uint64_t>(each.to)
                        : 2);
    return all;
  }

  revocation_ring ring{peer{2}};
};

TEST_CASE_FIXTURE(revoking_node, "a revocation goes 2^k further on, and again only if tighter") {
  spread(5);
  CHECK(told() == ids{2, 3, 4, 0});
  spread(5);
  CHECK(told().empty());
  spread(4);
  CHECK(told() == ids{2, 3, 4, 0});
}

TEST_CASE_FIXTURE(revoking_node, "a revocation passes over a lost successor until it is settled") {
  spread(0);
  told();
  ring.lose(peer{5});
  ring.lose(peer{3});
  CHECK(told() == ids{4});
  ring.settle(8);
  ring.lose(peer{4});
  CHECK(told().empty());
}

} // namespace
} // namespace troupe::protocols
