// Which protocol carries a message, and the sender's side of a rendezvous.
//
//   sender    RTS ->                                               withdraw ->
//   receiver     for each piece: (read) done | CTS (packets)       withdrawn, unless matched
//                              | CTS with a key (write; then written, or an immediate)
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <troupe/driver.hpp>

#include "protocols/queued.hpp"
#include "protocols/wire.hpp"

namespace troupe::protocols {

/// The longest packet on a driver with these normalised capabilities.
constexpr std::size_t packet_limit(const capabilities& driver) noexcept {
  return std::min<std::uint64_t>(driver.max_msg_size, max_packet_bytes) & ~std::uint64_t{7};
}

/// How many packets to keep posted on a track, of those that a driver allows.
constexpr std::size_t packet_window(std::uint32_t allowed) noexcept {
  return std::min<std::uint32_t>(allowed, 64);
}

/// The ways in which a rail moves a payload, best first.
struct payload_ways {
  bool read;
  bool write;
  bool immediate; ///< A write announces its own end.
};

/// What the `rdv_protocol` setting leaves of the ways that a rail has. Streaming always remains.
constexpr payload_ways allowed_ways(const rail_traits& has, std::string_view protocol) noexcept {
  const bool any = protocol == "auto_select";
  return {has.reads && (any || protocol == "read"),
          has.writes && (any || protocol == "write" || protocol == "writeimm"),
          has.immediate && protocol != "write"};
}

/// The sends that one peer has been told of, until every piece of each has gone.
class announced_sends {
public:
  /// What an event means for its send.
  struct decision {
    enum class action { wait, succeed, cancel, fail } what;
    queued* send;
    errc why = {}; ///< Of a failure.
  };

  std::size_t size() const noexcept { return sends_.size(); }

  /// Records `send`, and returns its id, which its `order` holds from then on.
  std::uint64_t add(queued& send, std::uint64_t bytes, std::uint32_t writable) {
    send.order = next_id_++;
    sends_.emplace(send.order, entry{&send, bytes, writable});
    return send.order;
  }

  /// Null if there is no such send.
  queued* find(std::uint64_t id) const noexcept {
    const auto found = sends_.find(id);
    return found != sends_.end() ? found->second.send : nullptr;
  }

  /// The item that asks the peer to forget `send`, unless it has been asked already.
  std::optional<control_item> withdraw(const queued& send) noexcept {
    if (std::exchange(sends_.at(send.order).withdrawing, true))
      return std::nullopt;
    return control_item{item_kind::withdraw, send.order};
  }

  /// Takes an answer without a body. Gives nothing if the peer broke the protocol.
  std::optional<decision> settle(const control_item& answer) noexcept;

  /// Takes a CTS, and returns the send that it is a piece of; null if it breaks the protocol.
  queued* accept_cts(const control_item& answer, const cts& piece) noexcept;

  /// Notes that a requested piece has gone. Gives nothing if its send has failed meanwhile.
  std::optional<decision> piece_sent(std::uint64_t id) noexcept;

  /// Removes every send, and passes each to `visit`.
  template <class Visit>
  void take_all(Visit visit) {
    for (const auto& each : std::exchange(sends_, {}))
      visit(*each.second.send);
  }

  /// In the order of their RTSs.
  template <class Visit>
  void for_each(Visit visit) const {
    std::vector<queued*> all;
    all.reserve(sends_.size());
    for (const auto& each : sends_)
      all.push_back(each.second.send);
    std::ranges::sort(all, {}, &queued::order);
    for (queued* const send : all)
      visit(*send);
  }

private:
  struct entry {
    queued* send;
    std::uint64_t bytes;
    std::uint32_t writable;
    bool withdrawing = false;
    std::uint8_t pieces = 0; ///< 0 until the first answer says how many.
    std::uint8_t answered = 0;
    std::uint8_t gone = 0;
  };

  /// Counts an answer that is about one of `pieces`. Returns false if there is no such piece.
  static bool count_answer(entry& send, std::uint64_t pieces) noexcept;

  absl::flat_hash_map<std::uint64_t, entry> sends_;
  std::uint64_t next_id_ = 0;
};

} // namespace troupe::protocols
