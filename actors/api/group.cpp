#include <algorithm>
#include <array>
#include <cstring>

#include <fmt/format.h>
#include <sodium.h>
#include <troupe/group.hpp>

#include "actors/completion.hpp"
#include "actors/engine.hpp"
#include "actors/operation_pool.hpp"

namespace troupe {
namespace {

using actors::make_operation;
using actors::reject;
using detail::operation;
using type = operation::type;

[[gnu::cold, gnu::noinline]] void reject_closed(operation& op) {
  reject(op, actors::node_closed());
}

[[gnu::cold, gnu::noinline]] void reject_arguments(operation& op) {
  const int size = op.group->members.size;
  if (op.where.base == nullptr && op.where.form == nullptr && op.where.size != 0)
    reject(op,
           {errc::invalid_argument, fmt::format("the buffer of {} bytes is null", op.where.size)});
  else if (op.rank == any_source)
    reject(op, {errc::invalid_rank, "any_source is not a destination"});
  else
    reject(op, {errc::invalid_rank, fmt::format("there is no rank {}; the group has ranks 0 to {}",
                                                op.rank, size - 1)});
}

/// Gives `op` what a span cannot say of its memory.
void attach(operation& op, detail::payload&& data) {
  op.detachable = data.detachable;
  if (data.where.form != nullptr || data.owner != nullptr)
    op.elaborate().owner = std::move(data.owner);
  op.where = std::move(data.where);
}

/// Hands `op` to the node actor in a `Message`.
template <class Message>
operation* post(operation& op, deadline limit) {
  if (limit.when() != deadline{}.when()) [[unlikely]]
    op.elaborate().deadline = limit.when();
  if (!op.group->owner->post(Message{&op})) [[unlikely]]
    reject_closed(op);
  return &op;
}

/// Checks a send or a receive, and posts it.
template <class Message>
operation* submit(operation& op, deadline limit) {
  constexpr bool needs_rank = std::same_as<Message, actors::post_send>;
  if ((op.group->members.has_rank(op.rank) || (!needs_rank && op.rank == any_source)) &&
      (op.where.base != nullptr || op.where.size == 0 || op.where.form != nullptr)) [[likely]]
    return post<Message>(op, limit);
  reject_arguments(op);
  return &op;
}

operation* submit_send(operation& op, const send_options& options) {
  op.priority = options.priority;
  return submit<actors::post_send>(op, options.deadline);
}

operation* submit_collective(operation& op, const collective_options& options) {
  ++op.context;
  op.bytes = op.where.size;
  return post<actors::post_collective>(op, options.deadline);
}

/// Why `in` cannot be reduced into `out`, if it cannot.
std::optional<std::string> unfit(const detail::placement& in, const detail::placement& out) {
  if (in.size != out.size)
    return fmt::format("the input has {} bytes, but the output has {}", in.size, out.size);
  if ((in.base == nullptr || out.base == nullptr) && in.size != 0)
    return "a buffer is null";
  const auto [low, high] = std::minmax(in.base, out.base, std::less{});
  if (low != high && std::less{}(high, low + in.size))
    return "the input and the output overlap without being the same";
  return std::nullopt;
}

} // namespace

group::group(std::shared_ptr<const detail::group_state> state) noexcept
    : state_{std::move(state)}, rank_{state_->rank}, size_{state_->members.size} {}

peer group::peer_of(int rank) const {
  if (!state_->members.has_rank(rank))
    throw error{errc::invalid_rank,
                fmt::format("there is no rank {}; the group has ranks 0 to {}", rank, size_ - 1)};
  return state_->members.peer_of(rank);
}

group group::scope(std::string_view name) const {
  // The hash must be the same in every process, which those of std and Abseil need not be.
  std::array<unsigned char, crypto_shorthash_KEYBYTES> key{};
  std::memcpy(key.data(), &state_->context, sizeof state_->context);
  detail::group_state scoped = *state_;
  ::crypto_shorthash(reinterpret_cast<unsigned char*>(&scoped.context),
                     reinterpret_cast<const unsigned char*>(name.data()), name.size(), key.data());
  scoped.context &= ~std::uint64_t{1};
  return group{std::make_shared<const detail::group_state>(std::move(scoped))};
}

// The two plain forms are flattened, so that a message reaches the driver without a call.

[[gnu::flatten]] operation* group::post_send(int destination, std::uint64_t tag,
                                             std::span<const std::byte> data,
                                             const send_options& options) const {
  return submit_send(
      make_operation(state_, {type::send, destination, tag, data, options.synchronous, false}),
      options);
}

[[gnu::flatten]] operation* group::post_recv(int source, tag_pattern tag,
                                             std::span<const std::byte> data,
                                             const recv_options& options) const {
  return submit<actors::post_receive>(
      make_operation(state_, {type::receive, source, tag, data, !options.survive_loss, false}),
      options.deadline);
}

operation* group::post_send(int destination, std::uint64_t tag, detail::payload&& data,
                            const send_options& options) const {
  operation& op = make_operation(state_, {type::send, destination, tag, {}, options.synchronous});
  attach(op, std::move(data));
  op.bytes = op.where.size;
  return submit_send(op, options);
}

operation* group::post_recv(int source, tag_pattern tag, detail::payload&& data,
                            const recv_options& options) const {
  operation& op = make_operation(state_, {type::receive, source, tag, {}, !options.survive_loss});
  attach(op, std::move(data));
  return submit<actors::post_receive>(op, options.deadline);
}

operation* group::post_recv_new(int source, tag_pattern tag,
                                std::unique_ptr<detail::holder> container,
                                const recv_options& options) const {
  operation& op =
      make_operation(state_, {type::receive_new, source, tag, {}, !options.survive_loss});
  op.elaborate().owner = std::move(container);
  op.more.max_bytes = options.max_bytes;
  return submit<actors::post_receive>(op, options.deadline);
}

request group::probe(int source, tag_pattern tag, const recv_options& options) const {
  operation& op = make_operation(state_, {type::probe, source, tag, {}, !options.survive_loss});
  return request{submit<actors::post_receive>(op, options.deadline)};
}

request group::barrier(const collective_options& options) const {
  operation& op = make_operation(state_, {type::barrier});
  op.more.input = nullptr;
  return request{submit_collective(op, options)};
}

operation* group::post_allreduce(const detail::payload* in, detail::payload&& out,
                                 detail::element_type type, reduction how,
                                 const collective_options& options) const {
  operation& op = make_operation(state_, {operation::type::allreduce});
  attach(op, std::move(out));
  op.detachable = op.detachable && (in == nullptr || in->detachable);
  op.more.input = in != nullptr ? in->where.base : op.where.base;
  op.more.kernel = collectives::kernel_for(type, how);
  auto problem = unfit(in != nullptr ? in->where : op.where, op.where);
  if (op.more.kernel == nullptr)
    problem = fmt::format("there is no reduction {}", static_cast<int>(how));
  // It is posted all the same, so that it takes its turn and fails on the other ranks too.
  if (problem)
    actors::note_fault(op, {errc::invalid_argument, std::move(*problem)});
  return submit_collective(op, options);
}

} // namespace troupe
