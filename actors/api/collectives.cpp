// A group's collectives, and the calls about them.

#include <algorithm>

#include <fmt/format.h>

#include "actors/api/derived_groups.hpp"
#include "actors/api/operands.hpp"
#include "actors/api/posting.hpp"
#include "actors/services/collective/operation.hpp"
#include "actors/services/collective/scheduler.hpp"
#include "collectives/algorithm.hpp"
#include "protocols/name_hash.hpp"

namespace troupe {
namespace {

using actors::collective_call;
using actors::collective_operation;
using actors::give_result;
using actors::make_collective;
using detail::operation;

[[gnu::noinline]] void force_algorithm(collective_operation& op, std::string_view name) {
  const std::uint8_t number = collectives::number_of(name);
  const collectives::task sample = collectives::sample_of(op.call.sign);
  if (number != 0 && collectives::algorithms()[number - 1]->cost(sample))
    op.call.sign.algorithm = number;
  else
    actors::note_fault(
        op, {errc::invalid_argument, fmt::format("it has no algorithm {:?}, but only {}", name,
                                                 collectives::algorithm_names(&sample))});
}

[[gnu::noinline]] void give_tag(collective_call& call, std::uint64_t tag) {
  call.role = collective_call::role_kind::tagged;
  call.stream =
      protocols::name_hash({reinterpret_cast<const char*>(&tag), sizeof tag}, call.stream) | 1;
}

[[gnu::noinline]] void wait_for_stream(collective_operation& op, gpu_stream stream,
                                       std::initializer_list<const detail::placement*> data = {}) {
  if (auto why =
          op.extras().awaits == nullptr ? actors::mark_stream(op, stream, data) : std::nullopt)
    actors::note_fault(op, std::move(*why));
}

/// Posts a collective of any kind. Flattened, so that it reaches its driver with no further call.
[[gnu::flatten, gnu::noinline]] collective_operation*
submit_collective(collective_operation& op, const collective_options& options) {
  if (options.stream) [[unlikely]]
    wait_for_stream(op, options.stream);
  if (options.tag) [[unlikely]]
    give_tag(op.call, *options.tag);
  if (!options.algorithm.empty()) [[unlikely]]
    force_algorithm(op, options.algorithm);
  actors::set_deadline(op, options.deadline);
  // One poll after the post lets a rank that only sends, or enters last, finish inside its call.
  actors::posting{}(actors::for_service<actors::collective_scheduler>(op), [&] {
    if (op.call.source == nullptr || op.has_extras)
      return;
    op.call.source->actor.send(actors::poll{});
    op.group->known->progress.note_quick_post();
  });
  return &op;
}

/// As `submit_collective`, for a call whose operands are contiguous and valid. Returns null if the
/// call has ended at once.
[[gnu::always_inline]] inline collective_operation*
run_collective(collective_operation& op, const collective_options& options) {
  constexpr std::uint64_t longest_at_once = 16 << 10;
  using actors::collective_scheduler;
  detail::engine& owner = *op.group->owner;
  bool has_finished = false;
  if (options.stream || options.tag || !options.algorithm.empty() || options.deadline.is_set() ||
      std::max(op.call.input_bytes, op.call.output_bytes) > longest_at_once ||
      !owner.ask(actors::forward_now<collective_scheduler, actors::run_call>{
          op.context, owner.service<collective_scheduler>(), {&op, &has_finished}})) [[unlikely]]
    return submit_collective(op, options);
  if (!has_finished) {
    actors::count_exceptions(op);
    return &op;
  }
  actors::take_back(op);
  return nullptr;
}

/// For operands that the fast path has declined, which may be wrong.
[[gnu::noinline]] void take_slowly(collective_operation& op, const detail::plain_operands& plain) {
  const collective_kind kind = op.call.kind;
  detail::operands given{
      {plain.root, plain.in_counts, plain.out_counts}, kind, plain.has_input, plain.type};
  if (collectives::is_reduction(kind))
    given.how = plain.how;
  given.in = detail::payload_of(plain.in);
  given.out = detail::payload_of(plain.out);
  actors::take_operands(op, given);
}

struct split_choice {
  std::int64_t color;
  std::int64_t key;
};

group group_after_split(const collective_operation& op) {
  const detail::group_state& parent = *op.group;
  const auto* const choices = reinterpret_cast<const split_choice*>(op.call.output);
  std::vector<int> ranks;
  for (int rank = 0; rank < parent.members.size; ++rank)
    if (choices[rank].color == choices[parent.rank].color)
      ranks.push_back(rank);
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return choices[rank].key; });
  std::vector<peer> peers(ranks.size());
  std::ranges::transform(ranks, peers.begin(),
                         [&](int rank) { return parent.members.peer_of(rank); });
  const std::string name =
      fmt::format("{} {} {}", static_cast<std::uint64_t>(parent.owner->known().key),
                  op.call.sequence, choices[parent.rank].color);
  detail::group_state state = actors::subgroup_of(
      parent, std::move(peers), actors::context_within(op.call.stream, name),
      fmt::format("the group that was split with the color {}", choices[parent.rank].color));
  state.lifetime = std::make_shared<char>();
  return actors::group_with_state(std::move(state));
}

