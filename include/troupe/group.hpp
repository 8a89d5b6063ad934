#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <troupe/options.hpp>
#include <troupe/ownership.hpp>
#include <troupe/peer.hpp>
#include <troupe/reduction.hpp>
#include <troupe/request.hpp>

namespace troupe {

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

  std::shared_ptr<const detail::group_state> state_;
  int rank_;
  int size_;
};

} // namespace troupe
