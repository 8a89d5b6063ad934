// `troupe bench --actors`: messages between two actors on two ranks.

#include <algorithm>
#include <thread>

#include <caf/all.hpp>
#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "cli/bench/report.hpp"

namespace troupe::cli {
namespace {

/// What a caf::io program would send for bytes, with the CAF that it has.
using blob = std::vector<detail::caf_byte>;

/// An `int32_t` asks for a reply. The others are one-way.
caf::behavior echo(caf::event_based_actor* self) {
  return {[self](std::int32_t number) {
            if (number < 0)
              self->quit();
            return number;
          },
          [](std::int64_t /*payload*/) {}, [](const blob& /*payload*/) {},
          [](const buffer& /*payload*/) {}};
}

struct placement {
  const node& self;
  caf::actor_system& system;
  bool pinned;

  template <class Function>
  caf::actor spawn(Function function) const {
    return pinned ? self.spawn_pinned(std::move(function)) : system.spawn(std::move(function));
  }

  std::string name(std::string_view base) const {
    return fmt::format("{}{}", base, pinned ? "" : "_scheduled");
  }
};

/// Microseconds for a burst of payloads and then one round trip: the median of five batches, after
/// one to warm up.
template <class Payload>
double time_round(const placement& place, const caf::actor& peer, int rounds, int burst,
                  const Payload& payload) {
  const auto driver = [=](caf::event_based_actor* self) -> caf::behavior {
    const auto round = [=](std::int32_t number) {
      for (int i = 0; i < burst; ++i)
        self->send(peer, payload);
      self->send(peer, number);
    };
    round(1);
    return {[=](std::int32_t number) { number == rounds ? self->quit() : round(number + 1); }};
  };
  return median_batch([&] {
           const caf::scoped_actor waiter{place.system};
           waiter->wait_for(place.spawn(driver));
         }) /
         rounds;
}

void measure(const placement& place, const reporter& tell, int scale) {
  const caf::actor peer = place.self.lookup(1, place.name("echo"), {deadline{}});
  const auto rounds = [&](int full) { return std::max(1, full / scale); };
  const auto say = [&](const char* name, std::size_t bytes, double value, const char* unit,
                       const char* meaning) {
    tell({place.name(name).c_str(), bytes, value, unit, meaning});
  };
  constexpr std::size_t mib = 1 << 20;
  say("actor_latency", 4, time_round(place, peer, rounds(1000), 0, std::int64_t{}) / 2, "us",
      "half a round trip");
  say("actor_rate", 8, 1000 / time_round(place, peer, rounds(20), 1000, std::int64_t{}), "M/s",
      "messages, 1,000 to a reply");
  const auto bandwidth = [&](const auto& payload) {
    return 8 * mib / time_round(place, peer, rounds(3), 8, payload) / 1e3;
  };
  say("actor_bulk", mib, bandwidth(buffer{blob(mib)}), "GB/s", "8 buffers to a reply");
  say("actor_vectors", mib, bandwidth(blob(mib)), "GB/s", "8 copies of a byte vector");
  caf::anon_send(peer, std::int32_t{-1});
}

} // namespace

int bench_actors(const bench_options& options) {
  config settings;
  caf::actor_system system{settings};
  const node self{system};
  return report(self.world(), options, [&](const reporter& say) {
    // For their first tens of milliseconds, CAF's idle workers wake every 50 us to look for work.
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
    for (const bool pinned : {true, false}) {
      const placement place{self, system, pinned};
      if (self.world().rank() == 0) {
        measure(place, say, options.scale);
      } else {
        const caf::actor server = place.spawn(echo);
        self.publish(server, place.name("echo"));
        const caf::scoped_actor waiter{system};
        waiter->wait_for(server);
      }
    }
  });
}

} // namespace troupe::cli
