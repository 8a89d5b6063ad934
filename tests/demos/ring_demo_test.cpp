#include "tests/support/launch.hpp"
#include "tests/support/pattern.hpp"

namespace troupe::test {
namespace {

struct files {
  outcome ring(int ranks, const std::string& arguments) const {
    return shell(job_in(folder, ranks, "$ring " + arguments));
  }

  scratch_folder folder;
};

TEST_CASE_FIXTURE(files, "the ring demo returns a file of any size unchanged") {
  for (const std::size_t size : {0U, 1U, 1U << 20, 40'000'001U}) {
    const bytes data = pattern(size);
    const std::string content(reinterpret_cast<const char*>(data.data()), size);
    folder.write("in", content);
    for (const int ranks : sanitized ? std::vector{1, 3} : std::vector{1, 2, 3, 8}) {
      folder.write("out", "what was there");
      const outcome result = ring(ranks, "in out");
      CHECK(result.status == 0);
      CHECK(result.err == "");
      CHECK_HAS(result.out, fmt::format("{} bytes through {} rank", size, ranks));
      CHECK((folder.read("out") == content));
    }
  }
}

TEST_CASE_FIXTURE(files, "the ring demo names a file that it cannot use, and harms none") {
  folder.write("kept", "precious");
  for (const auto& [arguments, complaint] :
       {std::pair{"absent kept", "cannot read absent: No such file"},
        {". kept", "cannot read .: Is a directory"},
        {"kept no/such", "cannot write no/such: No such file"},
        {"kept /dev/full", "No space left"},
        {"kept ./kept", "the same file"},
        {"kept", "usage"}}) {
    const outcome result = ring(3, arguments);
    CHECK(result.status != 0);
    CHECK_HAS(result.err, complaint);
    CHECK(folder.read("kept") == "precious");
  }
}

} // namespace
} // namespace troupe::test
