// Jobs that Open MPI's mpirun starts.

#include "tests/support/cluster.hpp"

#ifndef MPIRUN
#define MPIRUN "false"
#define INSIDE_MPI_PROGRAM ""
#define AGAINST_MPI_PROGRAM ""
#endif

#define NEEDS_MPIRUN()                                                                             \
  NEEDS_CLUSTER();                                                                                 \
  SKIP_UNLESS(shell(MPIRUN " --version | grep -qE 'Open(RTE| MPI)'").status == 0,                  \
              "Open MPI is not installed")

namespace troupe::test {
namespace {

using lines = std::vector<std::string>;

/// Runs mpirun on a host of its own, since it listens on every interface. MPI and PMIx leak by
/// design.
std::string mpirun(const std::string& arguments) {
  return on_cluster(1, 1,
                    "on 1 env ASAN_OPTIONS=detect_leaks=0 OMPI_MCA_btl=self,tcp OMPI_MCA_pml=ob1 "
                    "TMPDIR=/run " MPIRUN " --allow-run-as-root --oversubscribe " +
                        arguments);
}

TEST_CASE("mpirun starts a job through PMIx") {
  NEEDS_MPIRUN();
  CHECK(sorted(quietly(mpirun("-n 3 $rank exchange"))) ==
        lines{"rank 0 of 3 is done", "rank 1 of 3 is done", "rank 2 of 3 is done"});
  CHECK(quietly(mpirun("-n 1 $rank exchange")).size() == 1);
  CHECK(quietly(mpirun("-n 2 -x TROUPE_DRIVERS=tcp $rank exchange")).size() == 2);
  CHECK_HAS(shell(mpirun("-n 2 $troupe info")).out, "rank 1 to rank 0");
}

TEST_CASE("mpirun's programs are partitions, named by a setting or else by their files") {
  NEEDS_MPIRUN();
  CHECK(sorted(quietly(
            mpirun("-n 2 env TROUPE_PARTITION=sim $streams describe : -n 1 $streams describe"))) ==
        lines{"sim 0/2 0/3 sim=2,stream_rank=1 []", "sim 1/2 1/3 sim=2,stream_rank=1 []",
              "stream_rank 0/1 2/3 sim=2,stream_rank=1 []"});
  CHECK(quietly(mpirun("-n 2 -x TROUPE_PARTITION=sim $streams write analysis 10 close : "
                       "-n 1 -x TROUPE_PARTITION=analysis $streams read sim")) ==
        lines{"total 110"});
}

TEST_CASE("under mpirun an abort ends the job with its code, and a rank has one node") {
  NEEDS_MPIRUN();
  CHECK(shell(mpirun("-n 3 $rank abort 7")).status == 7);
  CHECK_HAS(shell(mpirun("-n 2 $rank second_node")).err, "already made its node");
}

TEST_CASE("a node lives on an MPI sub-communicator, whichever of the two ends first") {
  NEEDS_MPIRUN();
  for (const char* first : {"mpi", "node"})
    CHECK(sorted(quietly(mpirun(fmt::format("-n 5 '{}' {}", INSIDE_MPI_PROGRAM, first)))) ==
          lines{"0 is 2 of 3, sum 6", "2 is 1 of 3, sum 6", "4 is 0 of 3, sum 6"});
}

TEST_CASE("a node shares PMIx with MPI") {
  NEEDS_MPIRUN();
  CHECK(sorted(quietly(mpirun("-n 2 '" INSIDE_MPI_PROGRAM "' pmix"))) ==
        lines{"0 is 0 of 2, sum 1", "1 is 1 of 2, sum 1"});
}

TEST_CASE("random collectives on random groups give the results of Open MPI") {
  NEEDS_MPIRUN();
  for (const char* driver : {"auto", "none"})
    CHECK(quietly(mpirun(fmt::format("-n 5 -x TROUPE_COLLECTIVE_DRIVER={} '{}'", driver,
                                     AGAINST_MPI_PROGRAM))) == lines(5, "312 cases agree"));
}

} // namespace
} // namespace troupe::test
