// What nodes say on control sockets, and while they join. All stays on this host.

#include <sys/socket.h>

#include <future>

#include "drivers/control/socket_control_plane.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/join/bootstrap.hpp"
#include "drivers/join/gather.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/tcp_rails.hpp"

namespace troupe::fuzz {
namespace {

using namespace std::chrono_literals;
using drivers::connection;
using drivers::frame_kind;

/// Proves the key, and sends the frames in `data`: a kind, a length and a body each.
void speak(connection& line, input data, peer known = {}) {
  for (pollfd socket = line.awaited();
       !line.trusted() && !line.ended() && drivers::await_any({&socket, 1}, 1s);
       socket = line.awaited())
    line.serve();
  while (!data.empty()) {
    const auto choice = take<std::uint8_t>(data);
    const input given = take_part(data);
    std::vector body(given.begin(), given.end());
    // Identities are random, so the input could not guess one.
    if (choice >= 128 && body.size() >= sizeof known)
      std::memcpy(body.data(), &known, sizeof known);
    // A rank may end its job.
    if (const auto kind = static_cast<frame_kind>(choice % 32); kind != frame_kind::abort)
      line.channel().send(kind, body);
  }
}

template <class Work>
void unless_refused(Work work) {
  try {
    work();
  } catch (const error& failure) {
    if (failure.code() != errc::cannot_join)
      throw;
  }
}

} // namespace

/// The first byte says whether the rest comes before or after a handshake.
void handshake(input data) {
  static const std::vector<drivers::job_session> sessions = drivers::make_job(2);
  std::array<int, 2> ends{};
  if (data.empty() || ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) != 0)
    return;
  drivers::connection caller{
      {sessions[0].pass}, drivers::descriptor{ends[0]}, sessions[1].pass.self()};
  drivers::connection callee{
      {sessions[1].pass}, drivers::descriptor{ends[1]}, drivers::connection::callers::any};
  const auto choice = std::to_integer<unsigned>(data[0]);
  for (unsigned turn = 0; turn < choice % 4; ++turn) {
    caller.serve();
    callee.serve();
  }
  ::send(ends.at(choice / 4 % 2), data.data() + 1, data.size() - 1, MSG_NOSIGNAL);
  for (drivers::connection* const each : {&callee, &caller}) {
    each->serve();
    each->take_address();
  }
}

/// Rank 1 of three talks to the control plane of rank 0.
void socket_control_plane(input data) {
  std::vector<drivers::job_session> sessions = drivers::make_job(3);
  const peer callee = sessions[0].pass.self();
  const drivers::ticket& pass = sessions[1].pass;
  std::promise<void> done;
  std::once_flag once;
  drivers::socket_control_plane hub{
      std::move(sessions[0]), {}, [&](peer about, const drivers::control_plane::news& what) {
        if (about == pass.self() && std::holds_alternative<protocols::loss>(what))
          std::call_once(once, [&] { done.set_value(); });
      }};
  hub.start();
  {
    connection line{{pass}, drivers::dial(callee), callee};
    speak(line, data, sessions[2].pass.self());
  }
  done.get_future().wait();
}

/// The first byte says whether the rest is from the server of a bootstrap, or from a client.
void bootstrap(input data) {
  const bool is_from_host = take<std::uint8_t>(data) % 2 == 1;
  const drivers::bootstrap_terms terms{"here", {}, {0, 0, 1, 2, -1}, 20ms};
  drivers::descriptor listener =
      drivers::listen_at(drivers::resolve("127.0.0.1:0", 0).endpoints.at(0));
  const drivers::ip_endpoint place = drivers::near_end(listener);
  auto genuine = std::async(std::launch::async, [&] {
    unless_refused([&] {
      const auto met = is_from_host ? drivers::join_bootstrap(terms, {&place, 1})
                                    : drivers::serve_bootstrap(terms, std::move(listener));
      std::array<std::byte, 8> all{};
      met->allgather(met->first_rank(), std::array<std::byte, 4>{}, all);
    });
  });
  const drivers::ticket pass = terms.pass(is_from_host ? 0 : 1);
  if (!is_from_host) {
    connection line{{pass}, drivers::dial_plan{place}, pass.universe().peer_of(0)};
    speak(line, data);
  } else if (pollfd call{listener.get(), POLLIN, 0}; drivers::await_any({&call, 1}, 1s)) {
    connection line{{pass}, drivers::descriptor{::accept(listener.get(), nullptr, nullptr)}};
    speak(line, data);
  }
  genuine.get();
}

/// What a peer sends to the driver `tcp`, in parts. The first byte says whether that expects TLS.
void tcp(input data) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) != 0)
    return;
  const drivers::descriptor near{ends[0]};
  const drivers::descriptor far{ends[1]};
  std::vector<std::byte> whole(3000);
  std::vector<std::byte> scattered(300);
  const auto rail = test::make_tcp_rail();
  const bool encrypts = take<std::uint8_t>(data) % 8 == 7;
  rail->connect({}, {rail->offer({}).bytes, {}, std::make_shared<int>(near.get()), encrypts});
  rail->admit({}, whole, 0);
  rail->admit({}, strided(scattered, {{100, 3}}), 1);
  rail->open_region({}, whole, true);
  rail->write({}, {}, whole, false, 0);
  std::array<driver_event, 4> events{};
  std::vector<std::byte> copy;
  while (!data.empty()) {
    const input part = take_part(data);
    ::send(far.get(), part.data(), part.size(), MSG_NOSIGNAL);
    if (part.empty())
      rail->conceal({}, {});
    for (const driver_event& each : std::span{events}.first(rail->source().poll(events)))
      copy.assign(each.packet.begin(), each.packet.end());
  }
  rail->disconnect({});
}

/// The records of a job of three, as changes to rank 0's own; and then that of a cluster's member.
void records(input data) {
  protocols::settings settings;
  settings.interface = {"lo"};
  const auto allgather = [&](input mine, std::span<std::byte> all) {
    for (std::size_t at = 0; at < all.size(); ++at)
      all[at] = mine[at % mine.size()];
    for (auto edits = take<std::uint8_t>(data); edits != 0; --edits) {
      const std::size_t at = mine.size() + take<std::uint16_t>(data) % (2 * mine.size());
      all[at] = take<std::byte>(data);
    }
  };
  unless_refused([&] {
    const drivers::job_session place =
        drivers::gather_session({0, 3, allgather}, {}, drivers::own_label(), settings);
    const protocols::partition_table programs{place.pass.universe(), place.programs};
    for (int rank = 0; rank < 3; ++rank)
      programs.name_of(place.pass.universe().peer_of(rank));
    for (const drivers::contact& each : place.contacts)
      for (const drivers::ip_endpoint& address : each.endpoints())
        address.text();
  });
  take<drivers::member_record>(data).address();
}

} // namespace troupe::fuzz
