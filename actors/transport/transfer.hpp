// The sends and receives that actors make for themselves.
#pragma once

#include <array>
#include <span>

#include "actors/runtime/operation_pool.hpp"
#include "protocols/head_cache.hpp"

namespace troupe::actors {

struct route;
struct transfer;

/// A transfer has ended, perhaps with a fault. Whoever is told must release it.
struct transfer_done {
  transfer* op;
};

/// The two numbers that every control message has, whose meaning is up to its service.
struct control_words {
  std::uint64_t first = 0;
  std::uint64_t second = 0;
};

/// What a track sends ahead of a transfer's memory, unless that is a plain tagged message.
struct item_head {
  protocols::item_kind kind;
  control_words words;
  std::uint8_t size = 0; ///< Of `bytes`.
  std::array<std::byte, 48> bytes;

  void set(protocols::service_id service, control_words numbers,
           std::span<const std::byte> header) noexcept {
    size = static_cast<std::uint8_t>(header.size());
    kind = protocols::control_kind{service, false, size}.encode();
    words = numbers;
    std::ranges::copy(header, bytes.begin());
  }
};

struct transfer : operation {
  const protocols::message_head* ahead = nullptr; ///< If `headed`. Owned by the service.
  const route* via = nullptr;                     ///< Set by the node, as it starts the transfer.
  peer with{};                                    ///< The peer, unless a group and a rank name it.
  address<transfer_done> reply_to; ///< For `follow_up::reply` and `follow_up::resume`.
  std::uint64_t cookie = 0;        ///< For `reply_to` to use.
  item_head head;
  std::uint64_t sent = 0; ///< Bytes sent of a control message that takes several packets.

  /// Has its end reported to `actor`, in place of its being freed.
  transfer& report_to(address<transfer_done> actor, std::uint64_t with_cookie = 0) noexcept {
    remove(follow_up::release);
    add(follow_up::reply);
    reply_to = actor;
    cookie = with_cookie;
    return *this;
  }
};

using transfer_ptr = std::unique_ptr<transfer, releaser>;

/// The node that `op` is for, if it names one.
inline peer peer_of(const operation& op) noexcept {
  return op.group != nullptr ? op.group->members.peer_of(op.rank)
                             : static_cast<const transfer&>(op).with;
}

/// The other end of a transfer: a node, or a rank of a group, by which errors then name it.
struct partner {
  partner(peer node) noexcept : id{node} {}
  partner(std::shared_ptr<const detail::group_state> of, int its_rank) noexcept
      : group{std::move(of)}, rank{its_rank} {}

  peer id{};
  std::shared_ptr<const detail::group_state> group;
  int rank = 0;
};

/// A tagged message in a context of a service's own, or its receive. It frees itself at its end,
/// unless it is told to `report_to` somebody.
transfer& make_transfer(operation::type kind, const partner& other, std::uint64_t context,
                        tag_pattern tag, detail::placement memory = {});

/// A send of one item that matches a receive as a message does, with a copy of `body`.
transfer& make_notice(const partner& other, protocols::item_kind kind, std::uint64_t context,
                      std::uint64_t tag, std::span<const std::byte> body);

template <class Value>
std::span<const std::byte> bytes_of(const Value& value) noexcept {
  return std::as_bytes(std::span{&value, 1});
}

} // namespace troupe::actors
