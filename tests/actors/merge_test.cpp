// Jobs that find each other at a port. Their calls block, so each rank has a thread.

#include <future>

#include <absl/strings/ascii.h>

#include "drivers/join/port.hpp"
#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

using merges = std::vector<std::future<group>>;

void start_on_all(const job& ranks, merges& started,
                  const std::function<group(const group&)>& call) {
  for (const node& each : ranks.nodes)
    started.push_back(std::async(std::launch::async, call, each.world()));
}

TEST_CASE("two jobs that meet at a port make one group, with the acceptors first") {
  const job servers{2};
  const job clients{3};
  const port door = servers.nodes[1].open_port();
  CHECK(door.name().size() < 256);
  // The second time they know each other, and the name has passed through a file.
  for (const std::string& name : {door.name(), " " + absl::AsciiStrToUpper(door.name()) + "\r\n"}) {
    merges started;
    start_on_all(servers, started,
                 [&](const group& own) { return own.accept(own.rank() == 1 ? door : port{}, 1); });
    start_on_all(clients, started,
                 [&](const group& own) { return own.connect(own.rank() == 2 ? name : "", 2); });
    std::vector<group> all;
    std::vector<owning_request<std::vector<int>>> sums;
    for (std::future<group>& each : started) {
      all.push_back(each.get());
      CHECK(all.back().rank() == std::ssize(sums));
      sums.push_back(all.back().allreduce(std::vector{all.back().rank()}, sum));
    }
    for (auto& each : sums) {
      finish(each);
      CHECK(each.take() == std::vector{10});
    }
    check_transfer(all[4], all[0], large);
  }
}

TEST_CASE("a wait at a port ends on every rank at the root's deadline, or with a revocation") {
  const job ranks{2};
  const port door = ranks.nodes[0].open_port();
  const auto check_all_fail = [](merges& started, errc code) {
    for (std::future<group>& each : std::exchange(started, {}))
      CHECK(thrown_by([&] { each.get(); }).code() == code);
  };
  merges started;
  start_on_all(ranks, started, [&](const group& own) { return own.accept(door, 0, {10ms}); });
  check_all_fail(started, errc::timed_out);
  start_on_all(ranks, started,
               [&](const group& own) { return own.connect(door.name(), 0, {10ms}); });
  check_all_fail(started, errc::timed_out);
  start_on_all(ranks, started, [](const group& own) { return own.spawn({{{"true"}}}); });
  check_all_fail(started, errc::cannot_join);
  start_on_all(ranks, started, [&](const group& own) { return own.accept(door); });
  ranks[1].revoke();
  check_all_fail(started, errc::revoked);
}

TEST_CASE("a port lets nobody in without its secret, and goes on") {
  const job server{1};
  const job client{1};
  const port door = server.nodes[0].open_port();
  auto accepted =
      std::async(std::launch::async, [&] { return server[0].accept(door, 0, {patience}); });
  std::string forged = door.name();
  forged.back() = forged.back() == '0' ? '1' : '0';
  CHECK_HAS(thrown_by([&] { client[0].connect(forged); }).what(), "does not have the secret");
  CHECK_HAS(thrown_by([&] { client[0].connect(door.name().substr(0, 60)); }).what(), "cut short");
  const std::string closed = server.nodes[0].open_port().name();
  CHECK_HAS(thrown_by([&] { client[0].connect(closed); }).what(), "it is closed");
  const group both = client[0].connect(door.name());
  check_transfer(both, accepted.get(), medium);
}

TEST_CASE("a port passes over a caller that is silent when its turn comes") {
  protocols::settings settings;
  settings.failure_timeout = std::chrono::seconds{1};
  drivers::port_listener listener{false, settings};
  const bytes message{std::byte{7}};
  const std::jthread callers{[&] {
    const drivers::port_call silent = drivers::call_port(listener.address(), settings, [] {});
    drivers::call_port(listener.address(), settings, [] {}).send(message);
  }};
  CHECK(listener.accept([] {}).second == message);
}

} // namespace
} // namespace troupe::test
