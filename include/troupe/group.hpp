// Messages, collectives, remote memory and copies among a set of ranks. See docs/messages.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <troupe/active.hpp>
#include <troupe/attempt.hpp>
#include <troupe/collective.hpp>
#include <troupe/copy.hpp>
#include <troupe/options.hpp>
#include <troupe/ownership.hpp>
#include <troupe/peer.hpp>
#include <troupe/region.hpp>
#include <troupe/request.hpp>
#include <troupe/spawn.hpp>

namespace troupe {

class claim_request;
class lane;
class matcher;
struct claimed_message;
struct consensus;
struct damage_report;
struct survivors;

namespace detail {

struct group_state;

/// Data that no request would own.
template <class Data>
concept lent = !owned_range<Data>;

} // namespace detail

/// Ranks that exchange tagged messages and take part in collectives. A cheap handle that any
/// thread may use.
///
/// Data is a contiguous range of plain values, or a layout. An lvalue or a view is
/// borrowed until the request completes; an rvalue container is owned by the request. A bad
/// argument fails the request.
class group {
public:
  /// This node's rank, from 0.
  int rank() const noexcept { return rank_; }

  /// The number of ranks.
  int size() const noexcept { return size_; }

  /// The identity of a rank. Throws `errc::invalid_rank`.
  peer peer_of(int rank) const;

  /// The identities of all ranks, in order.
  std::vector<peer> peers() const;

  /// The same ranks with tags and collectives of their own, so that two libraries cannot receive
  /// each other's messages. Equal names give the same scope on every rank. It is not collective.
  group scope(std::string_view name) const;

  /// The same group, named `text` in errors and in reports of stalls.
  group named(std::string text) const;

  /// The same group, whose state is freed once no handle or request is left, as a split's is. Call
  /// it before the group's first collective, and never make a group of the same name again.
  group one_off() const;

  /// The same ranks on `home`, which is a lane of this node. Nothing matches across lanes.
  group on(const lane& home) const;

  /// The scope of the matcher's name, with queues of its own on this group's lane.
  group with(const matcher& matching) const;

  /// Sends `data`. Completes when the buffer may be reused.
  template <readable Data>
  request_for<Data> send(int destination, std::uint64_t tag, Data&& data,
                         const send_options& options = {}) const {
    if constexpr (!detail::owned_range<Data>)
      if (const auto bytes = detail::lent_block<Data>(data);
          bytes && !options.synchronous && !options.stream) {
        if (detail::callers_memory<Data> && !options.deadline.is_set() && options.priority == 0) {
          detail::operation* const posted = send_or_post(destination, tag, *bytes);
          return posted == nullptr ? ended<Data>(tag, bytes->size()) : request_for<Data>{posted};
        }
        if (send_at_once(destination, tag, *bytes))
          return ended<Data>(tag, bytes->size());
      }
    return request_for<Data>{
        post_send(destination, tag, detail::argument_of(std::forward<Data>(data)), options)};
  }

  /// Receives the oldest message that fits `source` and `tag` into `data`. A longer message fills
  /// the buffer and fails the receive with `errc::truncated`.
  template <writable Data>
  request_for<Data> recv(int source, tag_pattern tag, Data&& data,
                         const recv_options& options = {}) const {
    if constexpr (detail::callers_memory<Data>)
      if (const auto bytes = detail::lent_block<Data>(data);
          bytes && !options.deadline.is_set() && !options.survive_loss && !options.stream)
        return request_for<Data>{post_recv(source, tag, *bytes)};
    return request_for<Data>{
        post_recv(source, tag, detail::payload_of(std::forward<Data>(data)), options)};
  }

  /// As `recv(source, tag, data).wait()`, in fewer instructions for an array.
  template <writable Data>
  status recv_wait(int source, tag_pattern tag, Data&& data) const {
    if constexpr (detail::callers_memory<Data>)
      if (const auto bytes = detail::lent_block<Data>(data); bytes && tag.mask == ~std::uint64_t{0})
        return post_recv_and_wait(source, tag.bits, *bytes);
    return recv(source, tag, std::forward<Data>(data)).wait();
  }

  /// Receives a message of unknown size into a new container; `take()` returns it.
  template <detail::owned_range Container = std::vector<std::byte>>
  owning_request<Container> recv_new(int source, tag_pattern tag,
                                     const recv_options& options = {}) const {
    return owning_request<Container>{
        post_recv_new(source, tag, std::make_unique<detail::growing_holder<Container>>(), options)};
  }

  /// Completes, with its status, when a message that fits is waiting. The message stays.
  request probe(int source, tag_pattern tag, const recv_options& options = {}) const;

