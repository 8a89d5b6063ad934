// Credit bounds what a sender can make a receiver store.
#pragma once

#include <cstdint>
#include <utility>

namespace troupe::protocols {

/// The most sends to one peer that may be unfinished at once.
inline constexpr std::uint64_t max_pending_sends = std::uint64_t{1} << 20;

/// What an eager message costs: its payload, and most of the record that holds it if unexpected.
constexpr std::uint64_t credit_cost(std::uint64_t bytes) noexcept {
  return bytes + 128;
}

/// Credit on one link in one direction. Both ends keep one, so the receiver can check the sender.
class credit_balance {
public:
  explicit credit_balance(std::uint64_t limit = 0) noexcept
      : limit_{limit}, half_{limit / 2}, above_half_{limit - half_} {}

  std::uint64_t left() const noexcept { return half_ + above_half_; }

  bool covers(std::uint64_t bytes) const noexcept { return credit_cost(bytes) <= left(); }

  /// Pays for a message that the balance covers.
  void spend(std::uint64_t bytes) noexcept { spend_cost(credit_cost(bytes)); }
  void spend_cost(std::uint64_t cost) noexcept { above_half_ -= cost; }

  /// Whether it covers a message, and is not `low` afterwards.
  bool covers_easily(std::uint64_t bytes) const noexcept {
    return static_cast<std::int64_t>(above_half_ - credit_cost(bytes)) >= 0;
  }

  /// Whether so much is spent that a refund is probably on its way.
  bool low() const noexcept { return static_cast<std::int64_t>(above_half_) < 0; }

  /// Returns false if `amount` is more than was spent.
  bool refund(std::uint64_t amount) noexcept {
    if (amount > limit_ - left())
      return false;
    above_half_ += amount;
    return true;
  }

private:
  std::uint64_t limit_;
  std::uint64_t half_;
  std::uint64_t above_half_; ///< It wraps below the half, so that a send only tests its sign.
};

/// Collects the credit that received messages free, so that it goes back in few items.
class credit_refund {
public:
  /// Counts the cost of some messages, and returns whether a refund is due.
  bool count(std::uint64_t cost, std::uint64_t limit) noexcept {
    owed_ += cost;
    return owed_ >= limit / 8;
  }

  std::uint64_t take() noexcept { return std::exchange(owed_, 0); }

private:
  std::uint64_t owed_ = 0;
};

} // namespace troupe::protocols
