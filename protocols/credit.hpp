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
      : limit_{limit}, half_{limit / 2}, left_{limit} {}

  bool covers(std::uint64_t bytes) const noexcept { return credit_cost(bytes) <= left_; }

  /// Pays for a message that the balance covers.
  void spend(std::uint64_t bytes) noexcept { left_ -= credit_cost(bytes); }

  /// Whether it covers a message, and is not `low` afterwards.
  bool covers_easily(std::uint64_t bytes) const noexcept {
    return static_cast<std::int64_t>(left_ - credit_cost(bytes)) >=
           static_cast<std::int64_t>(half_);
  }

  std::uint64_t left() const noexcept { return left_; }
  void spend_cost(std::uint64_t cost) noexcept { left_ -= cost; }

  /// Whether so much is spent that a refund is probably on its way.
  bool low() const noexcept { return left_ < half_; }

  /// Returns false if `amount` is more than was spent.
  bool refund(std::uint64_t amount) noexcept {
    if (amount > limit_ - left_)
      return false;
    left_ += amount;
    return true;
  }

private:
  std::uint64_t limit_;
  std::uint64_t half_;
  std::uint64_t left_;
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
