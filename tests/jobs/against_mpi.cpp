// Runs seeded random collectives with Troupe and with MPI, and compares the results.

#include <cstdio>
#include <numeric>
#include <random>

#include <fmt/format.h>
#include <mpi.h>
#include <troupe/troupe.hpp>

namespace {

using troupe::collective_kind;

/// One call's arguments. Every rank draws the same, but for its data.
template <class T>
class contest {
public:
  contest(std::mt19937& random, const troupe::group& ranks, MPI_Comm twin, MPI_Datatype type)
      : random_{random}, ranks_{ranks}, twin_{twin}, type_{type} {
    for (int from = 0; from < most_ranks; ++from) {
      for (int to = 0; to < most_ranks; ++to) {
        const int count = draw(count_ + 1);
        if (from == 0 && to < ranks.size())
          sizes_.push_back(count);
        if (from == ranks.rank() && to < ranks.size())
          gives_.push_back(count);
        if (to == ranks.rank() && from < ranks.size())
          takes_.push_back(count);
      }
    }
  }

  bool agrees(collective_kind kind) {
    play(kind);
    return ours_ == theirs_;
  }

private:
  using ints = std::vector<int>;

  static constexpr int most_ranks = 16;

  static int total(const ints& counts) { return std::reduce(counts.begin(), counts.end()); }

  static ints offsets(ints counts) {
    std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), 0);
    return counts;
  }

  int draw(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  int at_root(int count) const { return ranks_.rank() == root_ ? count : 0; }

  /// Small whole numbers, so that no order of operations rounds or overflows.
  void make(int in, int out) {
    std::minstd_rand own{seed_ + static_cast<unsigned>(ranks_.rank())};
    in_.reserve(1); // MPI takes two null buffers for one.
    std::generate_n(std::back_inserter(in_), in, [&] {
      return static_cast<T>(static_cast<int>(own() % 3) - (std::is_signed_v<T> ? 1 : 0));
    });
    ours_ = theirs_ = std::vector<T>(static_cast<std::size_t>(out));
  }

  void play(collective_kind kind) {
    using enum collective_kind;
    const int all = count_ * ranks_.size();
    const int mine = sizes_[static_cast<std::size_t>(ranks_.rank())];
    const auto how = static_cast<troupe::reduction>(operator_);
    MPI_Op op = std::array{MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR}.at(
        static_cast<std::size_t>(operator_));
    switch (kind) {
    case broadcast:
      make(count_, 0);
      MPI_Bcast((theirs_ = in_).data(), count_, type_, root_, twin_);
      return end(ranks_.broadcast(root_, ours_ = in_));
    case scatter:
      make(at_root(all), count_);
      MPI_Scatter(in_.data(), count_, type_, theirs_.data(), count_, type_, root_, twin_);
      return end(ranks_.scatter(root_, in_, ours_));
    case scatterv:
      make(at_root(total(sizes_)), mine);
      MPI_Scatterv(in_.data(), sizes_.data(), offsets(sizes_).data(), type_, theirs_.data(), mine,
                   type_, root_, twin_);
      return end(ranks_.scatterv(root_, in_, sizes_, ours_));
    case gather:
      make(count_, at_root(all));
      MPI_Gather(in_.data(), count_, type_, theirs_.data(), count_, type_, root_, twin_);
      return end(ranks_.gather(root_, in_, ours_));
    case gatherv:
      make(mine, at_root(total(sizes_)));
      MPI_Gatherv(in_.data(), mine, type_, theirs_.data(), sizes_.data(), offsets(sizes_).data(),
                  type_, root_, twin_);
      return end(ranks_.gatherv(root_, in_, ours_, sizes_));
    case allgather:
      make(count_, all);
      MPI_Allgather(in_.data(), count_, type_, theirs_.data(), count_, type_, twin_);
      return end(ranks_.allgather(in_, ours_));
    case allgatherv:
      make(mine, total(sizes_));
      MPI_Allgatherv(in_.data(), mine, type_, theirs_.data(), sizes_.data(), offsets(sizes_).data(),
                     type_, twin_);
      return end(ranks_.allgatherv(in_, ours_, sizes_));
    case alltoall:
      make(all, all);
      MPI_Alltoall(in_.data(), count_, type_, theirs_.data(), count_, type_, twin_);
      return end(ranks_.alltoall(in_, ours_));
    case alltoallv:
      make(total(gives_), total(takes_));
      MPI_Alltoallv(in_.data(), gives_.data(), offsets(gives_).data(), type_, theirs_.data(),
                    takes_.data(), offsets(takes_).data(), type_, twin_);
      return end(ranks_.alltoallv(in_, gives_, ours_, takes_));
    case reduce:
      make(count_, at_root(count_));
      MPI_Reduce(in_.data(), theirs_.data(), count_, type_, op, root_, twin_);
      return end(ranks_.reduce(root_, in_, ours_, how));
    case reduce_scatter:
      make(total(sizes_), mine);
      MPI_Reduce_scatter(in_.data(), theirs_.data(), sizes_.data(), type_, op, twin_);
      return end(ranks_.reduce_scatter(in_, sizes_, ours_, how));
    case scan:
      make(count_, count_);
      MPI_Scan(in_.data(), theirs_.data(), count_, type_, op, twin_);
      return end(ranks_.scan(in_, ours_, how));
    default:
      make(count_, count_);
      MPI_Allreduce(in_.data(), theirs_.data(), count_, type_, op, twin_);
      return end(ranks_.allreduce(in_, ours_, how));
    }
  }

  /// MPI advances only inside its calls, and another rank may still need it to.
  void end(troupe::request pending) const {
    MPI_Barrier(twin_);
    pending.wait();
  }

  std::mt19937& random_;
  const troupe::group& ranks_;
  MPI_Comm twin_;
  MPI_Datatype type_;
  int count_ = draw(1 << draw(16));
  int root_ = draw(ranks_.size());
  int operator_ = draw(std::is_integral_v<T> ? 7 : 4);
  unsigned seed_ = static_cast<unsigned>(draw(1 << 30));
  ints sizes_;
  ints gives_;
  ints takes_;
  std::vector<T> in_;
  std::vector<T> ours_;
  std::vector<T> theirs_;
};

