#pragma once

#include <set>
#include <string>
#include <string_view>

namespace troupe::protocols {

/// "rank 3", or "ranks 1, 4 to 7".
std::string name_ranks(const std::set<int>& ranks);

/// The numbers that follow "rank" or "ranks" in a sentence. Causes come from other nodes as text,
/// and an error on a subgroup ends by saying which of the world's ranks those are.
std::set<int> ranks_named_in(std::string_view sentence);

} // namespace troupe::protocols
