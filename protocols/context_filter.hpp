#pragma once

#include <cstdint>

namespace troupe::protocols {

/// A set of contexts in one word, for a fast path. It may claim some that were never added.
class context_filter {
public:
  static context_filter of_all() noexcept {
    context_filter all;
    all.bits_ = ~std::uint64_t{0};
    return all;
  }

  void add(std::uint64_t context) noexcept { bits_ |= bit_of(context); }

  bool may_have(std::uint64_t context) const noexcept {
    if (bits_ == 0) [[likely]]
      return false;
    return (bits_ & bit_of(context)) != 0;
  }

private:
  static std::uint64_t bit_of(std::uint64_t context) noexcept {
    return std::uint64_t{1} << context % 64;
  }

  std::uint64_t bits_ = 0;
};

} // namespace troupe::protocols
