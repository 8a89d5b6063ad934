#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <troupe/active.hpp>
#include <troupe/attempt.hpp>
#include <troupe/options.hpp>
#include <troupe/ownership.hpp>
#include <troupe/peer.hpp>
#include <troupe/reduction.hpp>
#include <troupe/region.hpp>
#include <troupe/request.hpp>

namespace troupe {

class lane;
class matcher;

namespace detail {

struct group_state;

template <class Data>
struct reduced_element {};
template <plain_range Data>
struct reduced_element<Data> {
  using type = std::remove_const_t<element_of<Data>>;
};
template <class T>
struct reduced_element<borrowed<std::span<T>>> {
  using type = std::remove_const_t<T>;
};

template <class Data>
using reduced_element_t = typename reduced_element<std::remove_cvref_t<Data>>::type;

/// Data that no request would own.
template <class Data>
concept lent = !owned_range<Data>;

} // namespace detail

/// Ranks that exchange tagged messages and take part in collectives. A cheap handle that any
/// thread may use.
///
/// Data is a contiguous range of trivially copyable values, or a layout. An lvalue or a view is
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

  /// The same ranks with tags and collectives of their own, so that two libraries cannot receive
  /// each other's messages. Equal names give the same scope on every rank. It is not collective.
  group scope(std::string_view name) const;

  /// The same ranks on `home`, which is a lane of this node. Nothing matches across lanes.
  group on(const lane& home) const;

  /// The scope of the matcher's name, with queues of its own on this group's lane.
  group with(const matcher& matching) const;

  /// Sends `data`. Completes when the buffer may be reused.
  template <readable Data>
  request_for<Data> send(int destination, std::uint64_t tag, Data&& data,
                         const send_options& options = {}) const {
    return request_for<Data>{
        post_send(destination, tag, detail::argument_of(std::forward<Data>(data)), options)};
  }

