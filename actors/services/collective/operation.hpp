// The operation of a collective call.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <troupe/buffer.hpp>
#include <troupe/collective_driver.hpp>

#include "actors/runtime/operation_pool.hpp"
#include "actors/runtime/poll_source.hpp"
#include "protocols/collective_header.hpp"
#include "protocols/name_hash.hpp"

namespace troupe::drivers {
struct collective_maker;
} // namespace troupe::drivers

namespace troupe::actors {

struct team_state;
struct collective_operation;
class schedule_actor;

struct collective_call : collective_request {
  enum class role_kind : std::uint8_t {
    ordered,   ///< One of its group's calls without a tag.
    tagged,    ///< One with a tag.
    bootstrap, ///< The team setup's.
    question,  ///< It only asks about the group, and so takes no turn.
  };

  enum class place : std::uint8_t {
    nowhere,
    held,       ///< Until its group is ready.
    draining,   ///< A `load_driver`, until the old driver has finished its calls.
    scheduled,  ///< With a schedule actor.
    driven,     ///< With the driver.
    setting_up, ///< A `load_driver` or a question; neither can be failed here.
  };

  protocols::call_id id() const noexcept { return {stream, sequence}; }

  /// Also sets the fingerprint, so `stream` and `sign` must be final.
  [[gnu::always_inline]] void set_sequence(std::uint64_t number) noexcept {
    sequence = number;
    fingerprint = protocols::fingerprint_of(id(), sign);
  }

  collective_operation* op;
  protocols::signature sign;
  std::uint64_t stream;
  role_kind role;
  std::uint64_t kernel_name = 0; ///< The type and the built-in operator for which `kernel` is.
  reducer::kernel kernel = nullptr;

  // These are the collective scheduler's, even while another actor runs the call.
  place is;
  std::uint32_t age; ///< In ticks of the watchdog.
  team_state* group;
  schedule_actor* runner;
  poll_source* source; ///< The driver's poll source, while the driver has the call.
};

/// The parts that most collectives do without.
struct collective_extras {
  std::unique_ptr<detail::holder> input_owner;
  buffer packed_input;                ///< For a layout that is not contiguous.
  std::function<void()> pack_input;   ///< If that must wait for a stream.
  buffer packed_output;               ///< It is unpacked at the end.
  std::span<std::byte> staged_output; ///< Replaces `packed_output` for a GPU.
  /// Owns `staged_output`. The operation's own GPU task serves the input until the call ends.
  std::shared_ptr<drivers::gpu_task> output_task;
  /// If the call runs in a device's memory: one of its operands, whose shape suits all the others.
  std::optional<detail::placement> on_device;
  std::unique_ptr<detail::user_operator> function;
  std::string thrown;      ///< By that function.
  std::string driver_name; ///< As it was typed.
  std::shared_ptr<const drivers::collective_maker> maker;
  std::function<void(const collective_plan& plan, const std::string& driver)> answer;
  std::function<void(const collective_operation& op)> conclude; ///< Makes the result, on success.
};

struct collective_operation : operation {
  std::string describe() const override;
  operation_traits traits() const noexcept override {
    return {.is_collective = true, .starts_when_failed = true};
  }
  std::optional<ordering_domain> domain() const noexcept override;
  bool poll_directly() noexcept override;
  void clear_extras() noexcept override {
    details.reset();
    operation::clear_extras();
  }

  /// Whether its output is what this rank gives, as at the root of a broadcast.
  bool gives_output() const noexcept {
    return call.kind == collective_kind::broadcast && group->rank == call.root;
  }

  /// `details`, made if there are none.
  collective_extras& add_details() {
    edit_extras();
    if (details == nullptr)
      details = std::make_unique<collective_extras>();
    return *details;
  }

  collective_call call = {};
  std::unique_ptr<collective_extras> details;
  std::vector<std::uint64_t> offset_room; ///< Holds the call's offsets. Later calls reuse it.
};

inline collective_operation& collective_of(protocols::queued& queued) noexcept {
  return static_cast<collective_operation&>(queued);
}

/// The stream of the calls without a tag, for the group with that context.
constexpr std::uint64_t untagged_stream_of(std::uint64_t context) noexcept {
  return context + 1;
}

inline std::uint64_t bootstrap_stream_of(const detail::group_state& group) noexcept {
  return protocols::name_hash("bootstrap", untagged_stream_of(group.context));
}

/// A call without a tag, and without data so far.
inline collective_operation&
make_collective(const std::shared_ptr<const detail::group_state>& group, collective_kind kind,
                int root = 0) {
  auto& op = make_operation<collective_operation>(group);
  collective_call& call = op.call;
  call.op = &op;
  call.kind = kind;
  call.root = root;
  call.bytes = call.input_bytes = call.output_bytes = 0;
  call.input = call.output = nullptr;
  call.input_offsets = {};
  call.output_offsets = {};
  call.combine.type = {};
  call.sign = {.kind = kind, .root = root};
  call.stream = untagged_stream_of(group->context);
  call.role = collective_call::role_kind::ordered;
  call.source = nullptr;
  return op;
}

/// A call that gathers every rank's `mine` in its `extras().held`.
collective_operation& make_exchange(const std::shared_ptr<const detail::group_state>& group,
                                    collective_kind kind, std::span<const std::byte> mine);

} // namespace troupe::actors
