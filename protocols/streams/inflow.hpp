#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <random>

#include <troupe/stream.hpp>

namespace troupe::streams {

/// Holds the blocks that have reached a reader, and decides which is read next. Those of one input
/// keep their order.
class inflow {
public:
  /// A filled input buffer.
  struct tagged_block {
    std::uint64_t input;
    std::byte* memory;
    std::size_t bytes;
    std::uint64_t key;
  };

  inflow(balance how, std::uint64_t seed) : how_{how}, random_{seed} {}

  bool empty() const noexcept { return waiting_.empty(); }
  bool has_any_of(std::uint64_t input) const noexcept { return waiting_.contains(input); }

  void add(const tagged_block& block) { waiting_[block.input].push_back(block); }
  void clear() noexcept { waiting_.clear(); }

  /// The block to read next, of which there must be one. It stays until it is taken.
  tagged_block choose();

  void take(const tagged_block& chosen);

private:
  balance how_;
  std::mt19937_64 random_;
  std::map<std::uint64_t, std::deque<tagged_block>> waiting_; ///< None is empty.
  std::uint64_t turn_ = 0;                                    ///< The first input that may be next.
};

} // namespace troupe::streams
