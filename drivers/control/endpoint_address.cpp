#include "drivers/control/endpoint_address.hpp"

#include <array>
#include <stdexcept>

#include <fmt/format.h>

#include "protocols/profile.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
namespace {

using name = std::array<char, max_name_bytes>;

/// Starts an `offer` frame. The driver's own bytes follow.
struct offer_header {
  name rail;
  name fabric;
  name address;
  std::int64_t latency_ns;
  std::uint64_t bandwidth;
  std::uint64_t packet_bytes;
  std::array<std::uint8_t, 14> flags; ///< In the order of `flags_of`.
  std::uint8_t preference;
  std::uint8_t has_failed; ///< The reason follows, in place of the driver's bytes.
};

struct route_body {
  name mine;
  name theirs;
  std::uint64_t is_outgoing;
};

struct address_body {
  std::uint64_t credit;
  protocols::lane_key lane;
  protocols::brief_format brief;
  socket_token token;
  std::uint64_t step;
};

template <class End>
auto flags_of(End& end) {
  return std::array{&end.traits.host_only, &end.traits.reads, &end.traits.writes,
                    &end.traits.immediate, &end.large_only,   &end.measured,
                    &end.traits.encrypts,  &end.needs_probe,  &end.needs_waking};
}

name padded(const std::string& text) {
  name out{};
  text.copy(out.data(), out.size());
  return out;
}

std::string text_of(const name& in) {
  return printable({in.data(), ::strnlen(in.data(), in.size())});
}

std::error_code send_offer(const channel& over, const endpoint_address::offer& offer) {
  const rail_traits& traits = offer.end.traits;
  offer_header header{padded(offer.end.name),
                      padded(traits.fabric),
                      padded(traits.address),
                      traits.latency.count(),
                      traits.bandwidth,
                      offer.end.packet_bytes,
                      {},
                      offer.end.preference,
                      offer.failure.empty() ? std::uint8_t{0} : std::uint8_t{1}};
  for (std::size_t i = 0; const bool* flag : flags_of(offer.end))
    header.flags.at(i++) = *flag ? 1 : 0;
  std::vector<std::byte> body;
  append(body, header);
  constexpr std::size_t longest_failure = 1024;
  const std::span<const std::byte> rest =
      offer.failure.empty() ? offer.bytes
                            : std::as_bytes(std::span{offer.failure})
                                  .first(std::min(offer.failure.size(), longest_failure));
  body.insert(body.end(), rest.begin(), rest.end());
  return over.send(frame_kind::offer, body, offer.descriptors);
}

endpoint_address::offer read_offer(frame& part) {
  const auto header = part.read<offer_header>();
  protocols::rail_end end{text_of(header.rail),
                          {.latency = std::chrono::nanoseconds{header.latency_ns},
                           .bandwidth = header.bandwidth,
                           .fabric = text_of(header.fabric),
                           .address = text_of(header.address)},
                          header.packet_bytes};
  for (std::size_t i = 0; bool* flag : flags_of(end))
    *flag = header.flags.at(i++) != 0;
  if (const std::string fault = fault_in(end); !fault.empty())
    throw std::runtime_error{fault};
  end.preference = header.preference;
  if (header.has_failed != 0)
    return {std::move(end), {}, {}, part.text().substr(sizeof header)};
  return {std::move(end),
          {part.body.begin() + sizeof header, part.body.end()},
          std::move(part.descriptors)};
}

} // namespace

std::string fault_in(const protocols::rail_end& end) {
  for (const std::string* text : {&end.name, &end.traits.fabric, &end.traits.address})
    if (end.name.empty() || text->size() > max_name_bytes || printable(*text) != *text)
      return fmt::format("the name {:?} of a driver or its fabric must be 1 to {} bytes of ASCII",
                         *text, max_name_bytes);
  if (end.packet_bytes < protocols::min_packet_bytes)
    return fmt::format("driver {} carries packets of {} bytes, but {} are needed", end.name,
                       end.packet_bytes, protocols::min_packet_bytes);
  if (end.packet_bytes % 8 != 0 || end.traits.latency.count() < 0 ||
      end.traits.latency > 2 * protocols::longest_latency || end.traits.bandwidth == 0 ||
      end.traits.bandwidth > protocols::widest_bandwidth)
    return fmt::format("driver {} has impossible figures: {} ns and {} bytes a second", end.name,
                       end.traits.latency.count(), end.traits.bandwidth);
  return {};
}

std::error_code endpoint_address::send(const channel& over) const {
  for (const offer& each : offers)
    if (const auto failure = send_offer(over, each))
      return failure;
  for (const protocols::ip_route& each : routes)
    if (const auto failure =
            over.send(frame_kind::route, body_of(route_body{padded(each.mine), padded(each.theirs),
                                                            each.is_outgoing ? 1U : 0U})))
      return failure;
  return over.send(frame_kind::endpoint, body_of(address_body{credit, lane, brief, token, step}));
}

bool endpoint_address::add(frame& part) {
  if (offers.size() + routes.size() > max_offers + max_routes)
    throw std::runtime_error{"an endpoint address has too many parts"};
  if (part.kind == frame_kind::offer) {
    offers.push_back(read_offer(part));
  } else if (part.kind == frame_kind::route) {
    const auto body = part.read<route_body>();
    routes.push_back({text_of(body.mine), text_of(body.theirs), body.is_outgoing != 0});
  } else {
    const auto body = part.read<address_body>();
    credit = body.credit;
    lane = body.lane;
    brief = body.brief;
    token = body.token;
    step = body.step;
  }
  return part.kind == frame_kind::endpoint;
}

} // namespace troupe::drivers
