// Which protocol carries a message, and the sender's side of a rendezvous.
//
//   sender    announce ->                                 withdraw ->
//   receiver            (read) done | grant (stream)                 withdrawn, unless matched
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <troupe/capabilities.hpp>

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

/// The longest eager message in packets of `packet_bytes`, under the `eager_limit` setting.
constexpr std::uint64_t eager_limit(std::size_t packet_bytes, std::uint64_t setting) noexcept {
  return std::min<std::uint64_t>(setting, packet_bytes - sizeof(item_header));
}

/// The sends that one peer has been told of and has not answered.
class announced_sends {
public:
  /// What an answer means for its send.
  struct verdict {
    enum class action { stream, succeed, cancel, fail } what;
    queued* send;
    std::uint64_t bytes; ///< How many to stream.
  };

  std::size_t size() const noexcept { return sends_.size(); }

  /// Records `send`, and returns its id, which its `order` holds from then on.
  std::uint64_t add(queued& send, std::uint64_t bytes) {
    send.order = next_id_++;
    sends_.emplace(send.order, entry{&send, bytes, false});
    return send.order;
  }

  /// The item that asks the peer to forget `send`, unless it has been asked already.
  std::optional<control_item> withdraw(const queued& send) noexcept {
    if (std::exchange(sends_.at(send.order).withdrawing, true))
      return std::nullopt;
    return control_item{item_kind::withdraw, send.order};
  }

  /// Ends the rendezvous that `answer` is about. Gives nothing if the peer broke the protocol.
  std::optional<verdict> settle(const control_item& answer) noexcept;

  /// Removes every send, and passes each to `visit`.
  template <class Visit>
  void take_all(Visit visit) {
    for (const auto& each : std::exchange(sends_, {}))
      visit(*each.second.send);
  }

private:
  struct entry {
    queued* send;
    std::uint64_t bytes;
    bool withdrawing;
  };

  absl::flat_hash_map<std::uint64_t, entry> sends_;
  std::uint64_t next_id_ = 0;
};

} // namespace troupe::protocols
