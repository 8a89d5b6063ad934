// What collectives take and give, besides their data.
#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <troupe/options.hpp>
#include <troupe/ownership.hpp>
#include <troupe/reduction.hpp>

namespace troupe {

/// Which collective a call is. The numbers travel on the wire and never change.
enum class collective_kind : std::uint8_t {
  barrier,
  waitall,
  broadcast,
  scatter,
  gather,
  allgather,
  alltoall,
  reduce,
  allreduce,
  reduce_scatter,
  scan,
  scatterv,
  gatherv,
  allgatherv,
  alltoallv,
  split,
  load_driver,
  exscan,
};

/// The name of the call, such as "allreduce".
std::string_view to_string(collective_kind kind) noexcept;

/// Options of collectives. Ranks must agree on the tag and the algorithm.
struct collective_options {
  /// A collective unfinished by then fails with `errc::timed_out`, on the ranks it holds up too.
  time_limit deadline = {};
  /// Calls with a tag match only each other, in order. Give each actor or thread its own.
  std::optional<std::uint64_t> tag = {};
  /// Forces an algorithm of docs/collectives.md, in place of the driver and the cost model.
  std::string_view algorithm = {};
  /// The collective starts once the work that is now on this stream has finished.
  gpu_stream stream = {};
};

/// Options of `group::multicast`.
struct multicast_options {
  /// What has not left this node by then is withdrawn. Other recipients may have the message.
  time_limit deadline = {};
  /// As in `send_options`.
  int priority = 0;
  /// Forces `flat`, `binomial` or `chain`.
  std::string_view tree = {};
};

/// A number of elements for each rank, from any list of integers.
class counts {
public:
  /// From a list in braces.
  counts(std::initializer_list<std::int64_t> each) : values_{each} {}

  /// Takes the vector over.
  counts(std::vector<std::int64_t>&& each) noexcept : values_{std::move(each)} {}

  /// From a container or a view.
  template <std::ranges::forward_range Range>
  requires std::integral<std::ranges::range_value_t<Range>> counts(const Range& each)
      : values_(std::ranges::begin(each), std::ranges::end(each)) {}

  /// Blocks of `sizes` that start at the elements `starts` of their buffer, in any order.
  static counts displaced(counts sizes, counts starts) noexcept {
    sizes.starts_ = std::move(starts.values_);
    return sizes;
  }

  /// Becomes `blocks` counts that follow one another, of `count_of(rank)` elements each. It reuses
  /// its memory.
  template <std::invocable<int> Count>
  void assign(int blocks, Count count_of) {
    starts_.reset();
    values_.resize(static_cast<std::size_t>(blocks));
    for (int rank = 0; std::int64_t & each : values_)
      each = count_of(rank++);
  }

  /// The sizes of the blocks, by rank.
  const std::vector<std::int64_t>& values() const noexcept { return values_; }

  /// Where the blocks start, by rank. Nothing if they follow one another.
  const std::optional<std::vector<std::int64_t>>& starts() const noexcept { return starts_; }

private:
  std::optional<std::vector<std::int64_t>> starts_;
  std::vector<std::int64_t> values_;
};

/// How a group would run a collective.
struct collective_plan {
  bool by_driver = false;             ///< The group's collective driver takes the call.
  std::string algorithm = {};         ///< The schedule that runs otherwise.
  std::chrono::nanoseconds cost = {}; ///< What the cost model predicts for the schedule.
};

namespace detail {

/// The two buffers of a collective have the same elements, unless one has bytes.
template <class In, class Out>
concept alike = std::same_as<element_t<In>, element_t<Out>> ||
    std::same_as<element_t<In>, std::byte> || std::same_as<element_t<Out>, std::byte>;

template <class Operator, class In, class Out = In>
concept reduces =
    std::same_as<element_t<In>, element_t<Out>> && operator_for<Operator, element_t<Out>>;

/// Whether its blocks have one size, and its end does no more than deliver them.
constexpr bool is_regular(collective_kind kind) noexcept {
  using enum collective_kind;
  return kind != scatterv && kind != gatherv && kind != allgatherv && kind != alltoallv &&
         kind != split && kind != load_driver;
}

/// Stands for the input of a collective that has one buffer.
struct in_place {};

/// The arguments of a collective on borrowed, contiguous data, with no user's function.
struct plain_operands {
  std::span<const std::byte> in;
  std::span<const std::byte> out;
  element_type type;
  int root = 0;
  reduction how = {};
  bool has_input = false; ///< If not, `in` is `out`.
  const counts* in_counts = nullptr;
  const counts* out_counts = nullptr;
};

struct arrangement {
  int root = 0;
  const counts* in_counts = nullptr;
  const counts* out_counts = nullptr;
};

/// Any collective's arguments, with their types erased.
struct operands : arrangement {
  collective_kind kind;
  bool has_input = false;
  element_type type = {};
  std::optional<reduction> how = {};
  std::unique_ptr<user_operator> function = {};
  payload in = {};
  payload out = {};
};

} // namespace detail
} // namespace troupe
