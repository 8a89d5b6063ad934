#include <complex>

#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

/// Blocks in which rank r has r items, each of which is r.
struct staircase {
  staircase() {
    for (const int each : counts) {
      starts.push_back(sum_below(each));
      whole.insert(whole.end(), static_cast<std::size_t>(each), each);
    }
  }

  ints counts = counting(ranks());
  ints starts;
  ints whole;
};

TEST_CASE("broadcast, scatter and gather work from every root") {
  for (const int root : counting(ranks())) {
    ints data = rank() == root ? counting(50'000, root) : filled(50'000);
    MPI_Bcast(data.data(), 50'000, MPI_INT, root, world);
    CHECK(data == counting(50'000, root));
    int own = -1;
    MPI_Scatter(data.data(), 1, MPI_INT, &own, 1, MPI_INT, root, world);
    CHECK(own == root + rank());
    ints all = filled(ranks());
    MPI_Gather(&own, 1, MPI_INT, all.data(), 1, MPI_INT, root, world);
    CHECK(all == (rank() == root ? counting(ranks(), root) : filled(ranks())));
  }
}

TEST_CASE("blocks of different sizes, one of them empty, land at their displacements") {
  const staircase blocks;
  ints own = filled(rank());
  MPI_Scatterv(blocks.whole.data(), blocks.counts.data(), blocks.starts.data(), MPI_INT, own.data(),
               rank(), MPI_INT, 0, world);
  CHECK(own == filled(rank(), rank()));
  ints all = filled(sum_below(ranks()));
  MPI_Allgatherv(own.data(), rank(), MPI_INT, all.data(), blocks.counts.data(),
                 blocks.starts.data(), MPI_INT, world);
  CHECK(all == blocks.whole);
}

TEST_CASE("an all-to-all transposes, also in place and with displacements that fall") {
  ints row = counting(ranks(), 10 * rank());
  ints column = filled(ranks());
  const ints ones = filled(ranks(), 1);
  MPI_Alltoallv(row.data(), ones.data(), counting(ranks()).data(), MPI_INT, column.data(),
                ones.data(), counting(ranks(), ranks() - 1, -1).data(), MPI_INT, world);
  CHECK(column == counting(ranks(), 10 * (ranks() - 1) + rank(), -10));
  const ints bytes = counting(ranks(), 0, sizeof(int));
  const ints types = filled(ranks(), MPI_INT);
  MPI_Alltoallw(row.data(), ones.data(), bytes.data(), types.data(), column.data(), ones.data(),
                bytes.data(), types.data(), world);
  CHECK(column == counting(ranks(), rank(), 10));
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, row.data(), 1, MPI_INT, world);
  CHECK(row == column);
}

TEST_CASE("scans include this rank or stop before it") {
  const int own = rank();
  int sum = 0;
  MPI_Scan(&own, &sum, 1, MPI_INT, MPI_SUM, world);
  CHECK(sum == sum_below(own + 1));
  MPI_Exscan(&own, &sum, 1, MPI_INT, MPI_SUM, world);
  CHECK((own == 0 || sum == sum_below(own)));
}

TEST_CASE("MPI_MINLOC picks the lowest index among equal values, and complex numbers multiply") {
  struct {
    double value;
    int index;
  } least{rank() == 0 ? 5.0 : 2.0, rank()};
  MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_DOUBLE_INT, MPI_MINLOC, world);
  CHECK(least.index == (ranks() == 1 ? 0 : 1));
  const std::complex<double> factor{1, 1};
  std::complex<double> product;
  MPI_Allreduce(&factor, &product, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, world);
  CHECK(std::abs(product - std::pow(factor, ranks())) < 1e-9);
}

TEST_CASE("MPI_LXOR takes real numbers, as it does in MPICH") {
  const auto check = []<class T>(T seven, MPI_Datatype type) {
    std::vector<T> values{0, seven, rank() == 0 ? seven : 0};
    MPI_Allreduce(MPI_IN_PLACE, values.data(), 3, type, MPI_LXOR, world);
    // With one rank, nothing is combined.
    CHECK(values == (ranks() == 1 ? std::vector<T>{0, seven, seven}
                                  : std::vector<T>{0, static_cast<T>(ranks() % 2), 1}));
  };
  check(7.0F, MPI_FLOAT);
  check(7.0, MPI_DOUBLE);
  check(7.0L, MPI_LONG_DOUBLE);
}

TEST_CASE("an operator that does not commute is applied in the order of ranks") {
  MPI_Op append = MPI_OP_NULL;
  MPI_Op_create(
      [](void* left, void* right, int* /*count*/, MPI_Datatype* /*type*/) {
        int& digits = *static_cast<int*>(right);
        digits = std::stoi(std::to_string(*static_cast<int*>(left)) + std::to_string(digits));
      },
      0, &append);
  const int own = rank() + 1;
  int digits = 0;
  MPI_Reduce(&own, &digits, 1, MPI_INT, append, ranks() - 1, world);
  if (own == ranks())
    CHECK(std::to_string(digits) ==
          std::string{"123456789"}.substr(0, static_cast<std::size_t>(own)));
  MPI_Op_free(&append);
}

TEST_CASE("non-blocking collectives may be awaited in any order") {
  const int own = rank();
  int greatest = -1;
  ints all = filled(ranks());
  std::array<MPI_Request, 3> started{};
  MPI_Iallreduce(&own, &greatest, 1, MPI_INT, MPI_MAX, world, &started.at(0));
  MPI_Ibarrier(world, &started.at(1));
  MPI_Iallgather(&own, 1, MPI_INT, all.data(), 1, MPI_INT, world, &started.at(2));
  for (std::size_t i = 0; i < started.size(); ++i)
    wait_for(started.at((i + static_cast<std::size_t>(own)) % started.size()));
  CHECK(greatest == ranks() - 1);
  CHECK(all == counting(ranks()));
}

TEST_CASE("a persistent reduce-scatter sums afresh at each start") {
  const staircase blocks;
  ints given = blocks.whole;
  ints own = filled(rank());
  MPI_Request repeated = MPI_REQUEST_NULL;
  MPI_Reduce_scatter_init(given.data(), own.data(), blocks.counts.data(), MPI_INT, MPI_SUM, world,
                          MPI_INFO_NULL, &repeated);
  for (int round = 0; round < 3; ++round) {
    MPI_Start(&repeated);
    wait_for(repeated);
    CHECK(own == filled(rank(), ranks() * (rank() + round)));
    for (int& each : given)
      ++each;
  }
  MPI_Request_free(&repeated);
}

TEST_CASE("a persistent allgather of different sizes gathers afresh at each start") {
  staircase blocks;
  ints own = filled(rank(), rank());
  ints all = filled(sum_below(ranks()));
  MPI_Request repeated = MPI_REQUEST_NULL;
  MPI_Allgatherv_init(own.data(), rank(), MPI_INT, all.data(), blocks.counts.data(),
                      blocks.starts.data(), MPI_INT, world, MPI_INFO_NULL, &repeated);
  for (int round = 0; round < 3; ++round) {
    MPI_Start(&repeated);
    wait_for(repeated);
    CHECK(all == blocks.whole);
    for (ints* const changed : {&own, &blocks.whole})
      for (int& each : *changed)
        ++each;
  }
  MPI_Request_free(&repeated);
}

TEST_CASE("a persistent collective keeps its own copy of the counts") {
  staircase blocks;
  const ints own = filled(rank(), rank());
  const ints expected = blocks.whole;
  ints all = filled(sum_below(ranks()));
  ints part = filled(rank());
  std::array<MPI_Request, 2> both{};
  MPI_Allgatherv_init(own.data(), rank(), MPI_INT, all.data(), blocks.counts.data(),
                      blocks.starts.data(), MPI_INT, world, MPI_INFO_NULL, both.data());
  MPI_Reduce_scatter_init(expected.data(), part.data(), blocks.counts.data(), MPI_INT, MPI_MAX,
                          world, MPI_INFO_NULL, &both[1]);
  for (ints* const reused : {&blocks.counts, &blocks.starts})
    reused->assign(reused->size(), -1);
  for (MPI_Request& each : both) {
    MPI_Start(&each);
    wait_for(each);
    MPI_Request_free(&each);
  }
  CHECK(all == expected);
  CHECK(part == own);
}

TEST_CASE("ranks may start a non-blocking collective or an agreement before or after a barrier") {
  int sum = 1;
  int flags = ~(1 << rank());
  std::array<MPI_Request, 2> both{};
  if (rank() != 0)
    MPI_Barrier(world);
  MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, world, both.data());
  MPIX_Comm_iagree(world, &flags, &both[1]);
  if (rank() == 0)
    MPI_Barrier(world);
  MPI_Waitall(2, both.data(), MPI_STATUSES_IGNORE);
  CHECK(sum == ranks());
  CHECK(flags == -(1 << ranks()));
}

} // namespace
} // namespace troupe::test
