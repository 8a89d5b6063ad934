// What a hop hands to its channel's driver.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <troupe/error.hpp>

#include "protocols/copies/object_stream.hpp"
#include "protocols/copies/pattern.hpp"
#include "protocols/fault.hpp"
#include "protocols/shape.hpp"

namespace troupe::drivers {

/// Where a hop reads, or writes: an end of the copy, or a buffer that the stream goes round.
struct hop_side {
  detail::placement memory = {};
  copies::pattern form = {};
  bool is_ring = false;

  const detail::backing* backing() const noexcept { return detail::backing_of(memory); }
  memory_kind kind() const noexcept {
    return backing() != nullptr ? backing()->kind : memory_kind::host;
  }
};

/// All that one hop does. It lasts as long as any of its pieces.
struct hop_work {
  hop_side from = {};
  hop_side to = {};
  copies::traversal way = {};
  std::span<const std::byte> value = {}; ///< Of a fill.
  std::optional<reduction> how = {};
  element_type type = {};
  bool repeats = false;   ///< An index of the destination is listed twice.
  gpu_stream stream = {}; ///< In place of the driver's own.
  std::optional<copies::object_stream> objects = {}; ///< Only its queue touches this.

  /// Calls `visit` with each box from `begin` to `end` of the stream, and the box's offset in it. A
  /// box has at most `most` bytes. If either side is a ring, the range must lie in one chunk.
  template <class Visit>
  void for_each_box(std::uint64_t begin, std::uint64_t end, Visit visit,
                    std::uint64_t most = 0) const {
    for (std::uint64_t at = begin; at < end;) {
      copies::box part = way.box_at(at, most != 0 ? std::min(end, at - at % most + most) : end);
      part.from %= from.is_ring ? from.memory.size : ~std::uint64_t{0};
      part.to %= to.is_ring ? to.memory.size : ~std::uint64_t{0};
      visit(part, at);
      at += part.bytes();
    }
  }
};

/// A part of a hop's stream.
struct piece {
  hop_work* work;
  std::uint64_t begin;
  std::uint64_t end;
  bool is_last; ///< Of a stream of objects that are read.
  void* owner;
};

/// A piece that nothing touches any more. A serializer's last piece may be shorter than asked.
struct piece_outcome {
  piece done;
  std::optional<protocols::fault> failure = {}; ///< Its cause follows the node's name.
};

/// Moves pieces asynchronously. `poll` takes an empty list, and fills it with those that have
/// ended.
class copy_queue {
public:
  virtual ~copy_queue() = default;

  virtual void start(const piece& next) noexcept = 0;
  virtual void poll(std::vector<piece_outcome>& finished) noexcept = 0;

  /// How long its poller may sleep while it has pieces. Empty if the queue wakes the poller itself.
  virtual std::optional<std::chrono::nanoseconds> patience() noexcept = 0;
};

/// For the channels memcpy, fill and reduce. It moves one piece in each poll.
std::unique_ptr<copy_queue> make_processor_queue();

/// It has a thread, which calls `wake` when there is something to poll for.
std::unique_ptr<copy_queue> make_file_queue(std::function<void()> wake);

/// One stream of `device`. Throws `gpu_failure`.
std::unique_ptr<copy_queue> make_gpu_queue(std::shared_ptr<gpu> owner, int device);

} // namespace troupe::drivers
