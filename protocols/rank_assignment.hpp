// Who gets which rank when processes meet at an address.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace troupe::protocols {

/// Processes that take consecutive ranks: those of one launcher, or a lone one.
struct party {
  std::uint64_t id;
  std::uint64_t host;
  std::int32_t size;
  std::int32_t job_size;
  std::int64_t first_rank; ///< -1 if any will do.
};

class rank_assignment {
public:
  /// `own` is the party that serves the bootstrap. It comes first unless ranks are given.
  explicit rank_assignment(const party& own) noexcept : own_{own} {}

  /// Counts one process of `joiner`, or returns why it cannot join.
  std::string admit(const party& joiner);

  /// Forgets one process that `admit` has counted.
  void remove(const party& leaver);

  int present() const noexcept { return present_; }
  bool complete() const noexcept { return present_ == own_.job_size; }

  /// The first rank of each party, by id. The parties of one host get adjacent ranks.
  std::map<std::uint64_t, int> first_ranks() const;

private:
  struct entry {
    party who;
    int present;
  };

  std::string objection(const party& joiner) const;

  party own_;
  std::map<std::uint64_t, entry> parties_;
  int present_ = 0;
  int promised_ = 0; ///< Ranks reserved for the parties of which any process has come.
};

} // namespace troupe::protocols
