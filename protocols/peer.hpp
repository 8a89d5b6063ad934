// Who a peer is, and how a group numbers its peers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <troupe/driver.hpp>
#include <troupe/error.hpp>
#include <troupe/peer.hpp>

namespace troupe::protocols {

using peer_id = troupe::peer;

/// The hash of a lane's name.
enum class lane_key : std::uint64_t { main };

/// An arbitrary list of peers, in the order of their ranks.
struct peer_list {
  explicit peer_list(std::vector<peer_id> by_rank);

  std::vector<peer_id> peers;
  std::map<peer_id, int> ranks;
};

/// Maps a group's ranks to peers. A job's peers have consecutive ids, and so need no list.
struct membership {
  peer_id first{};
  int size = 0;
  std::shared_ptr<const peer_list> listed = {};

  bool has_rank(int rank) const noexcept {
    return static_cast<unsigned>(rank) < static_cast<unsigned>(size);
  }

  peer_id peer_of(int rank) const noexcept {
    if (listed != nullptr) [[unlikely]]
      return listed->peers[static_cast<std::size_t>(rank)];
    return peer_id{static_cast<std::uint64_t>(first) + static_cast<std::uint64_t>(rank)};
  }

  bool contains(peer_id peer) const noexcept {
    return listed != nullptr ? listed->ranks.contains(peer)
                             : offset_of(peer) < static_cast<std::uint64_t>(size);
  }

  /// The rank of a peer that the group contains.
  int rank_of(peer_id peer) const noexcept {
    return listed != nullptr ? listed_rank_of(peer) : static_cast<int>(offset_of(peer));
  }

private:
  std::uint64_t offset_of(peer_id peer) const noexcept {
    return static_cast<std::uint64_t>(peer) - static_cast<std::uint64_t>(first);
  }

  [[gnu::noinline, gnu::cold]] int listed_rank_of(peer_id peer) const noexcept {
    const auto found = listed->ranks.find(peer);
    return found != listed->ranks.end() ? found->second : -1;
  }
};

/// Why a link has ended.
struct loss {
  /// Each kind also fails what the kinds before it do.
  enum class kind : std::uint8_t {
    left,     ///< In good order. Fails what names the peer.
    vanished, ///< Without a goodbye. Also fails receives from any source.
    crashed,  ///< With a failure. Also fails unfinished collectives.
  };

  kind how;
  std::string cause; ///< Follows the peer's name in a sentence: "has closed its node".
  errc code = errc::peer_lost;
};

/// A link's position in a table of links.
constexpr std::size_t index_of(link_id link) noexcept {
  return static_cast<std::size_t>(link);
}

constexpr std::size_t index_of(track_kind kind) noexcept {
  return static_cast<std::size_t>(kind);
}

/// The entry for `link` in `table`, which grows to have one.
template <class Table>
auto& entry_for(Table& table, link_id link) {
  if (index_of(link) >= table.size())
    table.resize(index_of(link) + 1);
  return table[index_of(link)];
}

} // namespace troupe::protocols
