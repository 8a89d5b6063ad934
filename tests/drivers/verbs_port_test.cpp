// The choices that follow from what an RDMA port reports, for ports that Soft-RoCE cannot be.

#include <arpa/inet.h>

#include "drivers/verbs/port.hpp"
#include "tests/support/checks.hpp"

namespace troupe::drivers::verbs {
namespace {

ibv_gid_entry entry(std::uint32_t index, const char* address, ibv_gid_type type) {
  ibv_gid_entry made{{}, index, 1, type, 0};
  ::inet_pton(AF_INET6, address, &made.gid);
  return made;
}

TEST_CASE("RoCE takes the GID that reaches furthest, unless an index is set") {
  std::vector table{
      entry(0, "fe80::1", IBV_GID_TYPE_ROCE_V1), entry(1, "fe80::1", IBV_GID_TYPE_ROCE_V2),
      entry(2, "fd00::1", IBV_GID_TYPE_ROCE_V2), entry(3, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V1),
      entry(5, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V2)};
  CHECK(choose_gid(table, 3).value().gid_index == 3);
  CHECK_FALSE(choose_gid(table, 4));
  for (const std::uint32_t best : {5U, 2U, 2U, 1U, 0U}) {
    CHECK(choose_gid(table, -1).value().gid_index == best);
    table.pop_back();
  }
  CHECK_FALSE(choose_gid(table, {}));
}

TEST_CASE("an InfiniBand port is known by its subnet, and a RoCE port by its address") {
  port edr{};
  edr.state.active_width = 2;
  edr.state.active_speed = 32;
  edr.gid = entry(0, "fe80:0:0:7::1", IBV_GID_TYPE_IB);
  CHECK(edr.describe().fabric == "InfiniBand subnet fe80000000000007");
  CHECK(edr.describe().address == "");
  CHECK(edr.describe().bandwidth == 12'500'000'000);
  edr.gid = entry(0, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V2);
  CHECK(edr.describe().address == "10.0.0.1");
}

TEST_CASE("memory is paged on demand only where connections can read and write it") {
  port where{};
  where.device.odp_caps.general_caps = IBV_ODP_SUPPORT;
  where.device.odp_caps.per_transport_caps.rc_odp_caps =
      IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE;
  CHECK_FALSE(where.pages_on_demand());
  where.device.odp_caps.per_transport_caps.rc_odp_caps |= IBV_ODP_SUPPORT_READ;
  CHECK(where.pages_on_demand());
  CHECK_FALSE(advice_for("none", true));
  CHECK(advice_for("prefetch_write", true) == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE);
  CHECK(advice_for("prefetch_write", false) == IBV_ADVISE_MR_ADVICE_PREFETCH);
}

} // namespace
} // namespace troupe::drivers::verbs
