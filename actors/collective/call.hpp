// What an operation has when it is a collective.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <troupe/buffer.hpp>
#include <troupe/collective_driver.hpp>

#include "protocols/call_word.hpp"

namespace troupe::detail {
struct operation;
} // namespace troupe::detail

namespace troupe::drivers {
struct collective_maker;
} // namespace troupe::drivers

namespace troupe::actors {

struct assembly;
class schedule_actor;

struct collective_call : collective_request {
  enum class part : std::uint8_t {
    ordered,  ///< One of its group's calls without a tag.
    tagged,   ///< One with a tag.
    meeting,  ///< The convener's.
    question, ///< It only asks about the group, and so takes no turn.
  };

  enum class place : std::uint8_t {
    nowhere,
    held,      ///< Until its group is ready.
    draining,  ///< A load, until the driver has finished its calls.
    scheduled, ///< With a schedule actor.
    driven,    ///< With the driver.
    convening, ///< A load, while the ranks start the new driver.
  };

  protocols::call_id id() const noexcept { return {stream, sequence}; }

  detail::operation* op;
  protocols::signature sign;
  std::uint64_t stream;
  std::uint64_t input_bytes;
  std::uint64_t output_bytes;
  part role;

  // These are the conductor's, even while another actor runs the call.
  place is;
  std::uint32_t age; ///< In patrols.
  assembly* group;
  schedule_actor* runner;
};

/// Gives up a reference to an operation.
struct releaser {
  void operator()(detail::operation* op) const noexcept;
};

/// The parts that most collectives do without.
struct collective_extras {
  std::unique_ptr<detail::holder> input_owner;
  buffer packed_input;                    ///< For a layout that is not contiguous.
  std::function<void()> pack_input;       ///< If that must wait for a stream.
  buffer packed_output;                   ///< Likewise. It is unpacked at the end.
  std::vector<std::uint64_t> offsets;     ///< Of the blocks, if counts have been given.
  std::vector<std::uint64_t> out_offsets; ///< For the output of an alltoallv.
  std::unique_ptr<detail::user_operator> function;
  std::string thrown;      ///< By that function.
  std::string driver_name; ///< As it was typed.
  std::shared_ptr<const drivers::collective_maker> maker;
  std::function<void(const collective_plan& plan, const std::string& driver)> answer;
  std::function<void(const detail::operation& op)> conclude; ///< Makes the result, on success.
  std::vector<std::unique_ptr<detail::operation, releaser>> parts; ///< A multicast's sends.
};

} // namespace troupe::actors