  /// The status of a message that fits and is waiting, after one poll. A handler of another lane
  /// gets nothing while this lane is busy. Throws `troupe::error`.
  std::optional<status> try_probe(int source, tag_pattern tag) const;

  /// As `probe`, but sets the message aside, so that no other thread's receive can take it.
  claim_request claim(int source, tag_pattern tag, const recv_options& options = {}) const;

  /// As `try_probe`, but sets the message aside, as `claim` does.
  std::optional<claimed_message> try_claim(int source, tag_pattern tag) const;

  /// Sends `data` to each of `recipients`, who receive it as if by a `send`. A long message is
  /// relayed by their engines. Completes when the buffer may be reused, and cannot be cancelled.
  template <readable Data>
  request_for<Data> multicast(const std::vector<int>& recipients, std::uint64_t tag, Data&& data,
                              const multicast_options& options = {}) const {
    return request_for<Data>{
        post_multicast(recipients, tag, detail::payload_of(std::forward<Data>(data)), options)};
  }

  // Collectives; see docs/collectives.md. Ranks start a group's collectives in the same order.
  // Blocks lie in the order of their ranks. A buffer that only the root uses may be empty
  // elsewhere.

  /// Completes once every rank has entered.
  request barrier(const collective_options& options = {}) const;

  /// Completes on `root` once every rank has entered. The others do not wait.
  request waitall(int root, const collective_options& options = {}) const;

  /// Copies the root's `data` to that of all others.
  template <writable Data>
  request_for<Data> broadcast(int root, Data&& data, const collective_options& options = {}) const {
    return collect<collective_kind::broadcast>({root}, detail::in_place{}, std::forward<Data>(data),
                                               options);
  }

  /// Gives each rank its block of the root's `in`.
  template <readable In, writable Out>
  requires detail::alike<In, Out> request_for<Out, In>
  scatter(int root, In&& in, Out&& out, const collective_options& options = {})
  const {
    return collect<collective_kind::scatter>({root}, std::forward<In>(in), std::forward<Out>(out),
                                             options);
  }

  /// As `scatter`, with blocks of `sizes`, which only the root needs.
  template <readable In, writable Out>
  requires detail::alike<In, Out> request_for<Out, In>
  scatterv(int root, In&& in, const counts& sizes, Out&& out,
           const collective_options& options = {})
  const {
    return collect<collective_kind::scatterv>({root, &sizes}, std::forward<In>(in),
                                              std::forward<Out>(out), options);
  }

  /// Puts each rank's `in` in its block of the root's `out`.
  template <readable In, writable Out>
  requires detail::alike<In, Out> request_for<Out, In>
  gather(int root, In&& in, Out&& out, const collective_options& options = {})
  const {
    return collect<collective_kind::gather>({root}, std::forward<In>(in), std::forward<Out>(out),
                                            options);
  }

  /// As `gather`, with blocks of `sizes`, which only the root needs.
  template <readable In, writable Out>
  requires detail::alike<In, Out> request_for<Out, In>
  gatherv(int root, In&& in, Out&& out, const counts& sizes, const collective_options& options = {})
  const {
    return collect<collective_kind::gatherv>({root, nullptr, &sizes}, std::forward<In>(in),
                                             std::forward<Out>(out), options);
  }

  /// Puts each rank's `in` in its block of every `out`.
  template <readable In, writable Out>
  requires detail::alike<In, Out> request_for<Out, In>
  allgather(In&& in, Out&& out, const collective_options& options = {})
  const {
    return collect<collective_kind::allgather>({}, std::forward<In>(in), std::forward<Out>(out),
                                               options);
  }

  /// As the other `allgather`, when each rank has its own block in `data` already.
  template <writable Data>
  request_for<Data> allgather(Data&& data, const collective_options& options = {}) const {
    return collect<collective_kind::allgather>({}, detail::in_place{}, std::forward<Data>(data),
                                               options);
  }

  /// As `allgather`, with blocks of `sizes`.
  template <readable In, writable Out>
  requires detail::alike<In, Out> request_for<Out, In>
  allgatherv(In&& in, Out&& out, const counts& sizes, const collective_options& options = {})
  const {
    return collect<collective_kind::allgatherv>({0, nullptr, &sizes}, std::forward<In>(in),
                                                std::forward<Out>(out), options);
  }

  /// Puts block j of rank i's `in` in block i of rank j's `out`.
  template <readable In, writable Out>
  requires detail::alike<In, Out> request_for<Out, In>
  alltoall(In&& in, Out&& out, const collective_options& options = {})
  const {
    return collect<collective_kind::alltoall>({}, std::forward<In>(in), std::forward<Out>(out),
                                              options);
  }

