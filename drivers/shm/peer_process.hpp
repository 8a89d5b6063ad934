#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

/// A pair of sockets, whose far end is the one descriptor that a peer keeps of this driver. It
/// tells the peer who made it and whether that process still lives, lets it wake the driver, and
/// holds a message with the driver's files, which nobody ever takes out.
class lifeline {
public:
  enum file : std::size_t { pool, heap, count };

  /// Throws `std::system_error`.
  lifeline(const descriptor& pool_file, const descriptor& heap_file);

  const descriptor& far_end() const noexcept { return far_; }

  /// Turns readable when a peer calls `wake`.
  int bell() const noexcept { return near_.get(); }
  void clear() const noexcept;

private:
  descriptor near_;
  descriptor far_;
};

/// The memory of another process on this host.
///
/// Its number comes from the kernel, never from the peer, so it is right in this PID namespace.
class peer_process {
public:
  explicit peer_process(descriptor far_end);

  /// Throws `std::runtime_error`.
  descriptor open(lifeline::file which) const;

  void wake() const noexcept;

  /// Whether `read` is worth trying: the process is visible, and no read has failed.
  bool readable() const noexcept { return readable_; }

  /// Whether `write` is worth trying.
  bool writable() const noexcept { return writable_; }

  /// While this holds, the number has not passed to another process.
  bool alive() const noexcept;

  /// Copies from `address`. The bytes are the peer's if it is still `alive` afterwards.
  bool read(std::uint64_t address, std::span<std::byte> into) noexcept;

  /// Copies to what `target` holds when the kernel reads it, if the peer is alive.
  bool write(const iovec& target, std::span<const std::byte> from) noexcept;

  /// Whether each of its threads has been seen stopped or asleep just now, and so in no copy.
  bool is_at_rest() const noexcept;

  /// Kills it, if that is allowed.
  void end() const noexcept;

private:
  descriptor lifeline_;
  pid_t pid_;
  bool readable_;
  bool writable_;
};

} // namespace troupe::drivers
