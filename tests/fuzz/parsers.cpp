// Parsers that are plain functions.

#include <troupe/actors.hpp>

#include "actors/runtime/caf_codec.hpp"
#include "protocols/actor_message.hpp"
#include "protocols/copies/control_fields.hpp"
#include "protocols/profile.hpp"
#include "protocols/report.hpp"
#include "tests/fuzz/targets.hpp"

namespace troupe::fuzz {
namespace {

/// What a parser has accepted must parse again once printed, and then print to the same length.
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

void copy_control(input data) {
  check_round_trip(data, protocols::decode<copies::control_message>,
                   protocols::encode<copies::control_message>);
}

void actor_messages(input data) {
  static auto* const system = new caf::actor_system{*new config};
  protocols::message_view mail;
  if (!protocols::read_actor_message(data, mail))
    return;
  try {
    std::span<actors::seam::attachment> none;
    actors::seam::load_node(mail.content);
    actors::seam::unpacker{*system}.unpack(
        mail.content, none,
        [](const caf::node_id& /*node*/, caf::actor_id /*id*/) { return caf::strong_actor_ptr{}; });
  } catch (const std::exception&) {
    // The actor broker answers this with errc::undecodable.
  }
}

} // namespace troupe::fuzz