/// Returns how many cases agree.
int compare_on(const troupe::group& ranks, MPI_Comm twin, std::mt19937& random) {
  int agreed = 0;
  for (int index = 2; index <= static_cast<int>(collective_kind::alltoallv); ++index) {
    const auto kind = static_cast<collective_kind>(index);
    for (const bool agrees : {contest<std::uint8_t>{random, ranks, twin, MPI_UINT8_T}.agrees(kind),
                              contest<std::int32_t>{random, ranks, twin, MPI_INT32_T}.agrees(kind),
                              contest<double>{random, ranks, twin, MPI_DOUBLE}.agrees(kind)}) {
      agreed += agrees ? 1 : 0;
      if (!agrees)
        fmt::print(stderr, "{} among {} ranks differs\n", to_string(kind), ranks.size());
    }
  }
  return agreed;
}

} // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int agreed = 0;
  {
    const troupe::node node;
    const troupe::group world = node.world();
    std::mt19937 random{1};
    for (int round = 0; round < 8; ++round) {
      // First all ranks, and then ever other parts of them.
      const int color = world.rank() < round % world.size() ? 1 : 0;
      const int key = world.rank() * round % 3;
      MPI_Comm twin = MPI_COMM_NULL;
      MPI_Comm_split(MPI_COMM_WORLD, color, key, &twin);
      MPI_Barrier(MPI_COMM_WORLD);
      const troupe::group part = world.split(color, key).take();
      agreed += compare_on(part, twin, random);
      MPI_Comm_free(&twin);
    }
  }
  fmt::print("{} cases agree\n", agreed);
  MPI_Finalize();
}
