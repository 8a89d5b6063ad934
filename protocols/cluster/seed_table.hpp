#pragma once

#include <absl/functional/function_ref.h>

#include "protocols/cluster/messages.hpp"

namespace troupe::clusters {

/// What a node has lately heard from its seeds, and from the members that it last knew.
class seed_table {
public:
  struct answer {
    node_status says;
    std::uint64_t cluster = 0;
    time_point heard_at = {};
  };

  using test = absl::FunctionRef<bool(const answer&)>;

  /// An answer counts for `validity`.
  seed_table(std::vector<std::string> last_members, duration validity)
      : last_members_{std::move(last_members)}, validity_{validity} {}

  /// The address of a seed whose name has yet to resolve is empty.
  void set_seeds(std::vector<std::string> seeds);
  const std::optional<std::vector<std::string>>& list() const noexcept { return seeds_; }
  void forget_last_members() noexcept { last_members_.clear(); }

  /// The addresses to ask, apart from those whose last answer was `settled`. Drops stale answers.
  std::vector<std::string> to_ask(time_point now, test settled);

  void hear(answer heard);
  void note_unreachable(const std::string& address);

  /// Whether every address has answered; or, unless `strictly`, has refused the call.
  bool is_complete(bool strictly) const;

  /// Whether the answers of more than half the seeds pass `counts`. It holds if there are no seeds.
  bool has_majority(test counts) const;

  /// The answer of the first seed that passes. Null if none does.
  const answer* first_seed(test counts) const;

  /// Of the answers that pass, the one from the oldest cluster. Null if none does.
  const answer* oldest(test counts) const;

private:
  std::vector<std::string> addresses() const;

  std::optional<std::vector<std::string>> seeds_;
  std::vector<std::string> last_members_;
  duration validity_;
  std::map<std::string, answer> answers_;
  std::set<std::string> unreachable_;
};

} // namespace troupe::clusters
