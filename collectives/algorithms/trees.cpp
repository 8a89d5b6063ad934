// Flat, binomial and k-nomial trees. A subtree is a run of ranks whatever the root, so operands
// keep their order and blocks need no rotation.

#include "collectives/algorithm.hpp"

namespace troupe::collectives {
namespace {

/// One member's place in a tree.
class tree {
public:
  tree(builder& steps, const task& job, int radix) : steps_{steps}, job_{job}, ranks_{job.ranks} {
    // Each level cuts a run into parts. A part is led by the run's leader, or by its first rank.
    for (run level = own_; level.last - level.first > 1;) {
      int width = 1;
      while (std::int64_t{width} * radix < level.last - level.first)
        width *= radix;
      const auto part_with = [&](int member) {
        const int first = member - (member - level.first) % width;
        const int last = std::min(level.last, first + width);
        return run{level.leader >= first && level.leader < last ? level.leader : first, first,
                   last};
      };
      const run mine = part_with(ranks_.me);
      if (level.leader == ranks_.me) {
        for (int first = level.first; first < mine.first; first += width)
          children_.push_back(part_with(first));
        for (int last = level.last; last > mine.last; last = children_.back().first)
          children_.push_back(part_with(last - 1));
      } else if (mine.leader == ranks_.me) {
        parent_ = ranks_[level.leader];
        own_ = mine;
      }
      level = mine;
    }
  }

  void broadcast(extent data) {
    if (parent_)
      steps_.receive(*parent_, data);
    for (const run& child : children_)
      steps_.send(ranks_[child.leader], data);
  }

  /// Partial results go to `into`, or else to scratch memory. Returns the root's result.
  extent reduce(std::optional<extent> into) {
    extent partial = job_.in;
    if (!into && !children_.empty())
      into = steps_.scratch(partial.bytes);
    for (const run& child : smallest_first())
      steps_.combine(ranks_[child.leader], *into, std::exchange(partial, *into),
                     child.leader < ranks_.me);
    if (parent_)
      steps_.send(*parent_, partial);
    return partial;
  }

  /// If `in_place`, every rank has all of `whole`; otherwise only the root.
  void scatter(extent whole, extent mine, bool in_place) {
    if (parent_ && children_.empty())
      return steps_.receive(*parent_, mine);
    whole = holder_of(whole, in_place);
    if (parent_)
      steps_.receive(*parent_, blocks_of(whole, own_));
    for (const run& child : children_)
      steps_.send(ranks_[child.leader], blocks_of(whole, child));
    steps_.copy(mine, job_.blocks.of(whole, ranks_.me));
  }

  void gather(bool in_place) {
    if (parent_ && children_.empty())
      return steps_.send(*parent_, job_.in);
    const extent whole = holder_of(job_.out, in_place);
    for (const run& child : smallest_first())
      steps_.receive(ranks_[child.leader], blocks_of(whole, child));
    steps_.copy(job_.blocks.of(whole, ranks_.me), job_.in);
    if (parent_)
      steps_.send(*parent_, blocks_of(whole, own_));
  }

  void build() {
    switch (job_.kind) {
    case collective_kind::broadcast:
      return broadcast(job_.out);
    case collective_kind::scatter:
    case collective_kind::scatterv:
      return scatter(job_.in, job_.out, false);
    case collective_kind::gather:
    case collective_kind::gatherv:
      return gather(false);
    case collective_kind::allgather:
      gather(true);
      return broadcast(job_.out);
    case collective_kind::reduce_scatter:
      return scatter(reduce(std::nullopt), job_.out, false);
    default:
      const bool for_all = job_.kind == collective_kind::allreduce;
      const extent result = reduce(for_all || !parent_ ? std::optional{job_.out} : std::nullopt);
      if (!parent_)
        steps_.copy(job_.out, result);
      if (for_all)
        broadcast(job_.out);
    }
  }

private:
  struct run {
    int leader;
    int first;
    int last;
  };

