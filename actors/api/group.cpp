// A group's tagged sends and receives.

#include <algorithm>

#include <fmt/format.h>
#include <troupe/group.hpp>

#include "actors/api/posting.hpp"
#include "actors/transport/matcher.hpp"
#include "protocols/cost_model.hpp"

namespace troupe {

void actors::reject_arguments(operation& op) {
  const int size = op.group->members.size;
  if (!has_memory(op))
    reject(op,
           {errc::invalid_argument, fmt::format("the buffer of {} bytes is null", op.where.size)});
  else if (op.rank == any_source)
    reject(op, {errc::invalid_rank, "any_source is not a destination"});
  else
    reject(op, no_such_rank(op.rank, size));
}

actors::fault actors::no_such_rank(int rank, int size) {
  return {errc::invalid_rank,
          fmt::format("there is no rank {}; the group has ranks 0 to {}", rank, size - 1)};
}

std::optional<actors::fault> actors::fault_among(std::vector<int> ranks, int size) {
  std::ranges::sort(ranks);
  for (const int rank : ranks)
    if (rank < 0 || rank >= size)
      return no_such_rank(rank, size);
  if (const auto twice = std::ranges::adjacent_find(ranks); twice != ranks.end())
    return fault{errc::invalid_argument, fmt::format("rank {} is listed twice", *twice)};
  return std::nullopt;
}

namespace {

using actors::attach;
using actors::make_operation;
using actors::posting;
using actors::reject;
using detail::operation;
using type = operation::type;
using shared_state = std::shared_ptr<const detail::group_state>;

template <class Form>
operation* submit_send(operation& op, const send_options& options, Form&& form) {
  op.priority = options.priority;
  actors::set_deadline(op, options.deadline);
  if (!op.group->members.has_rank(op.rank) || !actors::has_memory(op)) [[unlikely]]
    actors::reject_arguments(op);
  else if (actors::await_stream(op, options)) [[likely]]
    form(actors::post_send{&op});
  return &op;
}

/// Makes wildcards of the fields that the group's matcher ignores. Rejects `op` without a matcher.
[[gnu::noinline]] bool fit_to_matcher(operation& op) {
  const std::optional<match_by> by = op.group->by;
  if (!by)
    reject(op, {errc::invalid_setting,
                op.group->owner->settings().origin_of("alloc_default_matching_engine") +
                    " is off; give the group a matcher"});
  if (by == match_by::tag || by == match_by::neither)
    op.rank = any_source;
  if (by == match_by::rank || by == match_by::neither)
    op.tag = op.mask = 0;
  return by.has_value();
}

template <class Form>
operation* submit_receive(operation& op, const recv_options& options, Form&& form) {
  actors::set_deadline(op, options.deadline);
  if ((!op.group->members.has_rank(op.rank) && op.rank != any_source) || !actors::has_memory(op))
      [[unlikely]]
    actors::reject_arguments(op);
  else if ((op.group->by == match_by::rank_and_tag || fit_to_matcher(op)) &&
           actors::await_stream(op, options)) [[likely]]
    form(actors::post_receive{&op});
  return &op;
}

[[gnu::noinline, gnu::flatten]] operation* submit_slowly(operation& receive) {
  return submit_receive(receive, {}, posting{});
}

[[gnu::noinline]] operation* post_recv_slowly(const shared_state& group, int source,
                                              tag_pattern tag, std::span<const std::byte> data) {
  return submit_slowly(make_operation(group, {type::receive, source, tag, data, true, false}));
}

[[gnu::noinline]] operation* post_send_slowly(const shared_state& group, int destination,
                                              std::uint64_t tag, std::span<const std::byte> data) {
  return submit_send(make_operation(group, {type::send, destination, tag, data, false, false}), {},
                     posting{});
}

/// False for the own rank, since the driver `self` lends no memory and would only decline.
bool may_leave_at_once(const detail::group_state& group, int destination) noexcept {
  return group.members.has_rank(destination) && destination != group.rank;
}

template <class Send>
actors::at_once<Send> at_once(const detail::group_state& group, int destination, std::uint64_t tag,
                              std::span<const std::byte> data) noexcept {
  return {group.context, group.members.peer_of(destination),
          Send{actors::send_now{group.context, tag, data}}};
}

bool send_now(const detail::group_state& group, int destination, std::uint64_t tag,
              std::span<const std::byte> data) noexcept {
  return may_leave_at_once(group, destination) && (data.data() != nullptr || data.empty()) &&
         group.owner->ask(at_once<actors::send_now>(group, destination, tag, data));
}

/// Sends what `lane::ask_leased` cannot, after backing out of any lease that this has `entered`.
[[gnu::noinline, gnu::flatten]] operation* send_any(const shared_state& group, int destination,
                                                    std::uint64_t tag,
                                                    std::span<const std::byte> data,
                                                    actors::lane::lease* entered = nullptr) {
  if (entered != nullptr) [[unlikely]]
    group->known->home.back_out(*entered);
  return send_now(*group, destination, tag, data) ? nullptr
                                                  : post_send_slowly(group, destination, tag, data);
}

/// Backs out of any lease that `lane::ask_leased` has `entered`, and posts the receive.
[[gnu::noinline]] operation* submit_declined(operation& receive, actors::lane::lease* entered) {
  if (entered != nullptr)
    receive.group->known->home.back_out(*entered);
  return submit_slowly(receive);
}

} // namespace

group::group(std::shared_ptr<const detail::group_state> state) noexcept
    : state_{std::move(state)}, rank_{state_->rank}, size_{state_->members.size},
      lane_{state_->owner->number()}, is_matched_in_full_{state_->by == match_by::rank_and_tag} {}

peer group::peer_of(int rank) const {
  if (!state_->members.has_rank(rank))
    throw error{errc::invalid_rank, actors::no_such_rank(rank, size_).cause};
  return state_->members.peer_of(rank);
}

// These are flattened, so that a message reaches the driver or the matcher without a call.

[[gnu::flatten]] bool group::send_at_once(int destination, std::uint64_t tag,
                                          std::span<const std::byte> data) const noexcept {
  return send_now(*state_, destination, tag, data);
}

[[gnu::flatten]] operation* group::send_or_post(int destination, std::uint64_t tag,
                                                std::span<const std::byte> data) const {
  const detail::group_state& state = *state_;
  if (!protocols::short_eager::is_tiny(tag, data.size()) || data.data() == nullptr ||
      !may_leave_at_once(state, destination)) [[unlikely]]
    return send_any(state_, destination, tag, data);
  return state.owner->ask_leased(
      at_once<actors::send_tiny>(state, destination, tag, data), static_cast<operation*>(nullptr),
      [&](auto* entered) { return send_any(state_, destination, tag, data, entered); });
}

[[gnu::flatten]] operation* group::post_recv(int source, tag_pattern tag,
                                             std::span<const std::byte> data) const {
  const detail::group_state& state = *state_;
  if (!is_matched_in_full_ || !actors::pool::has_one_of(state_) ||
      data.size() > protocols::least_eager) [[unlikely]]
    return post_recv_slowly(state_, source, tag, data);
  if (data.data() == nullptr) [[unlikely]]
    if (!data.empty())
      return post_recv_slowly(state_, source, tag, data);
  const auto post_from = [&](std::optional<peer> from) {
    detail::engine& owner = *state.owner;
    const std::uint64_t context = state.context;
    operation& op = make_operation(state_, {type::receive, source, tag, data, true, false});
    return owner.ask_leased(actors::receive_now{&op, context, from}, &op,
                            [&](auto* entered) { return submit_declined(op, entered); });
  };
  if (state.members.has_rank(source)) [[likely]]
    return post_from(state.members.peer_of(source));
  return source == any_source ? post_from(std::nullopt)
                              : post_recv_slowly(state_, source, tag, data);
}

[[gnu::flatten]] status group::post_recv_and_wait(int source, std::uint64_t tag,
                                                  std::span<const std::byte> data) const {
  return request{post_recv(source, tag, data)}.wait();
}

operation* group::post_send(int destination, std::uint64_t tag, std::span<const std::byte> data,
                            const send_options& options) const {
  return submit_send(
      make_operation(state_, {type::send, destination, tag, data, options.synchronous, false}),
      options, posting{});
}

operation* group::post_send(int destination, std::uint64_t tag, detail::payload&& data,
                            const send_options& options) const {
  operation& op = make_operation(state_, {type::send, destination, tag, {}, options.synchronous});
  return submit_send(attach(op, std::move(data)), options, posting{});
}

operation* group::post_recv(int source, tag_pattern tag, detail::payload&& data,
                            const recv_options& options) const {
  operation& op = make_operation(state_, {type::receive, source, tag, {}, !options.survive_loss});
  return submit_receive(attach(op, std::move(data)), options, posting{});
}

attempt group::attempt_send(int destination, std::uint64_t tag, detail::payload&& data,
                            const send_options& options) const {
  operation& op = make_operation(state_, {type::send, destination, tag, {}, options.synchronous});
  actors::trying form;
  return form.result(*submit_send(attach(op, std::move(data)), options, form));
}

attempt group::attempt_recv(int source, tag_pattern tag, detail::payload&& data,
                            const recv_options& options) const {
  operation& op = make_operation(state_, {type::receive, source, tag, {}, !options.survive_loss});
  actors::trying form{protocols::lock_mode::recv};
  return form.result(*submit_receive(attach(op, std::move(data)), options, form));
}

operation* group::post_recv_new(int source, tag_pattern tag,
                                std::unique_ptr<detail::holder> container,
                                const recv_options& options) const {
  operation& op =
      make_operation(state_, {type::receive_new, source, tag, {}, !options.survive_loss});
  op.has_container = true;
  op.edit_extras().container = std::move(container);
  op.edit_extras().max_bytes = options.max_bytes;
  return submit_receive(op, options, posting{});
}

operation& actors::submit_receive(operation& op, const recv_options& options) {
  return *troupe::submit_receive(op, options, posting{});
}

bool actors::submit_receive_now(operation& op) {
  lane& home = op.group->known->home;
  bool is_submitted = true;
  troupe::submit_receive(op, {}, [&](post_receive message) {
    if (home.visit(true, [&] { home.deliver_and_settle(op.group->owner->node(), message); }))
      return;
    is_submitted = home.is_served() || home.has_stopped();
    if (is_submitted)
      posting{}(message);
  });
  return is_submitted;
}

} // namespace troupe
