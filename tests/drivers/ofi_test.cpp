// What is particular to libfabric's TCP providers.

#include <poll.h>
#include <sys/socket.h>

#include "drivers/ip/tcp.hpp"
#include "drivers/nic/packet_flow.hpp"
#include "drivers/registry.hpp"
#include "tests/support/checks.hpp"

namespace troupe::drivers {
namespace {

TEST_CASE("closing libfabric's TCP leaves no caller behind that has yet to say who it is") {
  protocols::settings settings;
  settings.backend = "ofi";
  std::vector<named_driver> rails = make_ofi_drivers({settings, nullptr});
  const auto rail = std::ranges::find_if(rails, &named_driver::loopback);
  REQUIRE(rail != rails.end());

  sockaddr_storage name{};
  const std::vector<std::byte> offer = rail->instance->offer({}).bytes;
  std::ranges::copy(std::span{offer}.subspan(sizeof(packet_flow::header)),
                    reinterpret_cast<std::byte*>(&name));
  const descriptor caller = dial({ip_endpoint::of(reinterpret_cast<sockaddr*>(&name)).value()});
  pollfd ready{caller.get(), POLLOUT, 0};
  REQUIRE(::poll(&ready, 1, 10'000) == 1);
  std::array<driver_event, 1> events{};
  for (int turn = 0; turn < 100; ++turn)
    rail->instance->source().poll(events);

  rails.clear();
  ready.events = POLLIN;
  CHECK(::poll(&ready, 1, 10'000) == 1);
}

} // namespace
} // namespace troupe::drivers
