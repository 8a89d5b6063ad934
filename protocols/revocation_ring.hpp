#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "protocols/peer.hpp"
#include "protocols/revocation.hpp"

namespace troupe::protocols {

/// One node's part in bringing a revocation to every living member of its group.
///
/// The members stand in a ring. Each tells the members 2^k further on, for speed. Each also makes
/// sure of its successor: whenever the successor is lost, it tells the member after that.
class revocation_ring {
public:
  struct action {
    enum class kind : std::uint8_t {
      revoke, ///< Apply the terms in `news` to this node's part of the group.
      send,   ///< Send `news` to the peer, and report by `lose` when that link has ended.
    };

    kind what;
    revocation_message news;
    peer to = {};
  };

  explicit revocation_ring(peer self) noexcept : self_{self} {}

  /// Does nothing unless this node is a member, and the terms are new or tighter.
  void spread(std::uint64_t group, revocation terms, std::vector<peer> members);

  /// Every survivor has called `shrink`, so nobody is left to tell.
  void settle(std::uint64_t group);

  void lose(peer id);
  void close() noexcept { is_closed_ = true; }

  std::vector<action> take_actions() noexcept { return std::exchange(actions_, {}); }

private:
  struct entry {
    revocation terms;
    std::vector<peer> ring = {}; ///< The others, from this node on. Empty once it is settled.
    std::size_t successor = 0;
  };

  void send(std::uint64_t group, const entry& its, peer to);

  peer self_;
  std::map<std::uint64_t, entry> revoked_; ///< By the group's context.
  bool is_closed_ = false;
  std::vector<action> actions_;
};

} // namespace troupe::protocols
