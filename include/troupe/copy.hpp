// What a planned copy takes, and what its plan says.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <troupe/options.hpp>
#include <troupe/reduction.hpp>
#include <troupe/request.hpp>
#include <troupe/view.hpp>

namespace troupe {

/// The longest value that `fill` takes.
inline constexpr std::size_t max_fill_bytes = 256;

/// Options of `group::copy` and `group::fill`.
struct copy_options {
  /// A copy that is unfinished by then stops, and fails with `errc::timed_out`.
  time_limit deadline = {};
  /// The copy starts once this request has succeeded, and fails if the request fails. The request
  /// need not outlive the call.
  const request* after = nullptr;
  /// The copy starts once the work that is now on this stream has finished.
  gpu_stream stream = {};
  /// Puts the copy on `stream`, so that later work there waits for it. It must be one hop on this
  /// node's GPU: within device and pinned memory.
  bool stream_waits = false;
};

/// What a memory is, which decides the channels that reach it.
enum class memory_kind : std::uint8_t {
  host,       ///< Ordinary memory.
  shared,     ///< From `node::allocate`, which peers on its host can map.
  registered, ///< Buffers of the engine's, whose registration a NIC keeps.
  pinned,     ///< Host memory that a GPU reaches.
  gpu,        ///< A device's own memory.
  file,       ///< An open `file`.
};

/// One memory of one node.
struct memory_name {
  int rank = 0;
  memory_kind kind = memory_kind::host;
  int index = 0; ///< The NUMA node of host memory, or the device of a GPU's.

  bool operator==(const memory_name&) const = default;
};

/// One step of a route.
struct copy_hop {
  std::string_view channel;        ///< memcpy, fill, reduce, shm, network, gpu or file.
  std::string_view transfer;       ///< What the channel does, such as "read" or "ipc".
  std::optional<memory_name> from; ///< Nothing for a fill.
  memory_name to;
  std::uint64_t fragments = 0;     ///< The pieces that the channel moves one by one.
  std::chrono::nanoseconds time{}; ///< What this hop would take alone.
};

/// The cheapest route of a copy.
struct copy_plan {
  std::vector<copy_hop> hops;
  std::chrono::nanoseconds predicted{}; ///< With the hops overlapping.
  std::uint64_t buffer_bytes = 0;       ///< Between the hops, on both nodes together.
};

/// The enumerator's name.
std::string_view to_string(memory_kind kind) noexcept;

/// A line for each hop, and one for the whole.
std::string to_string(const copy_plan& plan);

namespace detail {

template <class Data>
struct copy_element {
  using type = element_t<Data>;
};
template <class T>
struct copy_element<view<T>> {
  using type = std::remove_const_t<T>;
};

template <class Data>
using copy_element_t = typename copy_element<std::remove_cvref_t<Data>>::type;

template <class Data>
inline constexpr bool is_view = false;
template <class T>
inline constexpr bool is_view<view<T>> = true;

template <class Data>
concept copy_source = is_view<std::remove_cvref_t<Data>> || readable<Data>;

template <class Data>
concept copy_destination =
    writable<Data> || std::same_as<std::remove_cvref_t<Data>, view<copy_element_t<Data>>>;

template <class From, class To>
concept copyable = copy_source<From> && copy_destination<To> &&
    std::same_as<copy_element_t<From>, copy_element_t<To>>;

/// An end of a copy, with the container that its request is to own.
struct copy_end {
  template <class T>
  explicit copy_end(const view<T>& given) noexcept : viewed{&given.array_} {}

  template <readable Data>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): an end is not readable.
  explicit copy_end(Data&& data) {
    payload held = payload_of(std::forward<Data>(data));
    whole = {sizeof(element_t<Data>), std::move(held.where), {}, held.detachable};
    owner = std::move(held.owner);
  }

  const array& get() const noexcept { return viewed != nullptr ? *viewed : whole; }

  const array* viewed = nullptr;
  array whole = {};
  std::unique_ptr<holder> owner = {};
};

/// All that a copy is given, besides its destination and its options.
struct copy_work {
  copy_end* from = nullptr; ///< Null for a fill.
  std::span<const std::byte> value = {};
  std::optional<reduction> how = {};
  element_type type = {};
  bool only_plans = false;
};

} // namespace detail
} // namespace troupe