  /// As the other `alltoall`, in place.
  template <writable Data>
  request_for<Data> alltoall(Data&& data, const collective_options& options = {}) const {
    return collect<collective_kind::alltoall>({}, detail::in_place{}, std::forward<Data>(data),
                                              options);
  }

  /// As `alltoall`, with blocks of the given sizes.
  template <readable In, writable Out>
  requires detail::alike<In, Out> request_for<Out, In>
  alltoallv(In&& in, const counts& in_sizes, Out&& out, const counts& out_sizes,
            const collective_options& options = {})
  const {
    return collect<collective_kind::alltoallv>({0, &in_sizes, &out_sizes}, std::forward<In>(in),
                                               std::forward<Out>(out), options);
  }

  /// Writes to each element of the root's `out` the reduction of that of every `in`.
  template <readable In, writable Out, class Operator>
  requires detail::reduces<Operator, In, Out> request_for<Out, In>
  reduce(int root, In&& in, Out&& out, Operator how, const collective_options& options = {})
  const {
    return collect<collective_kind::reduce>({root}, std::forward<In>(in), std::forward<Out>(out),
                                            options, std::move(how));
  }

  /// As the other `reduce`, in place. Only the root's `data` changes.
  template <writable Data, detail::reduces<Data> Operator>
  request_for<Data> reduce(int root, Data&& data, Operator how,
                           const collective_options& options = {}) const {
    return collect<collective_kind::reduce>({root}, detail::in_place{}, std::forward<Data>(data),
                                            options, std::move(how));
  }

  /// As `reduce`, to the `out` of every rank.
  template <readable In, writable Out, class Operator>
  requires detail::reduces<Operator, In, Out> request_for<Out, In>
  allreduce(In&& in, Out&& out, Operator how, const collective_options& options = {})
  const {
    return collect<collective_kind::allreduce>({}, std::forward<In>(in), std::forward<Out>(out),
                                               options, std::move(how));
  }

  /// As the other `allreduce`, in place.
  template <writable Data, detail::reduces<Data> Operator>
  request_for<Data> allreduce(Data&& data, Operator how,
                              const collective_options& options = {}) const {
    return collect<collective_kind::allreduce>({}, detail::in_place{}, std::forward<Data>(data),
                                               options, std::move(how));
  }

  /// Gives each rank its block of the reduction.
  template <readable In, writable Out, class Operator>
  requires detail::reduces<Operator, In, Out> request_for<Out, In>
  reduce_scatter(In&& in, Out&& out, Operator how, const collective_options& options = {})
  const {
    return collect<collective_kind::reduce_scatter>(
        {}, std::forward<In>(in), std::forward<Out>(out), options, std::move(how));
  }

  /// As the other `reduce_scatter`, with blocks of `sizes`.
  template <readable In, writable Out, class Operator>
  requires detail::reduces<Operator, In, Out> request_for<Out, In>
  reduce_scatter(In&& in, const counts& sizes, Out&& out, Operator how,
                 const collective_options& options = {})
  const {
    return collect<collective_kind::reduce_scatter>(
        {0, &sizes}, std::forward<In>(in), std::forward<Out>(out), options, std::move(how));
  }

  /// Gives each rank the reduction over the ranks up to and including itself.
  template <readable In, writable Out, class Operator>
  requires detail::reduces<Operator, In, Out> request_for<Out, In>
  scan(In&& in, Out&& out, Operator how, const collective_options& options = {})
  const {
    return collect<collective_kind::scan>({}, std::forward<In>(in), std::forward<Out>(out), options,
                                          std::move(how));
  }

  /// As the other `scan`, in place.
  template <writable Data, detail::reduces<Data> Operator>
  request_for<Data> scan(Data&& data, Operator how, const collective_options& options = {}) const {
    return collect<collective_kind::scan>({}, detail::in_place{}, std::forward<Data>(data), options,
                                          std::move(how));
  }

  /// Gives each rank the reduction over the ranks before it. The `out` of rank 0 is left alone.
  template <readable In, writable Out, class Operator>
  requires detail::reduces<Operator, In, Out> request_for<Out, In>
  exscan(In&& in, Out&& out, Operator how, const collective_options& options = {})
  const {
    return collect<collective_kind::exscan>({}, std::forward<In>(in), std::forward<Out>(out),
                                            options, std::move(how));
  }

  /// As the other `exscan`, in place.
  template <writable Data, detail::reduces<Data> Operator>
  request_for<Data> exscan(Data&& data, Operator how,
                           const collective_options& options = {}) const {
    return collect<collective_kind::exscan>({}, detail::in_place{}, std::forward<Data>(data),
                                            options, std::move(how));
  }

