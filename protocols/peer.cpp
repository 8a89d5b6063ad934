#include "protocols/peer.hpp"

#include <fmt/format.h>

namespace troupe {

std::string to_string(peer id) {
  return fmt::format("{:016x}", static_cast<std::uint64_t>(id));
}

namespace protocols {

peer_list::peer_list(std::vector<peer_id> by_rank) : peers{std::move(by_rank)} {
  for (int rank = 0; const peer_id each : peers)
    ranks.emplace(each, rank++);
}

} // namespace protocols
} // namespace troupe
