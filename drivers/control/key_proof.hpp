// How the two ends of a control socket find and prove the key that they share.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "drivers/control/keyring.hpp"

namespace troupe::drivers {

/// The PSK identity for `keys`. TLS uses the first key; the others tell a callee that lacks it
/// whether another try will succeed.
std::string name_keys(std::span<const held_key> keys);

struct key_match {
  std::optional<held_key> first = {}; ///< The key that the name starts with.
  bool has_later = false;             ///< Whether one of its other keys is known.
};

key_match match_keys(std::string_view name, std::span<const held_key> known);

/// On one host there is no TLS, and each end signs what both have said.
using signature = std::array<unsigned char, 32>;

signature sign(std::span<const std::byte> transcript, const secret_key& key) noexcept;
bool verify(const signature& theirs, std::span<const std::byte> transcript,
            const secret_key& key) noexcept;

} // namespace troupe::drivers
