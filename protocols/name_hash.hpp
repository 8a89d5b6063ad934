#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#include <sodium.h>

namespace troupe::protocols {

/// A hash that is the same in every process, which those of std and Abseil need not be.
inline std::uint64_t name_hash(std::string_view name, std::uint64_t seed = 0) noexcept {
  std::array<unsigned char, crypto_shorthash_KEYBYTES> key{};
  std::memcpy(key.data(), &seed, sizeof seed);
  std::uint64_t hash = 0;
  ::crypto_shorthash(reinterpret_cast<unsigned char*>(&hash),
                     reinterpret_cast<const unsigned char*>(name.data()), name.size(), key.data());
  return hash;
}

} // namespace troupe::protocols
