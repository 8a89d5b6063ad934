#include "drivers/control/key_proof.hpp"

#include <fmt/format.h>
#include <sodium.h>

namespace troupe::drivers {
namespace {

std::string fingerprint_of(const secret_key& key) {
  constexpr std::string_view purpose = "troupe key name";
  const signature whole = sign(std::as_bytes(std::span{purpose}), key);
  return fmt::format("{:02x}", fmt::join(std::span{whole}.first(8), ""));
}

} // namespace

std::string name_keys(std::span<const held_key> keys) {
  std::string name = "troupe";
  for (const held_key& each : keys)
    name += fmt::format(" {}", fingerprint_of(each.key));
  return name;
}

key_match match_keys(std::string_view name, std::span<const held_key> known) {
  key_match found;
  // A key that is also the clients' gives their rights only, so the last entry wins.
  for (const held_key& each : known) {
    if (name.starts_with(name_keys({&each, 1})))
      found.first = each;
    else if (name.find(fingerprint_of(each.key)) != std::string_view::npos)
      found.has_later = true;
  }
  return found;
}

signature sign(std::span<const std::byte> transcript, const secret_key& key) noexcept {
  static_assert(sizeof(signature) == crypto_auth_BYTES && sizeof key == crypto_auth_KEYBYTES);
  signature made{};
  ::crypto_auth(made.data(), reinterpret_cast<const unsigned char*>(transcript.data()),
                transcript.size(), key.data());
  return made;
}

bool verify(const signature& theirs, std::span<const std::byte> transcript,
            const secret_key& key) noexcept {
  return ::crypto_verify_32(sign(transcript, key).data(), theirs.data()) == 0;
}

} // namespace troupe::drivers
