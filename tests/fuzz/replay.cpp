// Runs a fuzz target without libFuzzer: on each of its seeds, and on changed copies of them.

#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <vector>

#include <fmt/format.h>

#include "tests/fuzz/targets.hpp"

namespace {

std::vector<char> changed(std::vector<char> seed, std::mt19937& random) {
  if (random() % 4 == 0)
    seed.resize(random() % (2 * seed.size() + 1));
  for (auto edits = 1 + random() % 4; edits != 0 && !seed.empty(); --edits)
    seed[random() % seed.size()] = static_cast<char>(random());
  return seed;
}

} // namespace

int main(int argc, char** argv) {
  if (argc != 2 || !troupe::fuzz::targets.contains(std::filesystem::path{argv[1]}.filename())) {
    fmt::print(stderr, "usage: fuzz_replay tests/fuzz/seeds/TARGET\n");
    return 2;
  }
  ::setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1);
  const std::filesystem::path folder = argv[1];
  const auto target = troupe::fuzz::targets.at(folder.filename());
  const std::set<std::filesystem::path> files{std::filesystem::directory_iterator{folder}, {}};
  for (const std::filesystem::path& file : files) {
    std::ifstream content{file, std::ios::binary};
    const std::vector<char> seed{std::istreambuf_iterator<char>{content}, {}};
    fmt::print(stderr, "{}\n", file.string());
    target(std::as_bytes(std::span{seed}));
    std::mt19937 random{1};
    for (int copy = 0; copy < 3; ++copy) {
      const std::vector<char> other = changed(seed, random);
      target(std::as_bytes(std::span{other}));
    }
  }
  return files.empty() ? 1 : 0;
}