/// An operation that asks how a collective would run, and runs none.
collective_operation& make_question(const std::shared_ptr<const detail::group_state>& group,
                                    collective_kind kind, std::uint64_t bytes) {
  const bool exists = static_cast<std::size_t>(kind) < collectives::kind_count;
  collective_operation& op = make_collective(group, exists ? kind : collective_kind::barrier);
  op.call.role = collective_call::role_kind::question;
  if (collectives::carries_data(kind))
    op.call.bytes = op.call.sign.bytes = bytes;
  if (!exists)
    actors::note_fault(op, {errc::invalid_argument,
                            fmt::format("there is no collective {}", static_cast<int>(kind))});
  return op;
}

} // namespace

[[gnu::flatten]] request group::barrier(const collective_options& options) const {
  operation* const op = run_collective(make_collective(state_, collective_kind::barrier), options);
  return op != nullptr ? request{op} : request{result_of(0, 0)};
}

request group::waitall(int root, const collective_options& options) const {
  collective_operation& op = make_collective(state_, collective_kind::waitall, root);
  actors::check_root(op);
  return request{submit_collective(op, options)};
}

[[gnu::noinline]] operation* group::post_collective(detail::operands& with,
                                                    const collective_options& options) const {
  collective_operation& op = make_collective(state_, with.kind, with.root);
  if (options.stream)
    wait_for_stream(op, options.stream, {&with.in.where, &with.out.where});
  actors::take_operands(op, with, options.stream);
  return submit_collective(op, options);
}

template <collective_kind Kind>
[[gnu::flatten]] operation* group::post_plain(const detail::plain_operands& with,
                                              const collective_options& options) const {
  collective_operation& op = make_collective(state_, Kind, with.root);
  if (collectives::has_counts(Kind)
          ? actors::take_counted_operands<Kind>(op, with)
          : (Kind != collective_kind::reduce_scatter || with.in_counts == nullptr) &&
                actors::take_plain_operands<Kind>(op, with)) [[likely]]
    return run_collective(op, options);
  take_slowly(op, with);
  return submit_collective(op, options);
}

// clang-format off
template operation* group::post_plain<collective_kind::broadcast>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::scatter>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::gather>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::allgather>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::alltoall>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::reduce>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::allreduce>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::reduce_scatter>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::scan>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::exscan>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::scatterv>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::gatherv>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::allgatherv>(const detail::plain_operands&, const collective_options&) const;
template operation* group::post_plain<collective_kind::alltoallv>(const detail::plain_operands&, const collective_options&) const;
// clang-format on

owning_request<group> group::split(std::int64_t color, std::int64_t key,
                                   const collective_options& options) const {
  const split_choice mine{color, key};
  collective_operation& op =
      actors::make_exchange(state_, collective_kind::split, std::as_bytes(std::span{&mine, 1}));
  op.add_details().conclude = [&result = give_result(op, *this)](const collective_operation& done) {
    result = group_after_split(done);
  };
  return owning_request<group>{submit_collective(op, options)};
}

owning_request<group> group::split_by_host(const collective_options& options) const {
  return split(static_cast<std::int64_t>(state_->owner->host()), 0, options);
}

request group::load_driver(std::string_view name) const {
  collective_operation& op = make_collective(state_, collective_kind::load_driver);
  actors::collective_extras& more = op.add_details();
  more.driver_name = name;
  try {
    more.maker = std::make_shared<const drivers::collective_maker>(
        drivers::find_collective_driver(name, state_->owner->options(), state_->owner->settings()));
  } catch (const error& failure) {
    actors::note_fault(op, {static_cast<errc>(failure.code().value()), failure.what()});
  }
  return request{submit_collective(op, {})};
}

request group::unload_driver() const {
  return load_driver("none");
}

owning_request<std::string> group::driver_name(const call_options& options) const {
  collective_operation& op = make_question(state_, collective_kind::barrier, 0);
  op.add_details().answer =
      [&result = give_result(op, std::string{})](const collective_plan& /*plan*/,
                                                 const std::string& driver) { result = driver; };
  return owning_request<std::string>{submit_collective(op, {options.deadline})};
}

owning_request<collective_plan> group::plan_for(collective_kind kind, std::uint64_t bytes,
                                                const call_options& options) const {
  collective_operation& op = make_question(state_, kind, bytes);
  op.add_details().answer = [&result = give_result(op, collective_plan{})](
                                const collective_plan& plan, const std::string& /*driver*/) {
    result = plan;
  };
  return owning_request<collective_plan>{submit_collective(op, {options.deadline})};
}

} // namespace troupe
