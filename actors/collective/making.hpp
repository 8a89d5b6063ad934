// Fresh operations for collectives.
#pragma once

#include "actors/operation_pool.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {

/// A call without a tag, and without data so far.
inline operation& make_collective(const std::shared_ptr<const detail::group_state>& group,
                                  collective_kind kind, int root = 0) {
  operation& op = make_operation(group, {operation::type::collective});
  collective_call& call = op.call;
  call.op = &op;
  call.kind = kind;
  call.root = root;
  call.bytes = call.input_bytes = call.output_bytes = 0;
  call.input = call.output = nullptr;
  call.combine.type = {};
  call.sign = {.kind = kind, .root = root};
  call.stream = group->context + 1;
  call.role = collective_call::part::ordered;
  return op;
}

/// One that gathers every rank's `mine` in its `more.held`.
inline operation& make_exchange(const std::shared_ptr<const detail::group_state>& group,
                                collective_kind kind, std::span<const std::byte> mine) {
  operation& op = make_collective(group, kind);
  buffer& all = op.elaborate().held =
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
