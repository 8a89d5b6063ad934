#pragma once

#include <cstdint>

namespace troupe::actors {

/// What an operation of the type `stream` asks for.
struct stream_call {
  enum class action : std::uint8_t {
    // For its outputs.
    write,
    reserve,
    room,
    flush,
    close,
    census, ///< Of the lost readers.
    // For its inputs.
    borrow,
    read,
    // For the usher.
    find,  ///< In place of a stream, it has the key of a name.
    pause, ///< Lasts until its deadline.
  };

  action what = action::write;
  bool waits = true; ///< If not, it is cancelled unless it can finish at once.
  std::uint64_t stream = 0;

  bool is_for_outputs() const noexcept { return what <= action::census; }

  /// Whether it takes what nobody would get back if its request were gone.
  bool takes() const noexcept {
    return what == action::reserve || what == action::borrow || what == action::read;
  }
};

} // namespace troupe::actors
