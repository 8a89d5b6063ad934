#include "actors/services/collective/operation.hpp"

#include <thread>

#include <fmt/format.h>

#include "actors/transport/environment.hpp"
#include "collectives/float_modes.hpp"
#include "collectives/signature.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {

std::string collective_operation::describe() const {
  if (call.role == collective_call::role_kind::question)
    return "question about the group's collectives";
  if (call.kind == collective_kind::load_driver)
    return fmt::format("load of the collective driver {:?}", details->driver_name);
  return collectives::describe(call.sign);
}

std::optional<ordering_domain> collective_operation::domain() const noexcept {
  if (call.role != collective_call::role_kind::ordered &&
      call.role != collective_call::role_kind::tagged)
    return std::nullopt;
  return ordering_domain{"collective", call.stream};
}

[[gnu::flatten]] bool collective_operation::poll_directly() noexcept {
  using modes = collectives::default_float_modes;
  modes::are_checked = collectives::is_reduction(call.kind) && modes::hold();
  const environment& known = *group->known;
  bool is_driven = false;
  const auto poll_driver = [&](int rounds) {
    is_driven = call.source != nullptr;
    while (call.source != nullptr) {
      call.source->actor.send(actors::poll{});
      if (--rounds == 0 || !known.home.settle())
        break;
    }
  };
  bool is_done = known.progress.poll_directly(*this, poll_driver);
  // Where ranks take turns on a processor, a turn that finds nothing should be short. So the first
  // few look at the driver alone. A longer call has several steps, which belong in one turn.
  constexpr std::uint64_t longest_in_one_step = 1024;
  constexpr int short_turns = 3;
  const bool takes_short_turns = known.progress.is_crowded() && call.bytes <= longest_in_one_step;
  for (int left = takes_short_turns ? short_turns : 0;
       left != 0 && !is_done && std::exchange(is_driven, false); --left) {
    std::this_thread::yield();
    is_done = known.progress.poll_directly(*this, poll_driver);
  }
  modes::are_checked = false;
  return is_done;
}

collective_operation& make_exchange(const std::shared_ptr<const detail::group_state>& group,
                                    collective_kind kind, std::span<const std::byte> mine) {
  collective_operation& op = make_collective(group, kind);
  buffer& all = op.edit_extras().held =
      buffer{mine.size() * static_cast<std::size_t>(group->members.size)};
  std::byte* const own = all.data() + mine.size() * static_cast<std::size_t>(group->rank);
  protocols::copy_bytes(own, mine.data(), mine.size());
  op.call.input = own;
  op.call.output = all.data();
  op.call.bytes = op.call.sign.bytes = op.call.input_bytes = mine.size();
  op.call.output_bytes = all.size();
  return op;
}

} // namespace troupe::actors
