// What the ofi driver must do under any provider's rules. CTest runs these under each profile.

#include <dlfcn.h>

#include <thread>

#include <fmt/format.h>

#include "actors/api/inspection.hpp"
#include "tests/fabric/profiles.hpp"
#include "tests/support/job.hpp"
#include "tests/support/launch.hpp"
#include "tests/support/rdma.hpp"

namespace troupe::test {
namespace {

#define NEEDS_PROFILE() SKIP_UNLESS(fabric_profile() != nullptr, "it runs under tests/fabric")

node_options on_profile(setting_values given = {}) {
  given.insert({{"drivers", "ofi"}, {"ofi_provider_name", fabric_profile()}, {"interface", "all"}});
  return {given};
}

void inject(fabric::fault next) {
  void* const wrapper = ::dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD);
  reinterpret_cast<decltype(&test_fabric_inject)>(::dlsym(wrapper, "test_fabric_inject"))(next);
}

TEST_SUITE_BEGIN("profile");

TEST_CASE("under a profile, processes exchange messages, reach memory and run collectives") {
  NEEDS_PROFILE();
  const std::string job =
      "TROUPE_INTERFACE=all TROUPE_DRIVERS=ofi TROUPE_OFI_PROVIDER_NAME=$TEST_FABRIC $troupe run ";
  CHECK(quietly(job + "-n 3 $rank exchange").size() == 3);
  const outcome checked = shell(job + "-n 2 $troupe check");
  INFO(checked.out, checked.err);
  CHECK(checked.status == 0);
  CHECK_HAS(checked.out, "all data arrived intact");
}

TEST_CASE("under a profile, the provider is the one for its hardware, with a rail for each NIC") {
  NEEDS_PROFILE();
  const std::string_view profile = fabric_profile();
  const outcome shown = shell(
      "TEST_FABRIC_NICS=ww TROUPE_INTERFACE=all TROUPE_DRIVERS=ofi $troupe run -n 2 $troupe info");
  // psm3 claims any Ethernet card, so the driver takes it only when it is named.
  if (profile == "psm3")
    return CHECK_HAS(shown.err, "no provider suits; those here are: psm3");
  for (const char* nic : {"0", "1"})
    CHECK_HAS(shown.out, fmt::format("{} over {}: ", nic, profile));
}

TEST_CASE(
    "under a profile, a NIC that carries nothing is passed over for the next, and then for TCP") {
  NEEDS_PROFILE();
  const auto rails_with = [](const char* nics) {
    return shell(fmt::format("TEST_FABRIC_NICS={} TROUPE_PROBE_TIMEOUT=2s TROUPE_INTERFACE=all "
                             "TROUPE_DRIVERS=ofi,tcp TROUPE_OFI_PROVIDER_NAME=$TEST_FABRIC "
                             "$troupe run -n 2 $troupe info",
                             nics));
  };
  const outcome second = rails_with("dw");
  CHECK_HAS(second.out, "eager on ofi:");
  CHECK_HAS(second.err, "0: its probe to ofi:");
  CHECK_HAS(rails_with("d").out, "eager on tcp:lo");
}

TEST_CASE("under a profile, check names a NIC that carries nothing, and fails") {
  NEEDS_PROFILE();
  const outcome checked = shell("TEST_FABRIC_NICS=dw TROUPE_INTERFACE=all TROUPE_DRIVERS=ofi,tcp "
                                "TROUPE_OFI_PROVIDER_NAME=$TEST_FABRIC $troupe check");
  CHECK(checked.status == 1);
  for (const char* part :
       {"0 between ranks 0 and 1: its probe", "FI_LOG_LEVEL=warn", "Verdict: failed"})
    CHECK_HAS(checked.out, part);
}

TEST_CASE(
    "under a profile, check is not content with TCP when only the higher rank lacks its NIC") {
  NEEDS_PROFILE();
  const auto check_beside = [](const char* variable) {
    return shell(fmt::format(
                     "TROUPE_INTERFACE=all TROUPE_DRIVERS=ofi,tcp "
                     "TROUPE_OFI_PROVIDER_NAME=$TEST_FABRIC "
                     "$troupe run -n 1 --name a $troupe check : -n 1 --name a env {} $troupe check",
                     variable))
        .out;
  };
  const std::string unopened = check_beside("TEST_FABRIC_NICS=u");
  CHECK_HAS(unopened, "0 between ranks 1 and 0: fi_domain");
  CHECK_HAS(unopened, "Verdict: failed");
  const std::string absent = check_beside("TROUPE_DRIVERS=tcp");
  CHECK_HAS(absent, "the link to rank 1 takes TCP and not ofi:");
  CHECK_HAS(absent, "Verdict: slow");
}

TEST_CASE("under a profile, a message wakes a rank that has long been asleep") {
  NEEDS_PROFILE();
  const job ranks{2, on_profile()};
  catch_up(ranks[0], ranks[1]);
  for (const std::size_t size : {std::size_t{8}, large}) {
    const std::jthread sender{[&] {
      std::this_thread::sleep_for(300ms);
      ranks[0].send(1, 0, pattern(size)).wait();
    }};
    auto received = ranks[1].recv_new(0, 0);
    REQUIRE(received.wait_for(patience));
    CHECK(same(received.take(), pattern(size)));
  }
  const protocols::link_plan plan = actors::inspect(ranks.nodes[0], 1);
  const auto* const rules =
      std::ranges::find(fabric::profiles, fabric_profile(), &fabric::profile::fabric);
  CHECK(plan.rails.at(0).joint.needs_waking == (rules->waits != fabric::waiting::works));
}

TEST_CASE(
    "under a profile, a send that fails after its post ends the link with the provider's cause") {
  NEEDS_PROFILE();
  const job ranks{2, on_profile()};
  catch_up(ranks[0], ranks[1]);
  inject(fabric::fault::send);
  ranks[0].send(1, 0, bytes{}).detach();
  CHECK_HAS(failure_of(ranks[1].recv_new(0, 0)).what(), "the receiver does not respond");
}

TEST_CASE(
    "under a profile, an error that belongs to no operation ends the links, and not the process") {
  NEEDS_PROFILE();
  const bool is_efa = std::string_view{fabric_profile()}.starts_with("efa");
  const job ranks{2, on_profile()};
  catch_up(ranks[0], ranks[1]);
  inject(is_efa ? fabric::fault::internal : fabric::fault::queue);
  ranks[0].send(1, 0, bytes{}).detach();
  CHECK_HAS(failure_of(ranks[1].recv_new(0, 0)).what(),
            is_efa ? "a packet of the provider's own is invalid"
                   : "its completions cannot be read");
  inject(fabric::fault::none);
}

TEST_CASE("under a profile, an endpoint closes while a region is open") {
  NEEDS_PROFILE();
  job ranks{2, on_profile()};
  bytes memory = pattern(medium);
  const region exposed = ranks[1].expose(memory);
  CHECK(same(ranks[0].get(exposed.key(), 0, bytes(medium)).take(), memory));
  check_transfer(ranks[1], ranks[0], large);
  ranks.nodes[1].close();
}

TEST_SUITE_END();

} // namespace
} // namespace troupe::test
