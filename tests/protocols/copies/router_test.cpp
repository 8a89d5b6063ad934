#include "protocols/copies/router.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

/// The routers of two linked nodes, and an order for a copy of 1 MiB between them.
struct router_pair {
  static constexpr peer source_id{1};
  static constexpr peer destination_id{2};
  static constexpr std::uint64_t bytes = 1 << 20;

  explicit router_pair(int gpus = 0) {
    source.equip({source_id, 1, gpus, true, false, 8'000'000'000});
    destination.equip({destination_id, 1, gpus, true, false, 8'000'000'000});
    const copies::link_figures link{std::chrono::microseconds{2}, 12'000'000'000, true};
    source.add_link(destination_id, link, {.supports_cuda = true});
    destination.add_link(source_id, link, {.supports_cuda = true});
    terms.copy.from = copies::end{.memory = {source_id}, .form = {1, 0, {{bytes, 1}}}};
    terms.copy.to = {.memory = {destination_id}, .form = terms.copy.from->form};
  }

  bool tell_paths() { return source.learn(destination_id, destination.paths_for(source_id)); }

  copies::plan choose() {
    source.ask(destination_id);
    REQUIRE(tell_paths());
    const auto route = source.choose(terms.copy, false);
    REQUIRE(route);
    return *route;
  }

  copies::router source;
  copies::router destination;
  copies::start terms;
};

TEST_CASE_FIXTURE(router_pair, "a router asks a peer once at a time, and takes only that answer") {
  CHECK_FALSE(tell_paths());
  CHECK_FALSE(source.knows({destination_id}));
  CHECK(source.ask(destination_id));
  CHECK_FALSE(source.ask(destination_id));
  CHECK(tell_paths());
  CHECK(source.knows({destination_id}));
  CHECK_FALSE(tell_paths());
}

TEST_CASE_FIXTURE(router_pair, "a router forgets a silent peer's paths, and a lost peer's link") {
  choose();
  source.forget(destination_id, false);
  CHECK_FALSE(source.knows({destination_id}));
  choose();
  source.forget(destination_id, true);
  CHECK(source.ask(destination_id));
  CHECK_FALSE(tell_paths());
}

TEST_CASE_FIXTURE(router_pair, "a node takes device pointers only of a runtime that its link has") {
  CHECK_FALSE(source.paths_for(destination_id).takes_gpu);
  source.use_gpus(address_space::cuda);
  CHECK(source.paths_for(destination_id).takes_gpu);
  CHECK_FALSE(source.paths_for(peer{9}).takes_gpu);
  destination.use_gpus(address_space::hip);
  CHECK_FALSE(destination.paths_for(source_id).takes_gpu);
}

TEST_CASE_FIXTURE(router_pair, "a contiguous copy crosses in one hop, without buffers") {
  CHECK(cut_route(choose(), terms).empty());
  CHECK(terms.buffers.empty());
  CHECK(terms.run == bytes);
  CHECK(terms.step == copies::lone_step_bytes);
  CHECK(destination.can_follow(terms));
  terms.run = bytes - 1;
  CHECK_FALSE(destination.can_follow(terms));
}

TEST_CASE_FIXTURE(router_pair, "a destination follows a route only through buffers that it has") {
  terms.copy.from->form = terms.copy.to.form = {8, 0, {{bytes / 8, 16}}};
  const auto buffers = cut_route(choose(), terms);
  REQUIRE(buffers.size() == 1);
  REQUIRE(terms.buffers.size() == 1);
  CHECK(buffers[0].node == source_id);
  CHECK(terms.step == copies::chunk_bytes);
  CHECK(destination.can_follow(terms));
  terms.buffers[0].kind = memory_kind::registered;
  CHECK_FALSE(destination.can_follow(terms));
}

TEST_CASE("device memory is shared on a host, until the peer has failed to open it") {
  router_pair nodes{1};
  copies::order& copy = nodes.terms.copy;
  CHECK_FALSE(nodes.source.may_share(copy));
  copy.from->memory.kind = copy.to.memory.kind = memory_kind::gpu;
  CHECK(nodes.source.may_share(copy));
  nodes.source.stop_sharing(router_pair::destination_id);
  CHECK_FALSE(nodes.source.may_share(copy));
}

TEST_CASE_FIXTURE(router_pair, "a copy without a route is told what it had asked for") {
  terms.copy.how = sum;
  CHECK(why_no_route(terms.copy) == "finds no route from host to host memory that can reduce");
  terms.copy.from.reset();
  CHECK_HAS(why_no_route(terms.copy), "from a value to host memory");
}

TEST_CASE_FIXTURE(router_pair, "a public plan names ranks, and -1 for a node outside the group") {
  const copy_plan shown = in_public_terms(choose(), {destination_id, 1});
  REQUIRE(shown.hops.size() == 1);
  CHECK(shown.hops[0].from->rank == -1);
  CHECK(shown.hops[0].to.rank == 0);
}

} // namespace
} // namespace troupe::test