  // Further groups. Each has tags and collectives of its own.

  /// The group of the ranks that give the same `color`, in the order of their `key`s and then of
  /// their ranks here. It is collective.
  owning_request<group> split(std::int64_t color, std::int64_t key = 0,
                              const collective_options& options = {}) const;

  /// The group of the ranks on this host. It is collective.
  owning_request<group> split_by_host(const collective_options& options = {}) const;

  /// Has every message and collective of this group fail with `errc::revoked`, pending or later, on
  /// every rank. Any one rank may call it, and it does not wait. See docs/failures.md.
  void revoke() const;

  /// Revokes this group on this rank once `parent` is revoked, even by a rank that has never made
  /// this group. It suits a library's own `scope` of its caller's group.
  void revoke_with(const group& parent) const;

  /// Agrees with the ranks that are left on the bitwise AND of their `flags`, even if more are lost
  /// meanwhile. Every rank makes its calls in the same order. It works on a group that has been
  /// revoked.
  owning_request<consensus> agree(std::uint64_t flags, const wait_options& options = {}) const;

  /// Revokes this group, and agrees with the ranks that are left on a group of just them, even if
  /// more are lost meanwhile. Every rank that is left must call it.
  owning_request<survivors> shrink(const wait_options& options = {}) const;

  /// What this node knows of the group's failures. Completes once at least `least_lost` ranks are
  /// lost, or the group is revoked. It is not collective, and dropping the request cancels it.
  owning_request<damage_report> damage(std::size_t least_lost = 0) const;

  /// The group of `ranks`, in that order. Only those ranks call it, with the same list and name,
  /// and none waits. Throws `troupe::error`.
  group subgroup(const std::vector<int>& ranks, std::string_view name = {}) const;

  // Other jobs; see docs/spawning.md. These are collective, block, and throw `troupe::error`. Only
  // the root's other arguments count. Each returns a group of both sides.

  /// Has the root's launcher start `programs` as a new job, whose ranks must call
  /// `node::join_parents`. They follow this group's ranks.
  group spawn(const std::vector<program>& programs, int root = 0) const;

  /// Waits for a group to `connect` to the root's port. Its ranks follow this group's.
  group accept(const port& at, int root = 0, const wait_options& options = {}) const;

  /// Waits until the port with that name accepts this group, whose ranks then come last.
  group connect(std::string_view port_name, int root = 0, const wait_options& options = {}) const;

  /// Joins two groups whose roots can talk already, through `swap`. Exactly one side passes
  /// `is_first`, and its ranks come first.
  group merge(const root_exchange& swap, bool is_first, int root = 0) const;

  // Collective drivers; see docs/collective-drivers.md.

  /// Has the driver `name` serve this group from now on. It is collective, and waits for the calls
  /// that the previous driver has. If loading fails, the previous driver stays.
  request load_driver(std::string_view name) const;

  /// Leaves the group without a driver. It is collective, as `load_driver` is.
  request unload_driver() const;

  /// The name of the group's driver, or "none". Like `plan_for`, it is not collective, but waits
  /// until every rank has made one of these two calls or a collective.
  owning_request<std::string> driver_name(const call_options& options = {}) const;

  /// How the group would run such a call, where `bytes` is as in `collective_request`.
  owning_request<collective_plan> plan_for(collective_kind kind, std::uint64_t bytes,
                                           const call_options& options = {}) const;

  // Active messages; see docs/one-sided.md. A handler stays until the node closes. It must not
  // block. `settings` may have `zero_copy_am`. Registering a name twice throws `errc::name_taken`.

  /// Has `function` called, on a thread that polls the lane, with each message to `name`.
  void on_active(handler_name name, std::function<void(const active_message&)> function,
                 const setting_values& settings = {}) const;

  /// Signals `target` with each message to `name`.
  void on_active(handler_name name, const completion& target,
                 const setting_values& settings = {}) const;

  /// Sends `actor` each message to `name`, as `(int32_t source, uint64_t tag, troupe::buffer
  /// data)`. This needs <troupe/actors.hpp>.
  template <class Handle>
  requires requires(const Handle& actor) { actor.address(); }
  void on_active(handler_name name, const Handle& actor, const setting_values& settings = {}) const;

  /// Has `function` called with each remote call to `name`.
  void on_rpc(handler_name name, std::function<void(rpc&)> function) const;

  /// Sends `data` to a handler, and completes when the buffer may be reused. Fails with
  /// `errc::unknown_name` if the destination has none of that name yet.
  template <readable Data>
  request_for<Data> send_active(int destination, handler_name name, std::uint64_t tag, Data&& data,
                                const wait_options& options = {}) const {
    return request_for<Data>{post_active(destination, name, tag,
                                         detail::argument_of(std::forward<Data>(data)), options)};
  }

