#include <map>
#include <random>

#include "tests/support/launch.hpp"

namespace troupe::test {
namespace {

outcome wordcount(const scratch_folder& folder, int ranks, const std::string& arguments) {
  return shell(job_in(folder, ranks, "$wordcount " + arguments));
}

TEST_CASE("wordcount splits at ASCII white space, and sorts by count and then by byte") {
  using namespace std::string_literals;
  const scratch_folder folder;
  folder.write("[a,b]", "b\ta\r\nB \xc3\xa9\xc2\xa0\vb\f%s z\0z  a b"s);
  folder.write("more", "a");
  folder.write("empty", "");
  for (const int ranks : {1, 2, 5}) {
    const outcome result = wordcount(folder, ranks, "'[a,b]' empty -- more");
    CHECK(result.err == "");
    CHECK(result.out == "3 a\n3 b\n1 %s\n1 B\n1 z\0z\n1 \xc3\xa9\xc2\xa0\n"s);
  }
  CHECK(quietly("echo x y x | $troupe run -n 4 $wordcount /dev/stdin") ==
        std::vector<std::string>{"2 x", "1 y"});
}

TEST_CASE("wordcount agrees with a plain count on any number of ranks, with words beyond a block") {
  std::mt19937 random{3};
  std::map<std::string, int> counts;
  std::string text;
  for (int each = 0; each < 100'000; ++each) {
    const std::string word =
        each % 20'000 == 7 ? std::string(200'000, 'w') : std::to_string(random() % 5000);
    ++counts[word];
    text += word + (random() % 3 == 0 ? " \n" : " ");
  }
  std::multimap<int, std::string, std::greater<>> ordered;
  for (const auto& [word, count] : counts)
    ordered.emplace(count, word);
  std::string expected;
  for (const auto& [count, word] : ordered)
    expected += fmt::format("{} {}\n", count, word);
  const scratch_folder folder;
  folder.write("text", text);
  for (const int ranks : {1, 3, 8}) {
    CAPTURE(ranks);
    CHECK((wordcount(folder, ranks, "text").out == expected));
  }
}

TEST_CASE("wordcount names a file that it cannot read, and prints no counts") {
  const scratch_folder folder;
  folder.write("fine", "a");
  folder.write("folder/file", "a");
  for (const auto& [name, complaint] : {std::pair{"absent", "cannot read absent: No such file"},
                                        {"folder", "cannot read folder: Is a directory"}}) {
    const outcome result = wordcount(folder, 3, fmt::format("fine {}", name));
    CHECK(result.status == 1);
    CHECK(result.out == "");
    CHECK_HAS(result.err, complaint);
  }
  CHECK_HAS(wordcount(folder, 2, "").err, "FILE is required");
}

} // namespace
} // namespace troupe::test
