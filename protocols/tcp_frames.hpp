// What the driver `tcp` puts on a connection: frames, each padded to a multiple of 8 bytes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace troupe::protocols {

enum class tcp_frame : std::uint32_t {
  small = 1,  ///< The body is a packet of the small track.
  large = 2,  ///< The body is a packet of the large track.
  chunk = 3,  ///< The body is a `tcp_chunk`. Its bytes follow the frame, padded likewise.
  landed = 4, ///< The body is the key of a write that has arrived whole; see `tcp_ending`.
  bye = 5,    ///< The sender has ended the link, and its control socket says why.
  nudge = 6,  ///< The sender waits for the rest of a TLS record, and asks for `filler`.
  filler = 7, ///< Completes a record whose length was changed on the way, so that it fails.
  put = 8,    ///< The body is a `tcp_put`. The chunks of that write come next, before any other's.
};

constexpr bool is_known(tcp_frame kind) noexcept {
  switch (kind) {
  case tcp_frame::small:
  case tcp_frame::large:
  case tcp_frame::chunk:
  case tcp_frame::landed:
  case tcp_frame::bye:
  case tcp_frame::nudge:
  case tcp_frame::filler:
  case tcp_frame::put:
    return true;
  }
  return false;
}

struct tcp_header {
  tcp_frame kind;
  std::uint32_t body_bytes;
};

/// What the receiver of a write does once it has all of it.
enum class tcp_ending : std::uint32_t {
  answer = 0, ///< It says `landed`.
  report = 1, ///< It reports the write.
};

/// The next part of a write. A write's chunks come in order, and packets may come between them.
struct tcp_chunk {
  std::uint64_t key; ///< The key under which the receiver has registered the write.
  std::uint32_t bytes;
  tcp_ending ending;
};

/// Starts a write to a region that the receiver has opened, and so needs no CTS.
struct tcp_put {
  /// Marks the keys of such writes, which their sender picks, and those of regions.
  static constexpr std::uint64_t mark = std::uint64_t{1} << 63;

  std::uint64_t key;
  std::uint64_t region;
  std::uint64_t offset;
  std::uint64_t bytes;
};

constexpr std::size_t tcp_padding(std::size_t bytes) noexcept {
  return -bytes % 8;
}

} // namespace troupe::protocols
