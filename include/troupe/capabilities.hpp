// What a driver can do. See docs/drivers.md.
#pragma once

#include <chrono>
#include <cstdint>
#include <limits>

namespace troupe {

/// How many threads may be inside a driver at once.
enum class reentrance_level : std::uint8_t {
  per_driver, ///< One thread.
  per_track,  ///< One thread that sends on each track, and one for all other calls.
  concurrent, ///< Any number.
};

/// What a driver declares. The core adapts to this, and never asks which driver it has.
struct capabilities {
  std::uint64_t max_msg_size = 0;      ///< The largest packet; 0 for no limit.
  bool supports_data = false;          ///< Sends part of a layout: `post_send_data`.
  bool supports_iovec = false;         ///< Sends a packet made of several segments.
  std::uint64_t max_iovecs = 0;        ///< The most segments in a packet; 0 for no limit.
  bool supports_buf_send = false;      ///< Lends the memory in which packets are built: `lend`.
  bool supports_buf_recv = false;      ///< Lends received packets; otherwise needs `post_recv`.
  bool supports_send_prefetch = false; ///< Prepares a payload during the handshake.
  bool supports_recv_prefetch = false; ///< Prepares a destination ahead of the handshake.
  bool supports_recv_any = false;      ///< One posted receive serves every link.
  bool supports_wait_any = false;      ///< A thread can sleep until any link has an event: `arm`.
  bool prefers_wait_any = false;       ///< Sleeping is better than polling.
  bool supports_recv_wait = false;     ///< A thread can block for one packet: `await_recv`.
  bool prefers_recv_wait = false;      ///< Blocking for a packet is better than polling.
  bool prefers_send_wait = false;      ///< Blocking for a send is better: `await_send`.
  bool supports_cuda = false;          ///< Accepts CUDA device pointers.
  bool supports_hip = false;           ///< Accepts HIP device pointers.
  std::uint32_t max_pkt_sends = 0;     ///< Posted sends in flight per track; 0 for one.
  std::uint32_t max_pkt_recvs = 0;     ///< Posted receives per track; 0 for one.
  std::chrono::microseconds min_period{0}; ///< The least time between two polls.
  bool trk_rdv = false;      ///< Carries only the large track, whose sizes are agreed first.
  bool no_send_poll = false; ///< Needs no poll after each send.
  bool self = false;         ///< Reaches its own node only.
  reentrance_level reentrance = reentrance_level::per_driver; ///< Threads allowed inside.
  bool writes_layouts = false; ///< `admit` and `write` take scattered layouts.
  bool needs_socket = false;   ///< The node connects each link, through its own port.
  bool needs_probe = false;    ///< It opens only once a link chooses it, and must pass `probe`.
  bool batches_posts = false;  ///< Posts between two `batch` calls can share a doorbell.
};

/// Replaces the zeros that stand for defaults, so that every limit can be used as it is.
constexpr capabilities normalised(capabilities declared) noexcept {
  constexpr auto unlimited = std::numeric_limits<std::uint64_t>::max();
  if (declared.max_msg_size == 0)
    declared.max_msg_size = unlimited;
  if (!declared.supports_iovec)
    declared.max_iovecs = 1;
  else if (declared.max_iovecs == 0)
    declared.max_iovecs = unlimited;
  declared.supports_iovec = declared.max_iovecs > 1;
  if (declared.max_pkt_sends == 0)
    declared.max_pkt_sends = 1;
  if (declared.max_pkt_recvs == 0)
    declared.max_pkt_recvs = 1;
  return declared;
}

} // namespace troupe