  std::vector<run> smallest_first() const { return {children_.rbegin(), children_.rend()}; }

  extent blocks_of(extent whole, const run& subtree) const {
    return job_.blocks.of(whole, subtree.first, subtree.last);
  }

  /// Scratch memory for this subtree's blocks, which is addressed as if it were the whole.
  extent holder_of(extent whole, bool in_place) {
    if (in_place || !parent_)
      return whole;
    extent part = steps_.scratch(blocks_of(whole, own_).bytes);
    part.offset -= job_.blocks.start(own_.first);
    return part;
  }

  builder& steps_;
  const task& job_;
  const team& ranks_;
  run own_{job_.root, 0, job_.ranks.size};
  std::optional<int> parent_;
  std::vector<run> children_; ///< The largest first, and on each side the farthest.
};

std::optional<double> tree_cost(const task& job, int radix) {
  double whole = 0; // When every edge carries all the data.
  double parts = 0; // When it carries its subtree's blocks.
  double children = 0;
  for (std::int64_t width = 1; width < job.ranks.size; width *= radix) {
    const std::int64_t count = std::min<std::int64_t>(radix - 1, (job.ranks.size - 1) / width);
    whole += job.ranks.costs.messages(static_cast<double>(count), job.size());
    parts += job.ranks.costs.messages(static_cast<double>(count),
                                      job.size() * static_cast<double>(width) / job.ranks.size);
    children += static_cast<double>(count);
  }
  const double reducing = whole + children * job.size() * reduce_per_byte;
  switch (job.kind) {
  case collective_kind::broadcast:
    return whole;
  case collective_kind::scatter:
  case collective_kind::gather:
    return parts;
  case collective_kind::allgather:
    return parts + whole;
  case collective_kind::reduce:
    return reducing;
  case collective_kind::allreduce:
    return reducing + whole;
  case collective_kind::reduce_scatter:
    return reducing + parts;
  default:
    return std::nullopt;
  }
}

bool is_alltoall(const task& job) {
  return job.kind == collective_kind::alltoall || job.kind == collective_kind::alltoallv;
}

/// Each rank starts with its neighbour, so that none gets all the first messages.
void exchange_all(builder& steps, const task& job) {
  const team& ranks = job.ranks;
  extent in = job.in;
  if (in == job.out)
    steps.copy(in = steps.scratch(in.bytes), job.in);
  for (int distance = 1; distance < ranks.size; ++distance) {
    steps.send(ranks[ranks.me + distance], job.blocks.of(in, ranks.wrap(ranks.me + distance)));
    steps.receive(ranks[ranks.me - distance],
                  job.out_blocks.of(job.out, ranks.wrap(ranks.me - distance)));
  }
  steps.copy(job.out_blocks.of(job.out, ranks.me), job.blocks.of(in, ranks.me));
}

template <int Radix>
constexpr algorithm tree_of(std::string_view name) {
  return {name, [](const task& job) { return tree_cost(job, Radix); },
          [](builder& steps, const task& job) {
            tree{steps, job, Radix}.build();
          }};
}

} // namespace

constinit const algorithm flat{
    "flat",
    [](const task& job) -> std::optional<double> {
      if (is_alltoall(job) || job.kind == collective_kind::scatterv ||
          job.kind == collective_kind::gatherv)
        return job.ranks.costs.messages(job.ranks.size - 1, job.size() / job.ranks.size);
      return tree_cost(job, job.ranks.size);
    },
    [](builder& steps, const task& job) {
      is_alltoall(job) ? exchange_all(steps, job) : tree{steps, job, job.ranks.size}.build();
    }};

constinit const algorithm binomial = tree_of<2>("binomial");
constinit const algorithm knomial = tree_of<4>("knomial");

void scatter_in_place(builder& steps, const task& job) {
  tree{steps, job, 2}.scatter(job.out, job.blocks.of(job.out, job.ranks.me), true);
}

} // namespace troupe::collectives
