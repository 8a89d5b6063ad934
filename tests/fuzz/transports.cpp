// What drivers read from shared memory and from a NIC.

#include <cstring>

#include "collectives/signature.hpp"
#include "drivers/collective/counted_call.hpp"
#include "drivers/collective/segment_call.hpp"
#include "drivers/nic/packet_flow.hpp"
#include "drivers/registry.hpp"
#include "drivers/shm/ring.hpp"
#include "protocols/wire.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/test_nic.hpp"

namespace troupe::fuzz {
namespace {

using drivers::shared_segment;

bool keep_left(const reducer& /*self*/, std::byte* out, const std::byte* left,
               const std::byte* /*right*/, std::size_t bytes) noexcept {
  std::memmove(out, left, bytes);
  return true;
}

/// Writes the words that the ranks of a shared segment read of each other.
void scribble(shared_segment::outbox& box, std::uint64_t sequence, input& data) {
  // Plain noise would never have the number of a call.
  const auto near = [&](std::uint64_t value) { return value ^ take<std::uint64_t>(data); };
  box.progress = near((sequence + 1) * shared_segment::max_steps);
  box.sleepers[0] = box.sleepers[1] = near(0);
  box.latest_waitall = near((sequence + 1) << 16);
  const auto steps = take<std::uint8_t>(data) % 8U;
  for (std::uint64_t number = 0; number < steps; ++number) {
    shared_segment::cell& cell =
        box.short_steps.at(shared_segment::step{sequence, 0, number, false}.cell_index());
    cell.stamp = near(number << 8);
    cell.label = near((sequence + 1) << 16);
    cell.bytes = near(0);
    const std::array words{near(16), near(8)};
    std::memcpy(cell.data.data(), words.data(), sizeof words);
  }
}

} // namespace

/// The input is the shared memory, and the writer's view of the reader's position.
void ring(input data) {
  std::vector<std::uint64_t> words(128);
  const std::span memory = std::as_writable_bytes(std::span{words});
  std::ranges::copy(data.first(std::min(data.size(), memory.size())), memory.begin());
  std::atomic<std::uint64_t> consumed = words[1];
  drivers::ring_reader reader{memory.first(128), consumed, 512};
  std::vector<std::byte> copy;
  using outcome = drivers::ring_reader::outcome;
  input packet;
  drivers::pooled_packet elsewhere{};
  for (outcome found = outcome::packet; found == outcome::packet || found == outcome::pooled;
       found = reader.take(packet, elsewhere))
    copy.assign(packet.begin(), packet.end());
  drivers::ring_writer writer{memory, consumed};
  for (const std::byte each : data.first(std::min<std::size_t>(data.size(), 32))) {
    const auto size = std::to_integer<std::size_t>(each);
    if (const send_window window = writer.lend(size); window.size != 0) {
      std::memset(window.packet(), 0, size);
      writer.send(size);
      writer.warm();
    }
  }
}

/// Rank 0 of three makes calls, and before each the input writes to all of the shared segment.
void collective_segment(input data) {
  static std::vector<shared_segment::outbox> boxes(3);
  shared_segment shared;
  shared.attach(boxes, 0, false);
  drivers::segment_call regular{shared, false};
  drivers::counted_call counted{shared};
  counted.reserve();
  for (std::uint64_t sequence = 0; !data.empty(); ++sequence) {
    using enum collective_kind;
    constexpr std::array kinds{barrier,  broadcast, scatter,   gather,   allgather,
                               alltoall, reduce,    allreduce, alltoallv};
    const collective_kind kind = kinds.at(take<std::uint8_t>(data) % kinds.size());
    const std::size_t bytes = kind == barrier ? 0 : take<std::uint16_t>(data);
    const int root = collectives::has_root(kind) ? take<std::uint8_t>(data) % 3 : 0;
    const std::array<std::uint64_t, 4> offsets{0, bytes, 2 * bytes, 3 * bytes};
    const std::vector<std::byte> in(3 * bytes);
    std::vector<std::byte> out(3 * bytes);
    const collective_request request{kind,       root,       bytes,   in.data(),
                                     out.data(), sequence,   0,       {keep_left, nullptr, {}, {}},
                                     in.size(),  out.size(), offsets, offsets};
    for (shared_segment::outbox& each : boxes)
      scribble(each, sequence, data);
    const auto run = [&](auto& call) {
      call.begin(request);
      while (call.advance() == drivers::segment_outcome::moved) {
      }
      return call.awaited();
    };
    const std::optional<int> awaited = kind == alltoallv ? run(counted) : run(regular);
    shared.take_sleepers([&](int rank) { std::ignore = boxes.at(static_cast<std::size_t>(rank)); });
    shared.missing_from(request);
    shared.difference_from(awaited.value_or(1), request);
    shared.audit();
    shared.leave(request);
  }
}

/// Packets from a NIC, each after its length. One with an odd length gets the link's secret.
void nic(input data) {
  static test::test_wire wire;
  static test::test_nic endpoint{wire};
  static drivers::packet_pool pool{endpoint, endpoint.declare()};
  static drivers::work& slot = pool.add_receives(1).front();
  endpoint.close();
  drivers::completions ended;
  drivers::post_queue queue{endpoint, ended, {}};
  std::vector<driver_event> events;
  drivers::packet_flow flow{pool, queue, events, {}, {}, 4, slot.memory.size()};
  const auto first = flow.offer(link_id{0});
  flow.connect(link_id{0}, first);
  for (; !data.empty(); events.clear()) {
    const input packet = take_part(data);
    std::ranges::copy(packet, slot.memory.begin());
    if (packet.size() % 2 == 1)
      std::memcpy(slot.memory.data(), &first.cookie, sizeof first.cookie);
    flow.complete({&slot, nullptr, packet.size()});
    for (const driver_event& each : events) {
      input rest = each.packet;
      for (protocols::item found{}; protocols::read_item(rest, found);) {
      }
    }
    flow.overdue();
    flow.recycle();
  }
}

/// What a peer offers for a link over a NIC. The address in it is the provider's to parse.
void offers(input data) {
  static const protocols::settings settings;
  static test::test_wire wire;
  static const auto rail =
      drivers::make_nic_driver(std::make_unique<test::test_nic>(wire), {settings, nullptr});
  const track_id track{link_id{0}, track_kind::small};
  rail->offer(track.link());
  try {
    rail->connect(track.link(), {{data.begin(), data.end()}});
    if (send_window window = rail->lend(track, 8); window.fits(8))
      rail->send_lent(track, window.take(8));
  } catch (const std::exception&) {
    // A refusal is a right answer.
  }
  std::array<driver_event, 8> events{};
  rail->source().poll(events);
  rail->disconnect(track.link());
}

} // namespace troupe::fuzz