  /// Calls a handler of `on_rpc` with a copy of `header`, and sends `body` to the buffer that
  /// the handler passes to `rpc::receive`.
  template <readable Data>
  request_for<Data> send_rpc(int destination, handler_name name, std::uint64_t tag,
                             const const_layout& header, Data&& body,
                             const wait_options& options = {}) const {
    return request_for<Data>{post_rpc(destination, name, tag, header,
                                      detail::payload_of(std::forward<Data>(body)), options)};
  }

  // Remote memory. Offsets count bytes. A key's owner must be in the group.

  /// Opens `memory` to all who get its key, on this group's lane. Throws `troupe::error`.
  template <readable Data>
  requires detail::lent<Data> region expose(Data&& memory, rights allowed = writable<Data>
                                                                                ? rights::read_write
                                                                                : rights::read)
  const {
    return post_region(detail::payload_of(std::forward<Data>(memory)), allowed, writable<Data>);
  }

  /// Opens a file to peers, with no more rights than it was opened with. Only copies reach it.
  region expose(const file& content, rights allowed = rights::read) const {
    return post_region({detail::placement_of(content), nullptr, false}, allowed, true);
  }

  /// Opens objects that need serialising to peers.
  template <class T>
  region expose(const objects<T>& values, rights allowed = rights::read_write) const {
    return post_region({detail::placement_of(values), nullptr, false}, allowed, true);
  }

  /// Writes `data` to a region. Completes when the buffer may be reused; see `flush`.
  template <readable Data>
  request_for<Data> put(const region_key& key, std::uint64_t offset, Data&& data,
                        const access_options& options = {}) const {
    if constexpr (!detail::owned_range<Data>)
      if (const auto bytes = detail::lent_block<Data>(data);
          bytes && is_bare(options) && put_at_once(key, offset, *bytes))
        return ended<Data>(options.tag, bytes->size());
    return request_for<Data>{
        post_access(true, key, offset, detail::argument_of(std::forward<Data>(data)), options)};
  }

  /// Fills `data` from a region.
  template <writable Data>
  request_for<Data> get(const region_key& key, std::uint64_t offset, Data&& data,
                        const access_options& options = {}) const {
    if constexpr (!detail::owned_range<Data>)
      if (const auto bytes = detail::lent_block<Data>(data);
          bytes && is_bare(options) && get_at_once(key, offset, *bytes))
        return ended<Data>(options.tag, bytes->size());
    return request_for<Data>{
        post_access(false, key, offset, detail::argument_of(std::forward<Data>(data)), options)};
  }

  /// Adds `amount` to a word of 64 bits, atomically.
  atomic_request fetch_add(const region_key& key, std::uint64_t offset, std::uint64_t amount,
                           const wait_options& options = {}) const;

  /// Replaces a word of 64 bits with `desired` if it is `expected`, atomically.
  atomic_request compare_swap(const region_key& key, std::uint64_t offset, std::uint64_t expected,
                              std::uint64_t desired, const wait_options& options = {}) const;

  // Atomics on a number of any size, whose type is always spelt out: `fetch_and_op<float>`.

  /// Replaces the number with its reduction with `operand`, atomically.
  template <reducible T>
  typed_atomic_request<T> fetch_and_op(const region_key& key, std::uint64_t offset,
                                       std::type_identity_t<T> operand, reduction how,
                                       const wait_options& options = {}) const {
    return typed_atomic_request<T>{post_typed(
        key, offset, {detail::element_type_of<T>, detail::word_of(operand), how}, options)};
  }

  /// Replaces the number with `desired`, atomically.
  template <reducible T>
  typed_atomic_request<T> exchange(const region_key& key, std::uint64_t offset,
                                   std::type_identity_t<T> desired,
                                   const wait_options& options = {}) const {
    return typed_atomic_request<T>{
        post_typed(key, offset, {detail::element_type_of<T>, detail::word_of(desired)}, options)};
  }

  /// Replaces the number with `desired` if it has the bits of `expected`, atomically.
  template <reducible T>
  typed_atomic_request<T>
  compare_swap(const region_key& key, std::uint64_t offset, std::type_identity_t<T> expected,
               std::type_identity_t<T> desired, const wait_options& options = {}) const {
    return typed_atomic_request<T>{post_typed(
        key, offset,
        {detail::element_type_of<T>, detail::word_of(desired), {}, detail::word_of(expected)},
        options)};
  }

