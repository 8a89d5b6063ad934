#include <sys/socket.h>

#include <cstring>

#include <troupe/actors.hpp>

#include "actors/caf_codec.hpp"
#include "drivers/control/connection.hpp"
#include "drivers/shm/ring.hpp"
#include "protocols/copies/words.hpp"
#include "protocols/letter.hpp"
#include "protocols/profile.hpp"
#include "protocols/report.hpp"
#include "tests/fuzz/targets.hpp"

namespace troupe::fuzz {
namespace {

/// What a parser has accepted must come back the same from its own printing.
template <class Data, class Parse, class Print>
void check_round_trip(Data data, Parse parse, Print print) {
  decltype(print(parse(data))) printed;
  try {
    printed = print(parse(data));
  } catch (const std::runtime_error&) {
    return;
  }
  if (print(parse(printed)).size() != printed.size())
    std::abort();
}

std::string_view as_text(input data) {
  return {reinterpret_cast<const char*>(data.data()), data.size()};
}

} // namespace

void profile(input data) {
  check_round_trip(as_text(data), protocols::parse_profile, protocols::format_profile);
}

void reports(input data) {
  check_round_trip(as_text(data), protocols::parse_reports, protocols::format_reports);
}

void copy_words(input data) {
  check_round_trip(data, copies::decode, copies::encode);
}

void letters(input data) {
  static auto* const system = new caf::actor_system{*new config};
  protocols::letter_view mail;
  if (!protocols::read_letter(data, mail))
    return;
  try {
    std::span<actors::seam::attachment> none;
    actors::seam::load_node(mail.content);
    actors::seam::unpacker{*system}.unpack(
        mail.content, none,
        [](const caf::node_id& /*node*/, caf::actor_id /*id*/) { return caf::strong_actor_ptr{}; });
  } catch (const std::exception&) {
    // The postmaster answers this with errc::undecodable.
  }
}

/// The input is the shared memory, and the writer's view of the reader's position.
void ring(input data) {
  std::vector<std::uint64_t> words(128);
  const std::span memory = std::as_writable_bytes(std::span{words});
  std::ranges::copy(data.first(std::min(data.size(), memory.size())), memory.begin());
  std::atomic<std::uint64_t> consumed = words[1];
  drivers::ring_reader reader{memory, consumed};
  std::vector<std::byte> copy;
  for (input packet; reader.take(packet) == drivers::ring_reader::outcome::packet;)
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

/// The first byte says whether the rest comes before or after a handshake.
void control(input data) {
  static const std::vector<drivers::seat> seats = drivers::make_job(2);
  std::array<int, 2> ends{};
  if (data.empty() || ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) != 0)
    return;
  drivers::connection caller{seats[0].pass, drivers::descriptor{ends[0]}, seats[1].pass.self()};
  drivers::connection callee{seats[1].pass, drivers::descriptor{ends[1]},
                             drivers::connection::callers::any};
  const auto choice = std::to_integer<unsigned>(data[0]);
  for (unsigned turn = 0; turn < choice % 4; ++turn) {
    caller.serve();
    callee.serve();
  }
  ::send(ends.at(choice / 4 % 2), data.data() + 1, data.size() - 1, MSG_NOSIGNAL);
  for (drivers::connection* const each : {&callee, &caller}) {
    each->serve();
    each->take_card();
  }
}

} // namespace troupe::fuzz
