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
using detail::operation;

/// Fails an operation that no actor has seen.
[[gnu::cold]] void reject(operation& op, actors::fault why) {
  actors::note_fault(op, std::move(why));
  op.stage = operation::phase::finished;
  op.done = true;
}

[[gnu::cold]] void reject_arguments(operation& op) {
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

[[gnu::always_inline]] inline void attach(operation& op, detail::payload&& data) {
  op.where.base = data.where.base;
  op.where.size = data.where.size;
  op.detachable = data.detachable;
  if (data.where.form != nullptr) [[unlikely]]
    op.where.form = std::move(data.where.form);
  if (data.owner != nullptr) [[unlikely]]
    op.elaborate().owner = std::move(data.owner);
}

/// Checks `op`, and hands it to the node actor in a `Message`.
template <class Message>
[[gnu::always_inline]] inline request submit(operation& op, deadline limit) {
  constexpr bool needs_rank = std::same_as<Message, actors::post_send>;
  if (limit.when() != deadline{}.when()) [[unlikely]]
    op.elaborate().deadline = limit.when();
  if ((!op.group->members.has_rank(op.rank) && (needs_rank || op.rank != any_source)) ||
      (op.where.base == nullptr && op.where.size != 0 && op.where.form == nullptr)) [[unlikely]]
    reject_arguments(op);
  else if (!op.group->owner->post(Message{&op})) [[unlikely]]
    reject(op, actors::node_closed());
  return detail::access::adopt(op);
}

[[gnu::always_inline]] inline request submit_receive(operation& op, tag_pattern tag,
                                                     const recv_options& options) {
  op.tag = tag.bits & tag.mask;
  op.mask = tag.mask;
  op.strict = !options.survive_loss;
  return submit<actors::post_receive>(op, options.deadline);
}

request submit_collective(operation& op, const collective_options& options) {
  ++op.context;
  op.bytes = op.where.size;
  return submit<actors::post_collective>(op, options.deadline);
}

/// Why `in` cannot be reduced into `out`, if it cannot.
std::optional<std::string> unfit_input(const detail::placement& in, const detail::placement& out) {
  if (in.size != out.size)
    return fmt::format("the input has {} bytes, but the output has {}", in.size, out.size);
  if (in.base == nullptr && in.size != 0)
    return "the input is null";
  const auto [low, high] = std::minmax(in.base, out.base, std::less{});
  if (low != high && std::less{}(high, low + in.size))
    return "the input and the output overlap without being the same";
  return std::nullopt;
}

} // namespace

group::group(std::shared_ptr<const detail::group_state> state) noexcept
    : state_{std::move(state)}, rank_{state_->rank}, size_{state_->members.size} {}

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

request group::post_send(int destination, std::uint64_t tag, detail::payload&& data,
                         const send_options& options) const {
  operation& op = make_operation(state_, operation::type::send, destination, tag);
  attach(op, std::move(data));
  op.bytes = op.where.size;
  op.priority = options.priority;
  op.strict = options.synchronous;
  return submit<actors::post_send>(op, options.deadline);
}

request group::post_recv(int source, tag_pattern tag, detail::payload&& data,
                         const recv_options& options) const {
  operation& op = make_operation(state_, operation::type::receive, source, 0);
  attach(op, std::move(data));
  return submit_receive(op, tag, options);
}

request group::post_recv_new(int source, tag_pattern tag, std::unique_ptr<detail::holder> container,
                             const recv_options& options) const {
  operation& op = make_operation(state_, operation::type::receive_new, source, 0);
  op.elaborate().owner = std::move(container);
  op.more.max_bytes = options.max_bytes;
  return submit_receive(op, tag, options);
}

request group::probe(int source, tag_pattern tag, const recv_options& options) const {
  return submit_receive(make_operation(state_, operation::type::probe, source, 0), tag, options);
}

request group::barrier(const collective_options& options) const {
  operation& op = make_operation(state_, operation::type::barrier, any_source, 0);
  op.more.input = nullptr;
  return submit_collective(op, options);
}

request group::post_allreduce(const detail::payload* in, detail::payload&& out,
                              detail::element_type type, reduction how,
                              const collective_options& options) const {
  operation& op = make_operation(state_, operation::type::allreduce, any_source, 0);
  attach(op, std::move(out));
  op.detachable = op.detachable && (in == nullptr || in->detachable);
  op.more.input = in != nullptr ? in->where.base : op.where.base;
  op.more.kernel = collectives::kernel_for(type, how);
  auto problem = in != nullptr ? unfit_input(in->where, op.where) : std::nullopt;
  if (op.more.kernel == nullptr)
    problem = fmt::format("there is no reduction {}", static_cast<int>(how));
  if (!problem)
    return submit_collective(op, options);
  reject(op, {errc::invalid_argument, std::move(*problem)});
  return detail::access::adopt(op);
}

} // namespace troupe