  /// Calls `change(std::span<std::byte>)` with all of a region, if this lane has it mapped and is
  /// idle, and returns whether it has. The key needs both rights. `change` runs inside the engine,
  /// so it must not block or call Troupe. It returns the bytes written, which count as a put's.
  template <class Change>
  requires std::is_nothrow_invocable_r_v<std::uint64_t, const Change&, std::span<std::byte>>
  bool try_update(const region_key& key, const Change& change) const noexcept {
    return update_at_once(
        key, {&change, [](const void* own, std::span<std::byte> memory) noexcept -> std::uint64_t {
                return (*static_cast<const Change*>(own))(memory);
              }});
  }

  /// Completes when this lane's earlier accesses to `rank` have taken effect.
  request flush(int rank, const wait_options& options = {}) const {
    return flush_at_once(rank) ? request{result_of(0, 0)} : request{post_flush(rank, options)};
  }

  /// As the other `flush`, for every peer.
  request flush(const wait_options& options = {}) const;

  // Planned copies; see docs/copies.md. Each end is a `view`, or data as for a message. Their
  // shapes must be equal, unless one has a single dimension and as many elements.

  /// Copies by the cheapest route. Completes when the destination has it all.
  template <class From, class To>
  requires detail::copyable<From, To> request_for<To, From> copy(From&& from, To&& to,
                                                                 const copy_options& options = {})
  const {
    detail::copy_end source{std::forward<From>(from)};
    return request_for<To, From>{
        post_copy({&source}, detail::copy_end{std::forward<To>(to)}, options)};
  }

  /// As the other `copy`, but combines each element with the one that is there.
  template <class From, class To>
  requires detail::copyable<From, To> && reducible<detail::copy_element_t<To>> request_for<To, From>
  copy(From&& from, To&& to, reduction how, const copy_options& options = {})
  const {
    detail::copy_end source{std::forward<From>(from)};
    return request_for<To, From>{
        post_copy({&source, {}, how, detail::element_type_of<detail::copy_element_t<To>>},
                  detail::copy_end{std::forward<To>(to)}, options)};
  }

  /// Gives every element of `to` the same value.
  template <detail::copy_destination To>
  requires std::is_trivially_copyable_v<detail::copy_element_t<To>> request_for<To>
  fill(To&& to, const detail::copy_element_t<To>& element, const copy_options& options = {})
  const {
    static_assert(sizeof element <= max_fill_bytes);
    return request_for<To>{post_copy({nullptr, std::as_bytes(std::span{&element, 1})},
                                     detail::copy_end{std::forward<To>(to)}, options)};
  }

  /// The route that such a copy would take. Nothing moves.
  template <class From, class To>
  requires detail::copyable<From, To> && detail::lent<From> && detail::lent<To>
      owning_request<copy_plan> plan_copy(From&& from, To&& to, std::optional<reduction> how = {})
  const {
    detail::copy_end source{std::forward<From>(from)};
    return owning_request<copy_plan>{
        post_copy({&source, {}, how, detail::element_type_of<detail::copy_element_t<To>>, true},
                  detail::copy_end{std::forward<To>(to)}, {})};
  }

  // The try forms, which answer `retry` where the others would add to a backlog. They own no
  // buffer, and throw what has failed at once.

  /// Tries `send`.
  template <readable Data>
  requires detail::lent<Data> attempt try_send(int destination, std::uint64_t tag, Data&& data,
                                               const send_options& options = {})
  const { return attempt_send(destination, tag, detail::payload_of(data), options); }

  /// Tries `recv`.
  template <writable Data>
  requires detail::lent<Data> attempt try_recv(int source, tag_pattern tag, Data&& data,
                                               const recv_options& options = {})
  const { return attempt_recv(source, tag, detail::payload_of(data), options); }

  /// Tries `send_active`.
  template <readable Data>
  requires detail::lent<Data> attempt try_send_active(int destination, handler_name name,
                                                      std::uint64_t tag, Data&& data,
                                                      const wait_options& options = {})
  const { return attempt_active(destination, name, tag, detail::payload_of(data), options); }

  /// Tries `send_rpc`.
  template <readable Data>
  requires detail::lent<Data> attempt try_send_rpc(int destination, handler_name name,
                                                   std::uint64_t tag, const const_layout& header,
                                                   Data&& body, const wait_options& options = {})
  const { return attempt_rpc(destination, name, tag, header, detail::payload_of(body), options); }

  /// Tries `put`.
  template <readable Data>
  requires detail::lent<Data> attempt try_put(const region_key& key, std::uint64_t offset,
                                              Data&& data, const access_options& options = {})
  const { return attempt_access(true, key, offset, detail::payload_of(data), options); }