  /// Receives the oldest message that fits `source` and `tag` into `data`. A longer message fills
  /// the buffer and fails the receive with `errc::truncated`.
  template <writable Data>
  request_for<Data> recv(int source, tag_pattern tag, Data&& data,
                         const recv_options& options = {}) const {
    return request_for<Data>{
        post_recv(source, tag, detail::argument_of(std::forward<Data>(data)), options)};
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

  /// Completes once every rank has entered. Ranks start a group's collectives in the same order.
  request barrier(const collective_options& options = {}) const;

  /// Replaces each element of `data` with its reduction over all ranks.
  template <writable Data>
  requires reducible<detail::reduced_element_t<Data>> request_for<Data>
  allreduce(Data&& data, reduction how, const collective_options& options = {})
  const {
    return request_for<Data>{
        post_allreduce(nullptr, detail::payload_of(std::forward<Data>(data)),
                       detail::element_type_of<detail::reduced_element_t<Data>>, how, options)};
  }

  /// Writes to each element of `out` the reduction of that element of `in` over all ranks.
  /// `in` is always borrowed.
  template <readable In, writable Out>
  requires(!detail::owned_range<In> &&
           std::same_as<detail::reduced_element_t<In>, detail::reduced_element_t<Out>>)
      request_for<Out> allreduce(In&& in, Out&& out, reduction how,
                                 const collective_options& options = {})
  const {
    const detail::payload input = detail::payload_of(std::forward<In>(in));
    return request_for<Out>{post_allreduce(&input, detail::payload_of(std::forward<Out>(out)),
                                           detail::element_type_of<detail::reduced_element_t<Out>>,
                                           how, options)};
  }

  // Active messages; see docs/one-sided.md. A handler stays until the node closes. It must not
  // block. Registering takes `zero_copy_am`, and throws `errc::name_taken`.

  /// Has `function` called, on a thread that polls the lane, with each message to `name`.
  void on_active(handler_name name, std::function<void(const active_message&)> function,
                 const setting_values& settings = {}) const;

  /// Has `target` told of each.
  void on_active(handler_name name, const completion& target,
                 const setting_values& settings = {}) const;

  /// Sends `actor` each as `(int32_t source, uint64_t tag, troupe::buffer data)`. This needs
  /// <troupe/actors.hpp>.
  template <class Handle>
  requires requires(const Handle& actor) { actor.address(); }
  void on_active(handler_name name, const Handle& actor, const setting_values& settings = {}) const;

  /// Has `function` called with each remote call to `name`.
  void on_rpc(handler_name name, std::function<void(rpc&)> function) const;

  /// Sends `data` to a handler, and completes when the buffer may be reused. Fails with
  /// `errc::unknown_name` if the destination has none of that name yet.
  template <readable Data>
  request_for<Data> send_active(int destination, handler_name name, std::uint64_t tag, Data&& data,
                                const errand_options& options = {}) const {
    return request_for<Data>{post_active(destination, name, tag,
                                         detail::argument_of(std::forward<Data>(data)), options)};
  }

  /// Likewise sends a copy of `header`, and `body` to where the handler says.
  template <readable Data>
  request_for<Data> send_rpc(int destination, handler_name name, std::uint64_t tag,
                             const const_layout& header, Data&& body,
                             const errand_options& options = {}) const {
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

  /// Writes `data` to a region. Completes when the buffer may be reused; see `flush`.
  template <readable Data>
  request_for<Data> put(const region_key& key, std::uint64_t offset, Data&& data,
                        const access_options& options = {}) const {
    return request_for<Data>{
        post_access(true, key, offset, detail::argument_of(std::forward<Data>(data)), options)};
  }

  /// Fills `data` from a region.
  template <writable Data>
  request_for<Data> get(const region_key& key, std::uint64_t offset, Data&& data,
                        const access_options& options = {}) const {
    return request_for<Data>{
        post_access(false, key, offset, detail::argument_of(std::forward<Data>(data)), options)};
  }

  /// Adds `amount` to a word of 64 bits, atomically.
  atomic_request fetch_add(const region_key& key, std::uint64_t offset, std::uint64_t amount,
                           const errand_options& options = {}) const;

  /// Replaces such a word with `desired` if it is `expected`, atomically.
  atomic_request compare_swap(const region_key& key, std::uint64_t offset, std::uint64_t expected,
                              std::uint64_t desired, const errand_options& options = {}) const;

  /// Completes when this lane's earlier accesses to `rank` have taken effect.
  request flush(int rank, const errand_options& options = {}) const;

  /// As above, for every peer.
  request flush(const errand_options& options = {}) const;

  // The try forms, which answer `retry` where the others would add to a backlog. They own no
  // buffer, and throw what has failed at once.

  template <readable Data>
  requires detail::lent<Data> attempt try_send(int destination, std::uint64_t tag, Data&& data,
                                               const send_options& options = {})
  const { return attempt_send(destination, tag, detail::payload_of(data), options); }

  template <writable Data>
  requires detail::lent<Data> attempt try_recv(int source, tag_pattern tag, Data&& data,
                                               const recv_options& options = {})
  const { return attempt_recv(source, tag, detail::payload_of(data), options); }

  template <readable Data>
  requires detail::lent<Data> attempt try_send_active(int destination, handler_name name,
                                                      std::uint64_t tag, Data&& data,
                                                      const errand_options& options = {})
  const { return attempt_active(destination, name, tag, detail::payload_of(data), options); }

  template <readable Data>
  requires detail::lent<Data> attempt try_send_rpc(int destination, handler_name name,
                                                   std::uint64_t tag, const const_layout& header,
                                                   Data&& body, const errand_options& options = {})
  const { return attempt_rpc(destination, name, tag, header, detail::payload_of(body), options); }

  template <readable Data>
  requires detail::lent<Data> attempt try_put(const region_key& key, std::uint64_t offset,
                                              Data&& data, const access_options& options = {})
  const { return attempt_access(true, key, offset, detail::payload_of(data), options); }

  template <writable Data>
  requires detail::lent<Data> attempt try_get(const region_key& key, std::uint64_t offset,
                                              Data&& data, const access_options& options = {})
  const { return attempt_access(false, key, offset, detail::payload_of(data), options); }

  basic_attempt<atomic_request> try_fetch_add(const region_key& key, std::uint64_t offset,
                                              std::uint64_t amount,
                                              const errand_options& options = {}) const;
  basic_attempt<atomic_request> try_compare_swap(const region_key& key, std::uint64_t offset,
                                                 std::uint64_t expected, std::uint64_t desired,
                                                 const errand_options& options = {}) const;
  attempt try_flush(int rank, const errand_options& options = {}) const;

private:
  friend detail::access;

  explicit group(std::shared_ptr<const detail::group_state> state) noexcept;

  detail::operation* post_send(int destination, std::uint64_t tag, std::span<const std::byte> data,
                               const send_options& options) const;
  detail::operation* post_recv(int source, tag_pattern tag, std::span<const std::byte> data,
                               const recv_options& options) const;
  detail::operation* post_send(int destination, std::uint64_t tag, detail::payload&& data,
                               const send_options& options) const;
  detail::operation* post_recv(int source, tag_pattern tag, detail::payload&& data,
                               const recv_options& options) const;
  detail::operation* post_recv_new(int source, tag_pattern tag,
                                   std::unique_ptr<detail::holder> container,
                                   const recv_options& options) const;
  detail::operation* post_allreduce(const detail::payload* in, detail::payload&& out,
                                    detail::element_type type, reduction how,
                                    const collective_options& options) const;

  detail::operation* post_active(int destination, handler_name name, std::uint64_t tag,
                                 std::span<const std::byte> data,
                                 const errand_options& options) const;
  detail::operation* post_active(int destination, handler_name name, std::uint64_t tag,
                                 detail::payload&& data, const errand_options& options) const;
  detail::operation* post_rpc(int destination, handler_name name, std::uint64_t tag,
                              const const_layout& header, detail::payload&& body,
                              const errand_options& options) const;
  region post_region(detail::payload&& memory, rights allowed, bool is_writable) const;
  detail::operation* post_access(bool writes, const region_key& key, std::uint64_t offset,
                                 std::span<const std::byte> data,
                                 const access_options& options) const;
  detail::operation* post_access(bool writes, const region_key& key, std::uint64_t offset,
                                 detail::payload&& data, const access_options& options) const;

  attempt attempt_send(int destination, std::uint64_t tag, detail::payload&& data,
                       const send_options& options) const;
  attempt attempt_recv(int source, tag_pattern tag, detail::payload&& data,
                       const recv_options& options) const;
  attempt attempt_active(int destination, handler_name name, std::uint64_t tag,
                         detail::payload&& data, const errand_options& options) const;
  attempt attempt_rpc(int destination, handler_name name, std::uint64_t tag,
                      const const_layout& header, detail::payload&& body,
                      const errand_options& options) const;
  attempt attempt_access(bool writes, const region_key& key, std::uint64_t offset,
                         detail::payload&& data, const access_options& options) const;

  std::shared_ptr<const detail::group_state> state_;
  int rank_;
  int size_;
};

} // namespace troupe
