#include <doctest/doctest.h>

#include "protocols/rma/inbound_queue.hpp"
#include "protocols/rma/open_regions.hpp"
#include "protocols/rma/region_table.hpp"

namespace troupe::protocols {
namespace {

struct exposed_table {
  using kind = region_table::action::kind;
  using kinds = std::vector<kind>;

  exposed_table() { table.expose(secret, 64, region_terms::read | region_terms::atomic); }

  kinds step() {
    kinds all;
    for (const region_table::action& each : table.take_actions())
      all.push_back(each.what);
    return all;
  }

  kinds take_back(link_id link, bool is_needed = false) {
    table.take_back(link, [&](std::uint64_t /*secret*/) { return is_needed; });
    return step();
  }

  static constexpr std::uint64_t secret = 77;
  static constexpr link_id one{1};
  static constexpr link_id two{2};
  region_table table;
};

TEST_CASE_FIXTURE(exposed_table, "a region is free only when every origin and copy has let go") {
  REQUIRE(table.open(one, secret, remote_key{}));
  REQUIRE(table.open(two, secret, std::nullopt));
  REQUIRE(table.lend(secret) != nullptr);
  table.release(secret);
  CHECK(step() == kinds{kind::revoke, kind::revoke});
  table.release(secret);
  CHECK(table.lend(secret) == nullptr);
  table.give_back(one, secret);
  CHECK(take_back(one, true).empty());
  CHECK(take_back(one) == kinds{kind::close_key});
  table.lose(two);
  CHECK(take_back(two).empty());
  table.end_loan(secret);
  CHECK(step() == kinds{kind::free});
  CHECK(table.find(secret) == nullptr);
}

TEST_CASE_FIXTURE(exposed_table, "a key that is made for a region which has gone is closed again") {
  table.release(secret);
  CHECK(step() == kinds{kind::free});
  CHECK_FALSE(table.open(one, secret, remote_key{}));
  CHECK(step() == kinds{kind::close_key});
}

TEST_CASE_FIXTURE(exposed_table, "a link that is being left gives all back, and opens no more") {
  REQUIRE(table.open(one, secret, std::nullopt));
  table.leave(one);
  table.leave(two);
  CHECK(step() == kinds{kind::revoke, kind::link_clear});
  CHECK_FALSE(table.open(two, secret, std::nullopt));
  table.give_back(one, secret);
  CHECK(take_back(one) == kinds{kind::link_clear});
  CHECK(table.find(secret) != nullptr);
}

TEST_CASE_FIXTURE(exposed_table, "only a holder's access within the region's terms is allowed") {
  const auto access = [](rma_kind what, std::uint64_t offset) {
    return rma_header{.kind = what, .region = secret, .offset = offset};
  };
  REQUIRE(table.open(one, secret, std::nullopt));
  CHECK(table.allows(one, access(rma_kind::get, 60), 4));
  CHECK(table.allows(one, access(rma_kind::fetch_add, 56), 8));
  CHECK_FALSE(table.allows(two, access(rma_kind::get, 0), 4));
  CHECK_FALSE(table.allows(one, access(rma_kind::get, 61), 4));
  CHECK_FALSE(table.allows(one, access(rma_kind::put, 0), 4));
  CHECK_FALSE(table.allows(one, access(rma_kind::fetch_add, 4), 8));
  CHECK(table.allows(one, access(rma_kind::compare_swap, 4), 4));
  CHECK_FALSE(table.allows(one, access(rma_kind::compare_swap, 0), 3));
  CHECK_FALSE(table.allows(one, access(rma_kind::compare_swap, 0), 16));
}

TEST_CASE("an origin gives a revoked region back after its last access, and starts no other") {
  open_regions regions;
  CHECK(regions.usable(5) == nullptr);
  CHECK_FALSE(regions.revoke(5));
  regions.open(5, {.bytes = 16});
  regions.open(6, {});
  REQUIRE(regions.usable(5) != nullptr);
  CHECK(regions.usable(5)->bytes == 16);
  regions.begin_access(5);
  regions.begin_access(5);
  CHECK_FALSE(regions.end_access(5));
  CHECK_FALSE(regions.revoke(5));
  CHECK(regions.usable(5) == nullptr);
  CHECK(regions.holds(5));
  CHECK(regions.end_access(5));
  CHECK(regions.drop_all() == std::vector<std::uint64_t>{6});
}

TEST_CASE("an active message whose payload has landed runs before the operations that came later") {
  inbound_queue queue;
  std::vector<std::uint64_t> tags;
  const auto run = [&](const rma_header& what, const buffer& /*held*/) {
    tags.push_back(what.tag);
    return true;
  };
  queue.await_payload({rma_kind::long_active, 0, 1});
  queue.add({rma_kind::signal, 0, 2}, {});
  queue.run_each(run);
  CHECK(tags.empty());
  buffer payload;
  queue.resume();
  queue.payload_landed(payload);
  queue.run_each(run);
  CHECK(tags == std::vector<std::uint64_t>{1, 2});
  CHECK(queue.is_idle());
  CHECK(queue.cost() == 0);
}

TEST_CASE("a region is needed by an access that waits or lands, but not by a request to open it") {
  inbound_queue queue;
  queue.await_payload({.kind = rma_kind::long_put, .region = 1});
  queue.add({.kind = rma_kind::get, .region = 2}, {});
  queue.add({.kind = rma_kind::open, .region = 3}, {});
  CHECK(queue.needs(1));
  CHECK_FALSE(queue.needs(3));
  queue.resume();
  queue.run_each([](const rma_header& /*what*/, const buffer& /*held*/) { return false; });
  CHECK_FALSE(queue.needs(1));
  CHECK(queue.needs(2));
}

} // namespace
} // namespace troupe::protocols
