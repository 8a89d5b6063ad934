// Each target takes any bytes, and must neither crash nor hang.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>

#include "protocols/wire.hpp"

namespace troupe::fuzz {

using input = std::span<const std::byte>;

/// Takes a value off the input. What that lacks is zero.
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
void copy_words(input data);
void letters(input data);

// In transports.cpp.
void ring(input data);
void collective_board(input data);
void nic(input data);
void offers(input data);

// In sockets.cpp.
void handshake(input data);
void switchboard(input data);
void meeting(input data);
void records(input data);
void tcp(input data);

// In packets.cpp.
void packets(input data);

inline const std::map<std::string, void (*)(input)> targets{{"profile", profile},
                                                            {"reports", reports},
                                                            {"copy_words", copy_words},
                                                            {"letters", letters},
                                                            {"ring", ring},
                                                            {"board", collective_board},
                                                            {"nic", nic},
                                                            {"handshake", handshake},
                                                            {"switchboard", switchboard},
                                                            {"meeting", meeting},
                                                            {"records", records},
                                                            {"packets", packets},
                                                            {"offers", offers},
                                                            {"tcp", tcp}};

} // namespace troupe::fuzz
