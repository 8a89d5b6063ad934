// The collective workloads of `troupe bench`, shared with its MPI twin.
#pragma once

#include <utility>
#include <vector>

#include "cli/bench/exercise.hpp"

namespace troupe::cli {

/// Runs on any number of ranks. `Ranks` adapts a library's calls. Reductions are sums of doubles. A
/// row's bytes are those that one rank gives another. A root that stayed the same would run ahead,
/// and make its row a rate, so the ranks take turns.
template <class Ranks>
class collective_workloads : exercise {
public:
  collective_workloads(Ranks& ranks, int scale) : exercise{scale}, ranks_{ranks} {}

  /// The commonest kinds, short and long.
  void run(const reporter& say) {
    barrier(say);
    for (const kind& each : std::span{kinds()}.first(3))
      for (const size& bytes : {sizes.front(), sizes.back()})
        measure(say, each, bytes);
  }

  void run_all(const reporter& say) {
    barrier(say);
    for (const kind& each : kinds())
      for (const size& bytes : sizes)
        measure(say, each, bytes);
  }

private:
  using values = std::span<double>;

  enum class who : std::uint8_t { root, others, all };

  struct buffer {
    who uses;
    bool has_all_blocks;
  };

  struct kind {
    const char* name;
    buffer in;
    buffer out;
    void (*call)(Ranks& ranks, int root, values in, values out);
  };

  struct size {
    std::size_t bytes;
    int steps;
  };

  static constexpr std::array<size, 4> sizes{
      {{8, 20000}, {4096, 5000}, {65536, 500}, {1 << 20, 100}}};

  static const std::array<kind, 9>& kinds() {
    constexpr who root = who::root;
    constexpr who others = who::others;
    constexpr who all = who::all;
    // clang-format off
    static constexpr std::array<kind, 9> list{{
      {"allreduce", {all, false}, {all, false},
       [](Ranks& ranks, int, values in, values out) { ranks.allreduce(in, out); }},
      {"broadcast", {root, false}, {others, false},
       [](Ranks& ranks, int from, values in, values out) { ranks.broadcast(from, from == ranks.rank() ? in : out); }},
      {"alltoall", {all, true}, {all, true},
       [](Ranks& ranks, int, values in, values out) { ranks.alltoall(in, out); }},
      {"scatter", {root, true}, {all, false},
       [](Ranks& ranks, int from, values in, values out) { ranks.scatter(from, in, out); }},
      {"gather", {all, false}, {root, true},
       [](Ranks& ranks, int to, values in, values out) { ranks.gather(to, in, out); }},
      {"allgather", {all, false}, {all, true},
       [](Ranks& ranks, int, values in, values out) { ranks.allgather(in, out); }},
      {"reduce", {all, false}, {root, false},
       [](Ranks& ranks, int to, values in, values out) { ranks.reduce(to, in, out); }},
      {"reduce_scatter", {all, true}, {all, false},
       [](Ranks& ranks, int, values in, values out) { ranks.reduce_scatter(in, out); }},
      {"scan", {all, false}, {all, false},
       [](Ranks& ranks, int, values in, values out) { ranks.scan(in, out); }}}};
    // clang-format on
    return list;
  }

  void barrier(const reporter& say) {
    say({"barrier", 0, time(ranks_, 20000, [&] { ranks_.barrier(); }), "us", ""});
  }

  void measure(const reporter& say, const kind& what, size each) {
    const auto make = [&](buffer shape) {
      return std::vector<double>(
          each.bytes / sizeof(double) *
          static_cast<std::size_t>(shape.has_all_blocks ? ranks_.size() : 1));
    };
    std::vector<double> in = make(what.in);
    std::vector<double> out = make(what.out);
    int root = 0;
    const auto is_used = [&](buffer shape) {
      return shape.uses == who::all || (shape.uses == who::root) == (root == ranks_.rank());
    };
    const auto step = [&] {
      root = root + 1 == ranks_.size() ? 0 : root + 1;
      if (is_used(what.in))
        for (std::size_t i = 0; i < in.size(); i += line / sizeof(double))
          in[i] += 1;
      what.call(ranks_, root, in, out);
      if (is_used(what.out))
        consume(std::as_bytes(std::span{out}));
    };
    // The time of a rank that only sends would leave out most of the work.
    const double each_call = time_to_barrier(ranks_, each.steps, step);
    say({what.name, each.bytes, each_call, "us", ""});
  }

  Ranks& ranks_;
};

} // namespace troupe::cli
