// The control messages of a copy. One node may have any two of the three roles, or all of them.
//
//   initiator      order ->          withdraw ->                          <- ended
//   source       (ask_paths, paths_told)   start ->   pieces ->   halt ->
//   destination                                                         <- landed
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <troupe/error.hpp>

#include "protocols/copies/planner.hpp"

namespace troupe::copies {

/// The longest control message has room for two index lists of the greatest length.
inline constexpr std::uint64_t max_control_bytes =
    2 * max_indices * sizeof(std::uint64_t) + (1 << 20);

/// The context of the messages that are a copy's pieces. No group's is odd, and a collective's ends
/// in eight ones.
constexpr std::uint64_t piece_context(std::uint64_t id) noexcept {
  return id << 8 | 0x7f;
}

/// Who lends an end's memory to the copy.
enum class lender : std::uint8_t {
  initiator, ///< It is the caller's own.
  region,
  send, ///< A message that has been announced to the initiator.
};

struct end {
  memory_id memory = {};
  lender lent_by = lender::initiator;
  std::uint64_t secret = 0; ///< A region's, or the RTS's id.
  bool has_objects = false;
  pattern form = {};
};

struct order {
  std::uint64_t id = 0;
  peer initiator{};
  std::optional<end> from = {};
  end to = {};
  std::vector<std::byte> value = {}; ///< Of a fill.
  std::optional<reduction> how = {};
  element_type type = {};
  bool only_plans = false;
  // These two never leave the initiator's node.
  gpu_stream on_stream = {};
  std::chrono::steady_clock::time_point due = std::chrono::steady_clock::time_point::max();

  /// The node that plans the copy, and reads its source.
  peer source() const noexcept { return (from ? *from : to).memory.node; }
};

/// Lets another process of the host open a block of device memory.
struct shared_block {
  std::array<std::byte, 64> handle;
  std::uint64_t offset; ///< In its allocation.
  std::uint64_t bytes;
  std::uint64_t allocation = 0; ///< Its owner's number for it, which is never used again; or 0.
};

/// The host, the device and the inode.
using file_identity = std::array<std::uint64_t, 3>;

/// Why a copy has failed, as its nodes tell each other.
struct wire_fault {
  errc code = {};
  peer at{};
  std::string cause = {}; ///< Follows that node's name in a sentence.
};

struct ask_paths {};

struct paths_told {
  advert mine;
  bool takes_gpu = false; ///< Its drivers on this link take device pointers.
};

struct start {
  order copy = {};                     ///< With its dimensions in the order of the stream.
  std::vector<memory_id> buffers = {}; ///< Those on the destination's node.
  std::uint64_t run = 0;               ///< No piece crosses a multiple of `run` or of `step`.
  std::uint64_t step = 0;
  std::optional<shared_block> block = {}; ///< If given, no pieces come.
  std::optional<file_identity> file = {}; ///< The source's.
};

struct withdraw {
  std::uint64_t id;
};

/// The source has failed, and sends no more.
struct halt {
  std::uint64_t id;
};

struct landed {
  std::uint64_t id;
  std::optional<wire_fault> failure = {};
  bool cannot_open = false; ///< Nothing has been written, and another route may do.
};

struct ended {
  std::uint64_t id;
  std::optional<wire_fault> failure = {};
  plan route = {};
};

/// control_fields.hpp has its encoding.
using control_message =
    std::variant<order, withdraw, ask_paths, paths_told, start, halt, landed, ended>;

} // namespace troupe::copies
