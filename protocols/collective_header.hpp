// What ranks tell each other of a collective call, besides its data.
#pragma once

#include <cstdint>
#include <utility>

#include <absl/numeric/int128.h>
#include <troupe/collective.hpp>
#include <troupe/error.hpp>

#include "protocols/wire.hpp"

namespace troupe::protocols {

/// Names a call alike on every rank. A stream is a group's calls with one tag, or with none.
struct call_id {
  std::uint64_t stream;
  std::uint64_t sequence;

  bool operator==(const call_id&) const = default;

  template <class Hash>
  friend Hash AbslHashValue(Hash state, const call_id& id) { // NOLINT(*-identifier-naming)
    return Hash::combine(std::move(state), id.stream, id.sequence);
  }
};

/// All on which the ranks of a call must agree.
struct signature {
  /// `how` is a `reduction` plus one, or one of these two for a user's function.
  static constexpr std::uint8_t own_function = 0xfe;
  static constexpr std::uint8_t own_commutative_function = 0xff;

  collective_kind kind;
  std::uint8_t type = 0;      ///< Family in the high 4 bits, size in the low. 0 agrees with any.
  std::uint8_t how = 0;       ///< 0 if it reduces nothing.
  std::uint8_t algorithm = 0; ///< 0 unless it is forced.
  std::int32_t root = 0;
  std::uint64_t bytes = 0;
  std::uint32_t element = 0; ///< The size of what a user's function takes.
  std::uint32_t counts = 0;  ///< A hash of the counts, if every rank knows them all.

  bool operator==(const signature&) const = default;

  signature untyped() const noexcept {
    signature any = *this;
    any.type = 0;
    return any;
  }

  bool agrees_with(const signature& other) const noexcept {
    return untyped() == other.untyped() && (type == other.type || type == 0 || other.type == 0);
  }
};

/// A hash of two words, which is the same in every process.
[[gnu::always_inline]] inline std::uint64_t mix_words(std::uint64_t one,
                                                      std::uint64_t other) noexcept {
  const absl::uint128 product =
      absl::uint128{one ^ 0x9e37'79b9'7f4a'7c15} * (other ^ 0xc2b2'ae3d'27d4'eb4f);
  return absl::Uint128High64(product) ^ absl::Uint128Low64(product);
}

/// See `collective_request::fingerprint`.
[[gnu::always_inline]] inline std::uint64_t fingerprint_of(const call_id& id,
                                                           const signature& sign) noexcept {
  // Field by field, since a load of several that have just been stored would stall.
  const std::uint64_t what = static_cast<std::uint64_t>(sign.kind) + std::uint64_t{sign.how} * 256 +
                             (std::uint64_t{sign.algorithm} << 16) +
                             (std::uint64_t{static_cast<std::uint32_t>(sign.root)} << 32);
  const std::uint64_t hash = mix_words(mix_words(id.stream, id.sequence) +
                                           (std::uint64_t{sign.counts} << 32) + sign.element,
                                       mix_words(what, sign.bytes));
  return (hash & ~std::uint64_t{0xff}) | sign.type;
}

/// The context of a call's messages, so that they match only where the ranks agree. It is odd, and
/// so no group's.
constexpr std::uint64_t context_of(std::uint64_t fingerprint) noexcept {
  return fingerprint | 0xff;
}

/// The body of a control message or of a head, whose two words are the `call_id`.
struct collective_header {
  enum class purpose : std::uint16_t {
    data,      ///< A message of the call follows, in the same packet.
    question,  ///< The sender has long been waiting for this rank.
    failure,   ///< The call has failed. The cause follows, as text.
    forgotten, ///< The sender has forgotten the call; with `errc::closed`, it will never make it.
    roll_call, ///< Asks whether this rank has made the call: `present` or `absent`.
    present,
    absent,
  };

  bool is_of_a_roll_call() const noexcept {
    return what == purpose::roll_call || what == purpose::present || what == purpose::absent;
  }

  signature sign;
  purpose what = purpose::data;
  std::uint16_t code = 0; ///< A failure's `errc`.
  std::int32_t rank = 0;  ///< The sender's; or the one that a failure blames.
};

inline constexpr std::size_t max_cause_bytes = 4096;

static_assert(sizeof(collective_header) == sizeof head_body::bytes);
static_assert(item_bytes(sizeof(head_body)) + item_bytes(sizeof(rts)) <= min_packet_bytes);

} // namespace troupe::protocols
