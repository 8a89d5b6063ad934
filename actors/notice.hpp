#pragma once

#include "actors/one_sided/errands.hpp"
#include "actors/operation_pool.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {

/// An operation that sends one item, with a copy of `body` and `more`, in line with the messages.
inline operation& make_notice(const std::shared_ptr<const detail::group_state>& group, int rank,
                              const protocols::item_header& header, const void* body,
                              std::span<const std::byte> more = {}) {
  buffer whole{header.body_bytes + more.size()};
  std::memcpy(whole.data(), body, header.body_bytes);
  protocols::copy_bytes(whole.data() + header.body_bytes, more.data(), more.size());
  operation& op =
      make_operation(group, {operation::type::notice, rank, header.tag_or_value, whole});
  op.context = header.context_or_id;
  op.priority = 0;
  op.strict = true;
  op.elaborate().item = header.kind;
  op.more.held = std::move(whole);
  return op;
}

/// A notice between the engines of two nodes, for which nobody waits.
inline operation& make_word(peer to, const protocols::item_header& header, const void* body) {
  operation& op = make_notice(group_of(to), 0, header, body);
  op.add(follow_up::release);
  op.more.serves = true;
  return op;
}

} // namespace troupe::actors
