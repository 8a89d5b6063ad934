#include "actors/transport/transfer.hpp"

#include "actors/runtime/packets.hpp"

namespace troupe::actors {

transfer& make_transfer(operation::type kind, const partner& other, std::uint64_t context,
                        tag_pattern tag, detail::placement memory) {
  auto& op =
      make_operation<transfer>(other.group, {kind, other.rank, tag, {memory.base, memory.size}});
  // `release` drops the layout and the group only if the operation has extras.
  if (memory.form != nullptr || (other.group != nullptr && other.group->lifetime != nullptr))
    op.edit_extras();
  op.where.form = std::move(memory.form);
  op.with = other.id;
  op.context = context;
  op.priority = 0;
  op.sent = 0;
  op.add(follow_up::release);
  return op;
}

transfer& make_notice(const partner& other, protocols::item_kind kind, std::uint64_t context,
                      std::uint64_t tag, std::span<const std::byte> body) {
  buffer own = detail::copy_of(body);
  transfer& op =
      make_transfer(operation::type::send, other, context, tag, {own.data(), own.size()});
  op.edit_extras().held = std::move(own);
  op.framed = operation::framing::notice;
  op.strict = true; // So that it never leaves as an eager message.
  op.head.kind = kind;
  op.head.words = {context, tag};
  op.head.size = 0;
  return op;
}

} // namespace troupe::actors
