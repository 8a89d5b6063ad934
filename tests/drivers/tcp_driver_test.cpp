// Two instances of the driver `tcp`, with the test as the wire between them.

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <csignal>
#include <random>

#include "drivers/descriptor.hpp"
#include "protocols/tcp_frames.hpp"
#include "tests/support/job.hpp"
#include "tests/support/tcp_rails.hpp"

namespace troupe::test {
namespace {

/// The driver's end of a new connection, and the other end.
std::pair<std::shared_ptr<const int>, drivers::descriptor> open_wire() {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  const auto owner = std::make_shared<drivers::descriptor>(ends[0]);
  return {std::shared_ptr<const int>{owner, &owner->get()}, drivers::descriptor{ends[1]}};
}

struct tcp_end {
  void poll() {
    std::array<driver_event, 64> events{};
    for (const driver_event& each : std::span{events}.first(rail->source().poll(events))) {
      if (each.what == driver_event::type::received) {
        CHECK(reinterpret_cast<std::uintptr_t>(each.packet.data()) % 8 == 0);
        packets.emplace_back(each.packet.begin(), each.packet.end());
      } else if (each.what == driver_event::type::failed) {
        failure.assign(reinterpret_cast<const char*>(each.packet.data()), each.packet.size());
      } else if (each.what >= driver_event::type::write_done &&
                 each.what <= driver_event::type::written) {
        writes.push_back(each.token);
      }
    }
  }

  bool send(const bytes& packet, link_id link = {}) const {
    send_window window = rail->lend({link, track_kind::large}, packet.size());
    if (!window.fits(packet.size()))
      return false;
    std::ranges::copy(packet, window.packet());
    rail->send_lent({link, track_kind::large}, window.take(packet.size()));
    return true;
  }

  std::unique_ptr<driver> rail = make_tcp_rail();
  drivers::descriptor wire;
  std::vector<bytes> packets;
  std::vector<std::uint64_t> writes;
  std::string failure;
  bytes to_deliver;
};

struct tcp_pair {
  explicit tcp_pair(bool encrypts) {
    const std::array offers{from.rail->offer({}), to.rail->offer({})};
    for (std::size_t other = 2; tcp_end* const each : {&from, &to}) {
      auto [socket, wire] = open_wire();
      each->wire = std::move(wire);
      each->rail->connect({}, {offers.at(--other).bytes, {}, socket, encrypts});
    }
  }

