#include "actors/runtime/operation.hpp"

#include <fmt/format.h>
#include <troupe/options.hpp>

#include "actors/runtime/operation_pool.hpp"

namespace troupe {

using detail::operation;

const operation::extra_fields operation::no_extras{};

void operation::add_extras() {
  if (extras_ == nullptr)
    extras_ = std::make_unique<extra_fields>();
  has_extras = true;
}

void operation::clear_extras() noexcept {
  where.form.reset();
  has_container = false;
  if (has_extras)
    *extras_ = {};
}

std::string actors::describe_tag(const operation& op) {
  if (op.mask == protocols::whole_tag)
    return fmt::format("tag {}", op.tag);
  return op.mask == 0 ? "any tag" : fmt::format("tag {:#x} under mask {:#x}", op.tag, op.mask);
}

std::string operation::describe() const {
  const std::string peer = rank == any_source ? "any rank" : fmt::format("rank {}", rank);
  if (kind == type::close)
    return "close of the node";
  if (kind == type::send)
    return fmt::format("send of {} bytes to {} ({})", where.size, peer,
                       actors::describe_tag(*this));
  return fmt::format("{} {} ({})", kind == type::probe ? "probe of" : "receive from", peer,
                     actors::describe_tag(*this));
}

actors::operation_traits operation::traits() const noexcept {
  if (kind == type::send)
    return {.is_revocable = framed == framing::message,
            .carries_data = true,
            .awaits_peer = framed == framing::message || framed == framing::headed,
            .stages_device_data = framed == framing::message};
  return {.awaits_peer = is_receive(), .fills_memory = is_receive()};
}

std::optional<actors::ordering_domain> operation::domain() const noexcept {
  if (!is_callers() || (!is_tagged_send() && !is_receive()))
    return std::nullopt;
  return actors::ordering_domain{is_receive() ? "receive" : "send", context};
}

operation& operation::duplicate(std::span<const std::byte> memory) const {
  return actors::make_operation(group, {kind, rank, tag, memory});
}

} // namespace troupe
