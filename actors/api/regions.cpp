// Regions, and accesses to them.

#include <thread>

#include <fmt/format.h>
#include <sodium.h>
#include <troupe/group.hpp>

#include "actors/api/handlers.hpp"
#include "actors/api/posting.hpp"
#include "actors/services/copy/copy_service.hpp"
#include "actors/services/rma/operation.hpp"
#include "actors/services/rma/rma_service.hpp"
#include "drivers/copies/memories.hpp"
#include "drivers/copies/open_file.hpp"

namespace troupe {
namespace {

using actors::rma_operation;
using detail::operation;
using protocols::region_terms;
using shared_group = std::shared_ptr<const detail::group_state>;

[[gnu::cold, gnu::noinline]] void reject_access(rma_operation& op, const region_key& key,
                                                std::optional<errc> why) {
  if (!actors::has_memory(op))
    actors::reject_arguments(op);
  else if (op.rank == any_source)
    actors::reject(op, {errc::invalid_key, "the key's owner is not in this group"});
  else
    actors::reject(
        op, protocols::refused_access(why.value_or(errc::invalid_key), op.offset, key.bytes));
}

/// A bad access stops here, before any driver can see it.
template <class Form>
operation* submit_access(rma_operation& op, const region_key& key, std::uint64_t offset,
                         time_limit limit, Form&& form) {
  const protocols::membership& members = op.group->members;
  const auto why = protocols::check_access(key.bytes, key.terms, rma_operation::right_for(op.what),
                                           offset, op.bytes);
  const int rank = members.contains(key.owner) ? members.rank_of(key.owner) : any_source;

  op.rank = rank;
  op.region = key.secret;
  op.offset = offset;
  actors::set_deadline(op, limit);
  if (why || rank == any_source || !actors::has_memory(op)) [[unlikely]]
    reject_access(op, key, why);
  else
    form(actors::for_service<actors::rma_service>(op));
  return &op;
}

template <class Form>
operation* submit_copy(rma_operation& op, const region_key& key, std::uint64_t offset,
                       const access_options& options, Form&& form) {
  op.handler = 0;
  if (!options.signal.text().empty())
    actors::name_handler(op, options.signal);
  return actors::await_stream(op, options.stream, {&op.where})
             ? submit_access(op, key, offset, options.deadline, form)
             : &op;
}

rma_operation& make_copy(const shared_group& group, bool writes, std::span<const std::byte> data,
                         const access_options& options) {
  rma_operation& op =
      actors::make_rma(group, writes ? rma_operation::action::put : rma_operation::action::get, 0,
                       options.tag, data);
  op.detachable = false;
  return op;
}

rma_operation& make_atomic(const shared_group& group, rma_operation::action what,
                           std::uint64_t operand, std::uint64_t expected = 0,
                           std::uint64_t bytes = sizeof(std::uint64_t)) {
  rma_operation& op = actors::make_rma(group, what);
  op.bytes = bytes;
  op.handler = 0;
  op.operand = operand;
  op.expected = expected;
  return op;
}

template <class Form>
rma_operation& submit_flush(const shared_group& group, int rank, const wait_options& options,
                            Form&& form) {
  rma_operation& op = actors::make_rma(group, rma_operation::action::flush, rank);
  actors::set_deadline(op, options.deadline);
  if (group->members.has_rank(rank)) [[likely]]
    form(actors::for_service<actors::rma_service>(op));
  else
    actors::reject_arguments(op);
  return op;
}

template <class Access>
[[gnu::always_inline]] inline bool access_at_once(const detail::group_state& group, peer owner,
                                                  const Access& access) noexcept {
  return group.owner->ask(actors::at_once<Access, actors::rma_service>{
      group.context, owner, access, group.owner->service<actors::rma_service>()});
}

/// The origin checks the access against the region. Here it is checked against the key, which may
/// say less.
template <class Access>
[[gnu::always_inline]] inline bool access_at_once(const detail::group_state& group,
                                                  const region_key& key,
                                                  const Access& access) noexcept {
  return group.members.contains(key.owner) &&
         !protocols::check_access(key.bytes, key.terms, rma_operation::right_for(access.what),
                                  access.offset, access.bytes()) &&
         access_at_once(group, key.owner, access);
}

template <rma_operation::action What>
[[gnu::always_inline]] inline bool copy_at_once(const detail::group_state& group,
                                                const region_key& key, std::uint64_t offset,
                                                std::span<const std::byte> data) noexcept {
  return std::in_range<decltype(detail::early_result::bytes)>(data.size()) &&
         (data.data() != nullptr || data.empty()) &&
         access_at_once(group, key, actors::bare_copy<What>{key.secret, offset, data});
}

[[gnu::noinline]] operation* post_atomic(const shared_group& group, const region_key& key,
                                         const actors::bare_atomic& access, time_limit limit) {
  return submit_access(
      make_atomic(group, access.what, access.operand, access.expected, access.word_bytes), key,
      access.offset, limit, actors::posting{});
}

/// What the key of a region says, besides its size.
std::uint64_t terms_of(const rma_operation& op, std::uint64_t allowed) {
  const detail::backing* const behind = detail::backing_of(op.where);
  const copies::memory_id memory = op.group->owner->known().memories->locate(op.where);
  std::uint64_t terms = allowed << region_terms::copy_shift |
                        static_cast<std::uint64_t>(memory.kind) << region_terms::kind_shift |
                        std::uint64_t{memory.index} << region_terms::index_shift;
  if (behind != nullptr && behind->is_for_copies_only())
    return terms | (behind->objects ? region_terms::objects : 0);
  if (allowed == (region_terms::read | region_terms::write) && op.where.form == nullptr)
    terms |= region_terms::atomic | reinterpret_cast<std::uintptr_t>(op.where.base) % 8
                                        << region_terms::phase_shift;
  return terms | allowed;
}

} // namespace

region group::post_region(detail::payload&& memory, rights allowed, bool is_writable) const {
  auto terms = static_cast<std::uint64_t>(allowed);
  std::uint64_t secret = 0;
  ::randombytes_buf(&secret, sizeof secret);
  rma_operation& op =
      actors::attach(actors::make_rma(state_, rma_operation::action::expose), std::move(memory));
  request exposure{&op};
  const bool is_valid =
      terms >= region_terms::read && terms <= (region_terms::read | region_terms::write);
  const detail::backing* const behind = detail::backing_of(op.where);
  const drivers::open_file* const file = behind != nullptr ? behind->file.get() : nullptr;
  op.region = secret;
  op.terms = terms = terms_of(op, terms);
  // A peer may ask for this node's paths before any copy has started here.
  if (behind != nullptr && behind->gpu != nullptr)
    state_->owner->post_to<actors::copy_service>(actors::gpu_seen{behind->gpu});
  const region_key key{state_->members.peer_of(rank_), secret, op.where.size, terms};
  if (!actors::has_memory(op))
    actors::reject_arguments(op);
  else if (!is_valid || (!is_writable && allowed != rights::read))
    actors::reject(
        op, {errc::invalid_argument, "the rights are none, or let constant memory be written"});
  else if (file != nullptr && ((allowed != rights::read && !file->writable) ||
                               (allowed != rights::write && !file->readable)))
    actors::reject(op, {errc::not_permitted,
                        fmt::format("the file {:?} was opened with fewer rights", file->path)});
  else if (!state_->known->home.post_now(state_->owner->node(),
                                         actors::for_service<actors::rma_service>(op)))
    actors::reject_closed(op);
  if (op.is_done())
    exposure.wait();
  return {key, std::move(exposure)};
}

// The forms that can end at once are flattened, so that an access to mapped memory makes no call.

[[gnu::flatten]] bool group::put_at_once(const region_key& key, std::uint64_t offset,
                                         std::span<const std::byte> data) const noexcept {
  return copy_at_once<rma_operation::action::put>(*state_, key, offset, data);
}

[[gnu::flatten]] bool group::get_at_once(const region_key& key, std::uint64_t offset,
                                         std::span<const std::byte> data) const noexcept {
  return copy_at_once<rma_operation::action::get>(*state_, key, offset, data);
}

[[gnu::flatten]] bool group::update_at_once(const region_key& key,
                                            detail::region_update change) const noexcept {
  return state_->members.contains(key.owner) && (key.terms & region_terms::atomic) != 0 &&
         access_at_once(*state_, key.owner, actors::bare_update{key.secret, change});
}

operation* group::post_access(bool writes, const region_key& key, std::uint64_t offset,
                              std::span<const std::byte> data,
                              const access_options& options) const {
  return submit_copy(make_copy(state_, writes, data, options), key, offset, options,
                     actors::posting{});
}

operation* group::post_access(bool writes, const region_key& key, std::uint64_t offset,
                              detail::payload&& data, const access_options& options) const {
  rma_operation& op = actors::attach(make_copy(state_, writes, {}, options), std::move(data));
  return submit_copy(op, key, offset, options, actors::posting{});
}

attempt group::attempt_access(bool writes, const region_key& key, std::uint64_t offset,
                              detail::payload&& data, const access_options& options) const {
  rma_operation& op = actors::attach(make_copy(state_, writes, {}, options), std::move(data));
  actors::trying form;
  return form.result(*submit_copy(op, key, offset, options, form));
}

[[gnu::flatten]] atomic_request group::fetch_add(const region_key& key, std::uint64_t offset,
                                                 std::uint64_t amount,
                                                 const wait_options& options) const {
  std::uint64_t found = 0;
  const auto access = [&] {
    return actors::bare_atomic{
        rma_operation::action::fetch_add, key.secret, offset, amount, 0, &found};
  };
  return access_at_once(*state_, key, access())
             ? atomic_request{result_of(found, sizeof found)}
             : atomic_request{post_atomic(state_, key, access(), options.deadline)};
}

[[gnu::flatten]] atomic_request group::compare_swap(const region_key& key, std::uint64_t offset,
                                                    std::uint64_t expected, std::uint64_t desired,
                                                    const wait_options& options) const {
  std::uint64_t found = 0;
  const auto access = [&] {
    return actors::bare_atomic{
        rma_operation::action::compare_swap, key.secret, offset, desired, expected, &found};
  };
  return access_at_once(*state_, key, access())
             ? atomic_request{result_of(found, sizeof found)}
             : atomic_request{post_atomic(state_, key, access(), options.deadline)};
}

atomic_request group::post_typed(const region_key& key, std::uint64_t offset,
                                 const detail::typed_atomic& what,
                                 const wait_options& options) const {
  using action = rma_operation::action;
  std::uint64_t found = 0;
  const actors::bare_atomic access{what.expected ? action::compare_swap : action::fetch_add,
                                   key.secret,
                                   offset,
                                   what.operand,
                                   what.expected.value_or(actors::atomic_code(what.type, what.how)),
                                   &found,
                                   what.type.size};
  if (!what.expected && !actors::is_atomic_code(access.expected, access.word_bytes)) {
    rma_operation& op = make_atomic(state_, access.what, 0, access.expected);
    actors::reject(op, {errc::invalid_argument, "there is no such operator for its type"});
    return atomic_request{&op};
  }
  return access_at_once(*state_, key, access)
             ? atomic_request{result_of(found, what.type.size)}
             : atomic_request{post_atomic(state_, key, access, options.deadline)};
}

basic_attempt<atomic_request> group::try_fetch_add(const region_key& key, std::uint64_t offset,
                                                   std::uint64_t amount,
                                                   const wait_options& options) const {
  actors::trying form;
  return form.result<atomic_request>(
      *submit_access(make_atomic(state_, rma_operation::action::fetch_add, amount), key, offset,
                     options.deadline, form));
}

basic_attempt<atomic_request> group::try_compare_swap(const region_key& key, std::uint64_t offset,
                                                      std::uint64_t expected, std::uint64_t desired,
                                                      const wait_options& options) const {
  actors::trying form;
  return form.result<atomic_request>(
      *submit_access(make_atomic(state_, rma_operation::action::compare_swap, desired, expected),
                     key, offset, options.deadline, form));
}

[[gnu::flatten]] bool group::flush_at_once(int rank) const noexcept {
  const protocols::membership& members = state_->members;
  return members.has_rank(rank) &&
         access_at_once(*state_, members.peer_of(rank), actors::bare_flush{});
}

operation* group::post_flush(int rank, const wait_options& options) const {
  rma_operation& op = submit_flush(state_, rank, options, actors::posting{});
  // Its caller may be polling for a write of a rank that waits for this processor.
  if (op.is_done() && state_->known->progress.is_crowded())
    std::this_thread::yield();
  return &op;
}

attempt group::try_flush(int rank, const wait_options& options) const {
  actors::trying form;
  return form.result(submit_flush(state_, rank, options, form));
}

request group::flush(const wait_options& options) const {
  rma_operation& op = actors::make_rma(state_, rma_operation::action::flush);
  actors::set_deadline(op, options.deadline);
  actors::posting{}(actors::for_service<actors::rma_service>(op));
  return request{&op};
}

} // namespace troupe