  /// Moves up to `most` bytes, and polls `target`.
  void carry(const tcp_end& source, tcp_end& target, std::size_t most) const {
    bytes& held = target.to_deliver;
    const std::size_t had = held.size();
    held.resize(std::max(had, most));
    const ssize_t got = ::recv(source.wire.get(), held.data() + had, held.size() - had, 0);
    held.resize(had + static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    if (&target == &to)
      on_the_way(std::span{held}.subspan(had));
    const ssize_t sent = ::send(target.wire.get(), held.data(), held.size(), MSG_NOSIGNAL);
    held.erase(held.begin(), held.begin() + std::max<ssize_t>(sent, 0));
    target.poll();
  }

  void step(std::size_t most = 1 << 20) {
    carry(from, to, most);
    carry(to, from, most);
  }

  void run_until(const std::function<bool()>& done) {
    for (const deadline limit{patience}; !done(); step(4096))
      REQUIRE(deadline::clock::now() < limit.when());
  }

  tcp_end from;
  tcp_end to;
  std::function<void(std::span<std::byte>)> on_the_way = [](auto) {};
};

/// `size` bytes of `memory`, in blocks of `block`.
layout in_blocks(bytes& memory, std::size_t size, std::size_t block) {
  memory = pattern(size / block * (block + 3), size);
  return strided(memory, {{size / block, block + 3}, {block, 1}});
}

bytes content_of(const layout& data) {
  bytes whole(data.size());
  data.gather(0, whole);
  return whole;
}

TEST_CASE("tcp carries packets and scattered writes however the stream is cut up") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    tcp_pair link{seed % 2 == 0};
    constexpr std::array<std::size_t, 4> blocks{7, 511, 7UL * 511, 7UL * 511 * 9};
    const std::size_t size = blocks.back() * (1 + random() % 20);
    std::array<bytes, 4> memory;
    std::vector<layout> ends;
    ends.reserve(memory.size());
    for (bytes& each : memory)
      ends.push_back(in_blocks(each, size, blocks.at(random() % blocks.size())));
    for (const std::uint64_t id : {0U, 1U}) {
      std::ranges::fill(memory.at(2 + id), std::byte{});
      link.from.rail->write({}, link.to.rail->admit({}, ends[2 + id], id).value(), ends[id],
                            id == 0, id);
    }
    std::vector<bytes> sent;
    for (const deadline limit{patience};
         sent.size() < 100 || link.to.packets.size() < 100 || link.from.writes.size() < 2;
         link.step(1 + random() % (2U << random() % 18))) {
      REQUIRE(deadline::clock::now() < limit.when());
      if (bytes next = pattern(1 + random() % (2U << random() % 15), sent.size());
          sent.size() < 100 && link.from.send(next))
        sent.push_back(std::move(next));
    }
    CHECK(link.to.failure == "");
    CHECK((link.to.packets == sent));
    CHECK(link.to.writes == std::vector<std::uint64_t>{0});
    CHECK(same(content_of(ends[2]), content_of(ends[0])));
    CHECK(same(content_of(ends[3]), content_of(ends[1])));
  }
}

TEST_CASE("puts over tcp land in their parts of a region, however the stream is cut up") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    tcp_pair link{seed % 2 == 0};
    bytes region(1'300'001);
    bytes expected = region;
    const remote_key key = link.to.rail->open_region({}, region, true).value();
    std::array<bytes, 3> sources;
    for (std::uint64_t token = 0; bytes & each : sources) {
      each = pattern(1 + random() % region.size(), seed + token);
      const std::size_t offset = random() % (region.size() - each.size() + 1);
      std::ranges::copy(each, expected.data() + offset);
      REQUIRE(link.from.rail->access_region({}, key, offset, each, true, token++));
    }
    for (const deadline limit{patience}; link.from.writes.size() < sources.size();
         link.step(1 + random() % (2U << random() % 18)))
      REQUIRE(deadline::clock::now() < limit.when());
    CHECK(link.to.writes.empty());
    CHECK(same(region, expected));
  }
}

