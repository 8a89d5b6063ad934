// Each target takes any bytes, and must neither crash nor hang.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>

#include "protocols/wire.hpp"

namespace troupe::fuzz {

using input = std::span<const std::byte>;

/// Takes a value off the input. Bytes beyond the input's end are zero.
template <class Value>
Value take(input& data) {
  const auto value = protocols::read_body<Value>(data);
  data = data.subspan(std::min(data.size(), sizeof value));
  return value;
}

/// Takes a length, and up to so many bytes.
inline input take_part(input& data) {
  const std::size_t length = take<std::uint8_t>(data);
  const input part = data.first(std::min(length, data.size()));
  data = data.subspan(part.size());
  return part;
}

// In parsers.cpp.
void profile(input data);
void reports(input data);
void copy_control(input data);
void actor_messages(input data);

// In transports.cpp.
void ring(input data);
void collective_segment(input data);
void nic(input data);
void offers(input data);

// In sockets.cpp.
void handshake(input data);
void socket_control_plane(input data);
void bootstrap(input data);
void records(input data);
void tcp(input data);

// In packets.cpp.
void packets(input data);

inline const std::map<std::string, void (*)(input)> targets{{"profile", profile},
                                                            {"reports", reports},
                                                            {"copy_control", copy_control},
                                                            {"actor_messages", actor_messages},
                                                            {"ring", ring},
                                                            {"shared_segment", collective_segment},
                                                            {"nic", nic},
                                                            {"handshake", handshake},
                                                            {"control_plane", socket_control_plane},
                                                            {"bootstrap", bootstrap},
                                                            {"records", records},
                                                            {"packets", packets},
                                                            {"offers", offers},
                                                            {"tcp", tcp}};

} // namespace troupe::fuzz
