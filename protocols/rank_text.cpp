#include "protocols/rank_text.hpp"

#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

namespace troupe::protocols {

std::string name_ranks(const std::set<int>& ranks) {
  std::vector<std::string> runs;
  for (auto each = ranks.begin(); each != ranks.end();) {
    const int first = *each;
    int last = first;
    while (++each != ranks.end() && *each == last + 1)
      ++last;
    runs.push_back(first == last
                       ? std::to_string(first)
                       : fmt::format("{}{}{}", first, last == first + 1 ? ", " : " to ", last));
  }
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", fmt::join(runs, ", "));
}

std::set<int> ranks_named_in(std::string_view sentence) {
  std::set<int> ranks;
  bool is_listing = false;
  for (const absl::string_view word :
       absl::StrSplit(absl::string_view{sentence.data(), sentence.size()}, absl::ByAnyChar(" ,:;"),
                      absl::SkipEmpty())) {
    if (int rank = 0; is_listing && absl::SimpleAtoi(word, &rank))
      ranks.insert(rank);
    else
      is_listing =
          word == "rank" || word == "ranks" || (is_listing && (word == "and" || word == "to"));
  }
  return ranks;
}

} // namespace troupe::protocols
