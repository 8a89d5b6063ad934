#include "tests/support/arrays.hpp"
#include "tests/support/cluster.hpp"

namespace troupe::test {
namespace {

struct matrices {
  static std::string matrix(std::size_t rows, std::size_t columns, bool turned) {
    std::vector<double> cells(rows * columns);
    for (std::size_t i = 0; i < cells.size(); ++i)
      cells[turned ? i % columns * rows + i / columns : i] = static_cast<double>(i);
    return {reinterpret_cast<const char*>(cells.data()), cells.size() * sizeof(double)};
  }

  outcome transpose(int ranks, const std::string& arguments) const {
    return shell(job_in(folder, ranks, "$transpose " + arguments));
  }

  scratch_folder folder;
};

TEST_CASE_FIXTURE(matrices, "the transpose demo is right for any shape and any number of ranks") {
  for (const auto& [rows, columns] : {std::pair{0U, 3U}, {1U, 1U}, {2U, 7U}, {1001U, 803U}}) {
    folder.write("in", matrix(rows, columns, false));
    for (const int ranks : {1, 2, 5}) {
      folder.write("out", std::string(500, 'x'));
      const outcome result = transpose(ranks, fmt::format("0{} {} in out", rows, columns));
      CHECK(result.status == 0);
      CHECK(result.err == "");
      CHECK((folder.read("out") == matrix(rows, columns, true)));
    }
  }
  const outcome explained = transpose(2, "1001 803 in in --explain");
  CHECK((folder.read("in") == matrix(1001, 803, true)));
  CHECK_HAS(explained.out, "rank 1, read:\nfile read     rank 0 file ");
  CHECK_HAS(explained.out, "rank 1, block for rank 0:\nmemcpy copy ");
}

TEST_CASE_FIXTURE(matrices, "the transpose demo works across hosts") {
  NEEDS_CLUSTER();
  folder.write("in", matrix(700, 900, false));
  const outcome result = shell(on_cluster(
      2, 1,
      fmt::format("job 2 $transpose 700 900 {0}/in {0}/out --explain", folder.path().string())));
  CHECK(result.err == "");
  CHECK_HAS(result.out, "network send");
  CHECK((folder.read("out") == matrix(700, 900, true)));
}

TEST_CASE_FIXTURE(matrices, "the transpose demo names what it cannot use, and harms no file") {
  const std::string kept = matrix(4, 4, false);
  folder.write("kept", kept);
  for (const auto& [arguments, complaint] :
       {std::pair{"4 4 absent kept", R"(cannot open "absent": No such file)"},
        {"4 5 kept kept", "kept has 128 bytes, but 4 x 5 doubles are 160"},
        {"4 4 kept no/such", R"(cannot create "no/such")"},
        {"4 4 kept /dev/full", "No space left"},
        {"4 x kept kept", "COLS"},
        {"4 4 kept", "OUT is required"}}) {
    const outcome result = transpose(3, arguments);
    CHECK(result.status != 0);
    CHECK_HAS(result.err, complaint);
    CHECK(folder.read("kept") == kept);
  }
}

} // namespace
} // namespace troupe::test
