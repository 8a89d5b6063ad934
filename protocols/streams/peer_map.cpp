#include "protocols/streams/peer_map.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <troupe/error.hpp>

#include "protocols/streams/pairing.hpp"

namespace troupe {

peer_map::peer_map(const std::vector<peer>& partners) {
  std::set<peer> seen;
  for (const peer each : partners)
    if (seen.insert(each).second)
      partners_.push_back(each);
}

peer_map& peer_map::operator+=(const peer_map& more) {
  std::vector<peer> both = partners_;
  both.insert(both.end(), more.partners_.begin(), more.partners_.end());
  return *this = peer_map{both};
}

peer_map streams::map_between(peer node, const std::vector<peer>& own,
                              const std::vector<peer>& others, mapping how, std::uint64_t seed) {
  const auto self = std::ranges::find(own, node);
  if (self == own.end())
    throw error{
        errc::invalid_argument,
        fmt::format("a map's own side must list the node that makes it, {}", to_string(node))};
  if (others.empty())
    throw error{errc::invalid_argument, "a map's other side is empty"};
  for (const std::vector<peer>* side : {&own, &others})
    if (peer_map{*side}.partners().size() != side->size())
      throw error{errc::invalid_argument, "a map's side cannot list a peer twice"};
  if (how == mapping::fixed && own.size() != others.size())
    throw error{errc::mismatch,
                fmt::format("a fixed map needs equal sizes, but these are {} and {}", own.size(),
                            others.size())};
  // With equal lists nothing breaks the tie, so writers and readers would draw different maps.
  if (how == mapping::random && own == others)
    throw error{errc::invalid_argument, "a random map needs two different sides"};
  std::vector<peer> partners;
  for (const std::size_t rank : partners_of(
           {static_cast<std::size_t>(self - own.begin()), own.size(), others.size(), own < others},
           how, seed))
    partners.push_back(others[rank]);
  return peer_map{partners};
}

} // namespace troupe
