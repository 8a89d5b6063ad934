// One collective with made-up data, and the plain reference for its results.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <troupe/group.hpp>

namespace troupe::test {

using words = std::vector<std::uint64_t>;

/// Composes the maps x -> high * x + low, which is associative but not commutative.
inline std::uint64_t compose(std::uint64_t first, std::uint64_t second) {
  return ((first >> 32) * (second >> 32) << 32) | (((second >> 32) * first + second) & 0xffff'ffff);
}

/// The collectives that move data or synchronise, and not those that only make a group.
inline std::vector<collective_kind> all_kinds() {
  std::vector<collective_kind> kinds;
  while (kinds.size() < static_cast<std::size_t>(collective_kind::split))
    kinds.push_back(static_cast<collective_kind>(kinds.size()));
  return kinds;
}

struct trial {
  using enum collective_kind;

  /// One rank's buffers, as words of its `memory`.
  struct hand {
    std::span<std::uint64_t> in() { return std::span{memory}.subspan(in_at, in_words); }
    std::span<std::uint64_t> out() { return std::span{memory}.subspan(out_at, out_words); }
    words result() { return {out().begin(), out().end()}; }

    std::size_t in_words;
    std::size_t out_words;
    std::size_t in_at = 0;
    std::size_t out_at = 0;
    words memory = {};
  };

  collective_kind kind;
  int size;
  int root = 0;
  std::size_t count = 3;
  bool in_place = false;
  bool is_odd = false; ///< Reductions use `compose`, and reduce_scatter has uneven blocks.

  std::string name() const {
    return fmt::format("{} of {} words among {}, root {}{}{}", to_string(kind), count, size, root,
                       in_place ? ", in place" : "", is_odd ? ", odd" : "");
  }

  bool scatters() const { return kind == scatter || kind == scatterv || kind == reduce_scatter; }
  bool exchanges() const { return kind == alltoall || kind == alltoallv; }
  bool gathers_to_all() const { return kind == allgather || kind == allgatherv; }
  bool gathers() const { return kind == gather || kind == gatherv || gathers_to_all(); }
  bool reduces() const { return kind >= reduce && kind <= scan; }
  bool is_uneven() const { return kind >= scatterv || (kind == reduce_scatter && is_odd); }

  /// The words in each block of a buffer that `rank` gives, or takes.
  std::vector<std::size_t> sizes(int rank, bool gives) const {
    std::vector<std::size_t> each(static_cast<std::size_t>(size), count);
    for (int other = 0; is_uneven() && other < size; ++other) {
      const int sender = gives ? rank : other;
      const int mix = !exchanges() ? other + 1 : rank + other + (in_place ? 0 : sender);
      each[static_cast<std::size_t>(other)] *= static_cast<std::size_t>(mix % 3);
    }
    return each;
  }

  std::size_t start(int block, int rank = 0, bool gives = true) const {
    if (!is_uneven())
      return count * static_cast<std::size_t>(block);
    const auto each = sizes(rank, gives);
    return std::accumulate(each.begin(), each.begin() + block, std::size_t{0});
  }

  std::uint64_t combine(std::uint64_t left, std::uint64_t right) const {
    return is_odd ? compose(left, right) : left + right;
  }

  words input(int rank) const {
    std::size_t length = scatters() || exchanges() ? start(size, rank) : count;
    if (gathers())
      length = start(rank + 1) - start(rank);
    if (kind <= waitall || (rank != root && (kind <= scatter || kind == scatterv)))
      length = 0;
    words made(length);
    for (std::uint64_t next = static_cast<std::uint64_t>(rank) << 24; std::uint64_t & word : made)
      word = ++next * 0x9e37'79b9'7f4a'7c15 | std::uint64_t{1} << 32;
    return made;
  }

  /// What each rank must get.
  std::vector<words> results() const {
    std::vector<words> all(static_cast<std::size_t>(size));
    words whole; // The inputs so far, reduced or side by side.
    for (int from = 0; from < size; ++from) {
      const words given = input(from);
      if (reduces() && from != 0)
        std::ranges::transform(whole, given, whole.begin(), std::bind_front(&trial::combine, this));
      else
        whole.insert(whole.end(), given.begin(), given.end());
      if (kind == scan)
        all[static_cast<std::size_t>(from)] = whole;
      for (int to = 0; exchanges() && to < size; ++to)
        append_block(all[static_cast<std::size_t>(to)], given, to, from);
    }
    for (int to = 0; words & result : all) {
      if (scatters())
        append_block(result, whole, to, 0);
      else if (kind != scan && !exchanges() && (to == root || !is_for_root()))
        result = whole;
      ++to;
    }
    return all;
  }

  hand deal(int rank, std::size_t out_words) const {
    const words given = input(rank);
    hand made{given.size(), out_words};
    const bool shares = in_place && out_words != 0 && !given.empty();
    if (shares && gathers())
      made.in_at = start(rank);
    else if (shares && scatters())
      made.out_at = start(rank);
    else if (!shares && kind != broadcast)
      made.out_at = given.size();
    made.memory.resize(std::max(made.in_at + given.size(), made.out_at + out_words), 0xdead);
    std::ranges::copy(given, made.in().begin());
    return made;
  }

  /// Starts this rank's part.
  request run(const group& ranks, hand& mine, const collective_options& options = {}) const {
    const auto in = mine.in();
    const auto out = mine.out();
    const auto gives = sizes(ranks.rank(), true);
    const auto reducing = [&](auto how) {
      if (kind == collective_kind::reduce_scatter)
        return is_odd ? ranks.reduce_scatter(in, gives, out, how, options)
                      : ranks.reduce_scatter(in, out, how, options);
      if (kind == collective_kind::reduce)
        return ranks.reduce(root, in, out, how, options);
      return kind == collective_kind::scan ? ranks.scan(in, out, how, options)
                                           : ranks.allreduce(in, out, how, options);
    };
    switch (kind) {
    case barrier:
      return ranks.barrier(options);
    case waitall:
      return ranks.waitall(root, options);
    case broadcast:
      return ranks.broadcast(root, out, options);
    case scatter:
      return ranks.scatter(root, in, out, options);
    case scatterv:
      return ranks.scatterv(root, in, gives, out, options);
    case gather:
      return ranks.gather(root, in, out, options);
    case gatherv:
      return ranks.gatherv(root, in, out, gives, options);
    case allgather:
      return ranks.allgather(in, out, options);
    case allgatherv:
      return ranks.allgatherv(in, out, gives, options);
    case alltoall:
      return ranks.alltoall(in, out, options);
    case alltoallv:
      return ranks.alltoallv(in, gives, out, sizes(ranks.rank(), false), options);
    default:
      return is_odd ? reducing(compose) : reducing(sum);
    }
  }

private:
  bool is_for_root() const { return kind == reduce || (gathers() && !gathers_to_all()); }

  void append_block(words& to, const words& from, int block, int giver) const {
    to.insert(to.end(), from.data() + start(block, giver), from.data() + start(block + 1, giver));
  }
};

} // namespace troupe::test
