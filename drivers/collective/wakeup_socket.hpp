#pragma once

#include <array>
#include <cstdint>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

/// A datagram socket with a random abstract name. The ranks of a host use it to wake each other and
/// to pass a descriptor, without a connection for each pair. Failures throw `std::runtime_error`.
class wakeup_socket {
public:
  /// Any process can find the name, but only those that are told know the secret.
  struct address {
    std::uint64_t name;
    std::array<unsigned char, 16> secret;
  };

  wakeup_socket();

  const address& own_address() const noexcept { return address_; }

  /// Turns readable when something has come.
  int get() const noexcept { return socket_.get(); }

  /// Wakes the owner of the socket `name`.
  void wake(std::uint64_t name) const noexcept;

  /// Drops what has come.
  void clear() const noexcept;

  static void give(const address& to, const descriptor& file);

  /// Takes a descriptor that has been given already.
  descriptor take() const;

private:
  address address_{};
  descriptor socket_;
};

} // namespace troupe::drivers
