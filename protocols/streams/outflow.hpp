#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <random>
#include <vector>

#include <troupe/stream.hpp>

namespace troupe::streams {

/// Decides when each of a writer's blocks leaves, and for which output. A block leaves only for a
/// receive that its reader has posted.
class outflow {
public:
  /// A filled output buffer.
  struct tagged_block {
    std::size_t slot;
    std::size_t bytes;
    std::uint64_t key;
    std::optional<std::size_t> output = {}; ///< Once it has been chosen.
  };

  struct account {
    std::uint64_t granted = 0;
    std::uint64_t sent = 0;
    std::uint64_t acknowledged = 0;
    std::size_t moving = 0; ///< Of those sent, the ones that still hold a buffer.
    bool is_lost = false;
  };

  outflow(std::size_t outputs, balance how, std::size_t buffers, std::uint64_t seed);

  const account& of(std::size_t output) const noexcept { return accounts_[output]; }
  bool empty() const noexcept { return waiting_.empty(); }

  /// The lost output that leaves a block with `key` nowhere to go, if there is one.
  std::optional<std::size_t> obstacle_to(std::uint64_t key) const noexcept;

  /// Takes a block that has no obstacle.
  void add(tagged_block block);

  /// The next block that can leave, which counts as sent.
  std::optional<tagged_block> next();

  /// Notes that a block for `output` no longer needs its buffer.
  void arrive(std::size_t output) noexcept { --accounts_[output].moving; }

  /// Takes a reader's totals. Returns false if they cannot be true.
  bool grant(std::size_t output, std::uint64_t granted, std::uint64_t acknowledged) noexcept;

  /// Returns the blocks that now have nowhere to go.
  std::vector<tagged_block> lose(std::size_t output);

private:
  bool has_credit(std::size_t output) const noexcept;
  std::optional<std::size_t> choose();

  balance how_;
  std::size_t share_; ///< Under least_loaded, the most buffers that one reader can hold up.
  std::mt19937_64 random_;
  std::vector<account> accounts_;
  std::vector<std::size_t> alive_; ///< In order.
  std::size_t turn_ = 0;           ///< The first output that may be next.
  std::size_t last_lost_ = 0;
  std::list<tagged_block> waiting_;
};

} // namespace troupe::streams