  /// Tries `get`.
  template <writable Data>
  requires detail::lent<Data> attempt try_get(const region_key& key, std::uint64_t offset,
                                              Data&& data, const access_options& options = {})
  const { return attempt_access(false, key, offset, detail::payload_of(data), options); }

  /// Tries `fetch_add`.
  basic_attempt<atomic_request> try_fetch_add(const region_key& key, std::uint64_t offset,
                                              std::uint64_t amount,
                                              const wait_options& options = {}) const;

  /// Tries `compare_swap`.
  basic_attempt<atomic_request> try_compare_swap(const region_key& key, std::uint64_t offset,
                                                 std::uint64_t expected, std::uint64_t desired,
                                                 const wait_options& options = {}) const;

  /// Tries `flush`.
  attempt try_flush(int rank, const wait_options& options = {}) const;

private:
  friend detail::access;

  explicit group(std::shared_ptr<const detail::group_state> state) noexcept;

  // These five need no operation. If they cannot finish now they do nothing, and return false.
  bool send_at_once(int destination, std::uint64_t tag,
                    std::span<const std::byte> data) const noexcept;
  bool put_at_once(const region_key& key, std::uint64_t offset,
                   std::span<const std::byte> data) const noexcept;
  bool get_at_once(const region_key& key, std::uint64_t offset,
                   std::span<const std::byte> data) const noexcept;
  bool update_at_once(const region_key& key, detail::region_update change) const noexcept;
  bool flush_at_once(int rank) const noexcept;

  /// Null if the message has left at once. As one call, it spares the caller keeping its arguments.
  detail::operation* send_or_post(int destination, std::uint64_t tag,
                                  std::span<const std::byte> data) const;

  static bool is_bare(const access_options& options) noexcept {
    return options.signal.text().empty() && !options.stream;
  }

  detail::early_result result_of(std::uint64_t tag, std::size_t bytes,
                                 bool is_detachable = true) const noexcept {
    return {tag, static_cast<std::uint32_t>(bytes), rank_, is_detachable ? lane_ : 0,
            detail::early_result::news::untold};
  }

  template <class Data>
  request_for<Data> ended(std::uint64_t tag, std::size_t bytes) const noexcept {
    return request_for<Data>{result_of(tag, bytes, !detail::callers_memory<Data>)};
  }

  detail::operation* post_send(int destination, std::uint64_t tag, std::span<const std::byte> data,
                               const send_options& options) const;
  detail::operation* post_flush(int rank, const wait_options& options) const;
  detail::operation* post_recv(int source, tag_pattern tag, std::span<const std::byte> data) const;
  status post_recv_and_wait(int source, std::uint64_t tag, std::span<const std::byte> data) const;
  detail::operation* post_send(int destination, std::uint64_t tag, detail::payload&& data,
                               const send_options& options) const;
  detail::operation* post_recv(int source, tag_pattern tag, detail::payload&& data,
                               const recv_options& options) const;
  detail::operation* post_recv_new(int source, tag_pattern tag,
                                   std::unique_ptr<detail::holder> container,
                                   const recv_options& options) const;
  detail::operation* post_multicast(const std::vector<int>& recipients, std::uint64_t tag,
                                    detail::payload&& data, const multicast_options& options) const;
  detail::operation* post_collective(detail::operands& with,
                                     const collective_options& options) const;

  /// Returns null if the call has succeeded already.
  template <collective_kind Kind>
  detail::operation* post_plain(const detail::plain_operands& with,
                                const collective_options& options) const;

  template <collective_kind Kind, class In, class Out, class Operator = std::nullopt_t>
  request_for<Out, In> collect(detail::arrangement places, In&& in, Out&& out,
                               const collective_options& options,
                               Operator how = std::nullopt) const {
    using element = std::conditional_t<std::same_as<detail::element_t<Out>, std::byte>,
                                       detail::element_t<In>, detail::element_t<Out>>;
    constexpr bool has_input = !std::same_as<In, detail::in_place>;
    const detail::builtin_operator builtin = detail::builtin_in<element>(how);
    if constexpr (plain_view<Out> && (plain_view<In> || !has_input) &&
                  detail::may_be_builtin<Operator, element>) {
      if (builtin.how || std::same_as<Operator, std::nullopt_t>) {
        detail::plain_operands with{detail::bytes_of(out),
                                    detail::bytes_of(out),
                                    builtin.type,
                                    places.root,
                                    builtin.how.value_or(reduction{}),
                                    has_input,
                                    places.in_counts,
                                    places.out_counts};
        if constexpr (has_input)
          with.in = detail::bytes_of(in);
        if (detail::operation* const op = post_plain<Kind>(with, options))
          return request_for<Out, In>{op};
        return request_for<Out, In>{result_of(0, 0, false)};
      }
    }
    detail::operands with{places, Kind, has_input, builtin.type, builtin.how};
    with.function = detail::function_in<element>(std::move(how));
    if constexpr (has_input)
      with.in = detail::payload_of(std::forward<In>(in));
    with.out = detail::payload_of(std::forward<Out>(out));
    return request_for<Out, In>{post_collective(with, options)};
  }