TEST_CASE("a put over tcp writes nothing outside an open region, and ends the link") {
  bytes source = pattern(100'000);
  for (const std::uint64_t offset : {1UL, 100'001UL, ~0UL}) {
    tcp_pair link{false};
    bytes region(source.size());
    const remote_key key = link.to.rail->open_region({}, region, true).value();
    link.from.rail->access_region({}, key, offset, source, true, 0);
    link.run_until([&] { return !link.to.failure.empty(); });
    CHECK_HAS(link.to.failure, "does not fit any region");
    CHECK(same(region, bytes(region.size())));
  }
  tcp_pair link{false};
  bytes region(source.size());
  CHECK_FALSE(link.to.rail->open_region({}, region, false));
  const remote_key key = link.to.rail->open_region({}, region, true).value();
  link.from.rail->access_region({}, key, 0, source, true, 0);
  link.step(4096);
  link.to.rail->conceal({}, key);
  const bytes when_closed = region;
  link.run_until([&] { return !link.to.failure.empty(); });
  CHECK(same(region, when_closed));
}

TEST_CASE("tcp ends the link to a peer that puts without reading the answers") {
  using protocols::tcp_frame;
  tcp_pair link{false};
  bytes region(8);
  const std::uint64_t region_key = link.to.rail->open_region({}, region, true).value().words[0];
  constexpr std::uint64_t key = protocols::tcp_put::mark;
  struct whole_put {
    protocols::tcp_header put_header{tcp_frame::put, sizeof(protocols::tcp_put)};
    protocols::tcp_put put;
    protocols::tcp_header chunk_header{tcp_frame::chunk, sizeof(protocols::tcp_chunk)};
    protocols::tcp_chunk chunk{key, 8, protocols::tcp_ending::answer};
    std::uint64_t data = 7;
  };
  const std::vector batch(20, whole_put{.put = {key, region_key, 0, 8}});
  for (int sent = 0; link.to.failure.empty() && sent < 1'000'000; sent += 20) {
    ::send(link.to.wire.get(), batch.data(), batch.size() * sizeof(whole_put), 0);
    link.to.poll();
  }
  CHECK_HAS(link.to.failure, "does not read the answers");
}

TEST_CASE("under TLS, a changed byte ends the link with the reason, and is never delivered") {
  const bytes message = pattern(16);
  // The record's type, its version, both bytes of its length, its content, and its tag.
  for (const std::size_t place : {0U, 1U, 3U, 4U, 5U, 20U, 45U}) {
    CAPTURE(place);
    tcp_pair link{true};
    link.from.send(message);
    link.run_until([&] { return !link.to.packets.empty(); });
    std::size_t passed = 0;
    link.on_the_way = [&](std::span<std::byte> wire) {
      if (place >= passed && place < passed + wire.size())
        wire[place - passed] ^= std::byte{0x10};
      passed += wire.size();
    };
    link.from.send(message);
    link.run_until([&] { return !link.to.failure.empty(); });
    CHECK_HAS(link.to.failure, "a TLS record is damaged or forged");
    CHECK(link.to.packets.size() == 1);
  }
}

TEST_CASE("nothing lands after a disconnect, and the other end takes that for no failure") {
  tcp_pair link{false};
  const bytes source(4 << 20, std::byte{1});
  bytes destination(source.size());
  link.from.rail->write({}, link.to.rail->admit({}, destination, 0).value(), source, true, 0);
  link.run_until([&] { return destination.front() == source.front(); });
  CHECK(link.to.rail->disconnect({}));
  const bytes at_the_end = destination;
  for (int turn = 0; turn < 20; ++turn)
    link.step();
  CHECK(same(destination, at_the_end));
  CHECK(destination.back() == std::byte{});
  CHECK(link.from.failure == "");
}

TEST_CASE("the source of a long write may be overwritten as soon as the write has ended") {
  tcp_pair link{false};
  const bytes sent = pattern((1 << 20) + 3);
  bytes source = sent;
  bytes destination(source.size());
  link.from.rail->write({}, link.to.rail->admit({}, destination, 7).value(), source, true, 8);
  link.run_until([&] { return !link.from.writes.empty(); });
  std::ranges::fill(source, std::byte{});
  link.run_until([&] { return !link.to.writes.empty(); });
  CHECK(same(destination, sent));
}

TEST_CASE(
    "a long write passes one whose peer does not read, and a closed socket raises no signal") {
  tcp_pair link{false};
  const link_id stalled{1};
  auto [socket, wire] = open_wire();
  link.from.rail->connect(stalled, {link.from.rail->offer(stalled).bytes, {}, socket});
  const bytes source = pattern(4 << 20);
  bytes destination(source.size());
  link.from.rail->write(stalled, {}, source, true, 1);
  link.from.rail->write({}, link.to.rail->admit({}, destination, 2).value(), source, true, 2);
  link.run_until([&] { return !link.to.writes.empty(); });
  CHECK(same(destination, source));
  ::shutdown(wire.get(), SHUT_RD);
  while (::recv(wire.get(), destination.data(), destination.size(), 0) > 0) {
  }
  link.run_until([&] { return !link.from.failure.empty(); });
  CHECK_HAS(link.from.failure, "Broken pipe");
}

TEST_CASE("signals that restart no system call do not end a long write") {
  struct sigaction ignoring {};
  struct sigaction before {};
  ignoring.sa_handler = [](int /*number*/) {};
  ::sigaction(SIGALRM, &ignoring, &before);
  const itimerval often{{0, 50}, {0, 50}};
  ::setitimer(ITIMER_REAL, &often, nullptr);
  tcp_pair link{false};
  const bytes source = pattern(4 << 20);
  bytes destination(source.size());
  link.from.rail->write({}, link.to.rail->admit({}, destination, 0).value(), source, true, 0);
  link.run_until([&] { return !link.to.writes.empty() || !link.from.failure.empty(); });
  const itimerval never{};
  ::setitimer(ITIMER_REAL, &never, nullptr);
  ::sigaction(SIGALRM, &before, nullptr);
  CHECK(link.from.failure == "");
  CHECK(same(destination, source));
}

TEST_CASE("a write from memory that cannot be read ends the link with the reason") {
  SKIP_UNLESS(!sanitized, "a sanitizer checks the memory before the kernel does");
  tcp_pair link{false};
  bytes destination(1 << 20);
  void* const hole =
      ::mmap(nullptr, destination.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  link.from.rail->write({}, link.to.rail->admit({}, destination, 0).value(),
                        std::span{static_cast<const std::byte*>(hole), destination.size()}, true,
                        0);
  link.run_until([&] { return !link.from.failure.empty(); });
  CHECK_HAS(link.from.failure, "Bad address");
  ::munmap(hole, destination.size());
}

TEST_CASE("a flush fails after a put that its driver has lost with the link") {
  SKIP_UNLESS(!sanitized, "a sanitizer checks the memory before the kernel does");
  const job ranks{2, {{{"drivers", "tcp"}, {"interface", "lo"}}}};
  bytes memory(large);
  const region exposed = ranks[1].expose(memory);
  finish(ranks[0].get(exposed.key(), 0, bytes(8)));
  // The kernel cannot read these, which ends the link amid the put.
  void* const unreadable = ::mmap(nullptr, large, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::span source{static_cast<const std::byte*>(unreadable), large};
  CHECK(failure_of(ranks[0].put(exposed.key(), 0, source)).code() == errc::peer_lost);
  CHECK(failure_of(ranks[0].flush(1)).code() == errc::peer_lost);
  ::munmap(unreadable, large);
}

TEST_CASE("tcp ends a link that breaks the protocol, and no other") {
  using protocols::tcp_ending;
  using protocols::tcp_frame;
  struct bad_frame {
    protocols::tcp_header header;
    protocols::tcp_chunk chunk;
    const char* reason;
  };
  tcp_end end;
  std::vector<drivers::descriptor> wires;
  bytes destination(8);
  for (const bad_frame& each :
       {bad_frame{{tcp_frame{99}, 0}, {}, "a frame of kind 99"},
        {{tcp_frame::small, 1 << 30}, {}, "1073741824 bytes"},
        {{tcp_frame::chunk, 8}, {}, "malformed"},
        {{tcp_frame::chunk, 16}, {1, 8, tcp_ending::report}, "not asked for"},
        {{tcp_frame::chunk, 16}, {0, 9, tcp_ending::report}, "does not fit"},
        {{tcp_frame::landed, 8}, {}, "never made"}}) {
    const link_id id{static_cast<std::uint32_t>(wires.size())};
    auto [socket, wire] = open_wire();
    end.rail->connect(id, {end.rail->offer(id).bytes, {}, socket});
    end.rail->admit(id, destination, 0);
    ::send(wires.emplace_back(std::move(wire)).get(), &each, offsetof(bad_frame, reason), 0);
    end.poll();
    CHECK_HAS(std::exchange(end.failure, {}), each.reason);
    end.poll();
    CHECK(end.failure == "");
  }
}

TEST_CASE("a track whose burst is held back is told once that it may go on") {
  tcp_pair link{false};
  driver& rail = *link.from.rail;
  const track_id small{{}, track_kind::small};
  // A message is held back only if it closely follows another, so a slow round starts afresh.
  for (send_window window; (window = rail.lend(small, 32)).size != 0; link.to.poll())
    rail.send_lent(small, window.take(32));
  std::array<driver_event, 64> events{};
  CHECK(std::ranges::count(std::span{events}.first(rail.source().poll(events)),
                           driver_event::type::writable, &driver_event::what) == 1);
}

} // namespace
} // namespace troupe::test