  detail::operation* post_active(int destination, handler_name name, std::uint64_t tag,
                                 std::span<const std::byte> data,
                                 const wait_options& options) const;
  detail::operation* post_active(int destination, handler_name name, std::uint64_t tag,
                                 detail::payload&& data, const wait_options& options) const;
  detail::operation* post_rpc(int destination, handler_name name, std::uint64_t tag,
                              const const_layout& header, detail::payload&& body,
                              const wait_options& options) const;
  region post_region(detail::payload&& memory, rights allowed, bool is_writable) const;
  detail::operation* post_access(bool writes, const region_key& key, std::uint64_t offset,
                                 std::span<const std::byte> data,
                                 const access_options& options) const;
  detail::operation* post_access(bool writes, const region_key& key, std::uint64_t offset,
                                 detail::payload&& data, const access_options& options) const;
  atomic_request post_typed(const region_key& key, std::uint64_t offset,
                            const detail::typed_atomic& what, const wait_options& options) const;
  detail::operation* post_copy(const detail::copy_work& work, detail::copy_end&& to,
                               const copy_options& options) const;

  attempt attempt_send(int destination, std::uint64_t tag, detail::payload&& data,
                       const send_options& options) const;
  attempt attempt_recv(int source, tag_pattern tag, detail::payload&& data,
                       const recv_options& options) const;
  attempt attempt_active(int destination, handler_name name, std::uint64_t tag,
                         detail::payload&& data, const wait_options& options) const;
  attempt attempt_rpc(int destination, handler_name name, std::uint64_t tag,
                      const const_layout& header, detail::payload&& body,
                      const wait_options& options) const;
  attempt attempt_access(bool writes, const region_key& key, std::uint64_t offset,
                         detail::payload&& data, const access_options& options) const;

  std::shared_ptr<const detail::group_state> state_;
  int rank_;
  int size_;
  std::uint32_t lane_;      ///< As in `early_result`.
  bool is_matched_in_full_; ///< By both rank and tag.
};

/// A message that has been set aside. It stays until its one `recv`, or until the node closes.
struct claimed_message {
  status envelope; ///< Its source, tag and size.
  group holder;    ///< Its only message is this one.

  /// As `group::recv`.
  template <writable Data>
  request_for<Data> recv(Data&& data) const {
    return holder.recv(envelope.source, envelope.tag, std::forward<Data>(data));
  }
};

/// A `group::claim` in flight. Dropping an unfinished one cancels it.
class TROUPE_NODISCARD claim_request : public request {
public:
  /// Waits, and returns the message.
  claimed_message take() { return {wait(), holder_}; }

  /// As for any request, but gives what `take` does.
  auto operator co_await() & noexcept { return detail::awaiter<claim_request&>{*this}; }
  auto operator co_await() && noexcept { return detail::awaiter<claim_request>{std::move(*this)}; }

  /// As `request::then`. The handler takes the message: `on_done(claimed_message)`.
  template <class Self, class OnDone, class OnError, class Request = claim_request>
  void then(Self self, OnDone on_done, OnError on_error) && {
    detail::continuation<Request>::attach(std::move(*this), self, std::move(on_done),
                                          std::move(on_error));
  }

private:
  friend class group;

  claim_request(detail::operation* operation, group holder) noexcept
      : request{operation}, holder_{std::move(holder)} {}

  group holder_;
};

/// What `group::agree` gives. It is the same on all ranks that are left.
struct consensus {
  std::uint64_t flags = 0;    ///< The bitwise AND of all that were given.
  std::vector<int> lost = {}; ///< The ranks that were lost before they could contribute.
};

/// What `group::damage` gives. Other ranks may know more, or less.
struct damage_report {
  /// In the order in which this node has heard of them. A rank that closes its node is not lost.
  std::vector<int> lost = {};
  bool is_revoked = false;
};

/// What `group::shrink` gives. It is the same on all ranks of the new group.
struct survivors {
  group ranks;                ///< In their old order.
  std::vector<int> lost = {}; ///< The others, by their old ranks.
  /// The last of the old group's collectives that has succeeded on all of `ranks`, or 0.
  /// Collectives without a tag are numbered from 1.
  std::uint64_t last_completed = 0;
};

} // namespace troupe
