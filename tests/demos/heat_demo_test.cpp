#include <png.h>

#include "tests/support/launch.hpp"

namespace troupe::test {
namespace {

struct plate {
  std::string command(int ranks, const std::string& arguments) const {
    return job_in(folder, ranks, "$heat " + arguments);
  }

  std::string checksum(int ranks, const std::string& arguments) const {
    const auto lines = quietly(command(ranks, arguments));
    REQUIRE(lines.size() == 2);
    CHECK(lines[1].starts_with("checksum "));
    return lines[1];
  }

  scratch_folder folder;
};

TEST_CASE_FIXTURE(plate, "the heat demo's checksum and picture are equal for every rank count") {
  for (const char* size : {"1", "2", "37"}) {
    const std::string arguments = fmt::format("--size {} --steps 40 --picture p.png", size);
    const std::string alone = checksum(1, arguments);
    const std::string picture = folder.read("p.png");
    for (const int ranks : sanitized ? std::vector{6} : std::vector{2, 5, 6, 9}) {
      CHECK(checksum(ranks, arguments) == alone);
      CHECK((folder.read("p.png") == picture));
    }
  }
  CHECK(checksum(2, "--size 37 --steps 9") != checksum(2, "--size 37 --steps 10"));
  CHECK(checksum(1, "--size 037 --steps 010") == checksum(2, "--size=37 --steps=10"));
}

TEST_CASE_FIXTURE(plate, "in the heat demo's picture, heat has spread from the disc") {
  const auto red_at = [&](int steps, std::size_t y, std::size_t x) {
    checksum(4, fmt::format("--size 100 --steps {} --picture p.png", steps));
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    REQUIRE(::png_image_begin_read_from_file(&image, (folder.path() / "p.png").c_str()) != 0);
    REQUIRE(PNG_IMAGE_SIZE(image) == 3 * 100 * 100);
    std::vector<png_byte> pixels(PNG_IMAGE_SIZE(image));
    REQUIRE(::png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr) != 0);
    return int{pixels[3 * (100 * y + x)]};
  };
  CHECK(red_at(0, 40, 61) == 255);
  CHECK(red_at(0, 40, 62) == 0);
  // One of its four neighbours is hot, which makes 1/5 of the temperature and 3/5 of full red.
  CHECK(red_at(1, 40, 62) == 153);
}

TEST_CASE_FIXTURE(plate, "on a GPU: the heat demo has the host's checksum") {
  const outcome alone = shell(command(1, "--size 37 --steps 40 --gpu"));
  SKIP_UNLESS(!alone.err.starts_with("heat: --gpu finds no GPU"), "this machine has no GPU");
  for (const int ranks : {1, 4, 6})
    CHECK(checksum(ranks, "--size 37 --steps 40 --gpu") == checksum(1, "--size 37 --steps 40"));
}

TEST_CASE_FIXTURE(plate, "the heat demo shows its progress on a terminal") {
  NEEDS_TERMINAL();
  const std::string shown =
      shell("script -qec '$troupe run -n 2 $heat --size 9 --steps 4' /dev/null").out;
  CHECK_HAS(shown, "#                         ] 50%");
  CHECK_HAS(shown, "100%\r\033[K4 steps");
}

TEST_CASE_FIXTURE(plate, "the heat demo names a bad argument once") {
  for (const auto& [arguments, complaint] :
       {std::pair{"--size 0 --steps 1", "--size"},
        {"--size 99999 --steps 1", "--size"},
        {"--size 8 --steps x", "--steps"},
        {"--size 8", "--steps is required"},
        {"--size 8 --steps 1 --picture no/such.png", "cannot write no/such.png: No such file"},
        {"--size 8 --steps 1 --picture /dev/full", "No space left"}}) {
    const outcome result = shell(command(3, arguments));
    CHECK(result.status != 0);
    CHECK(result.out == "");
    CHECK_HAS(result.err, complaint);
    CHECK(result.err.find(complaint) == result.err.rfind(complaint));
  }
}

} // namespace
} // namespace troupe::test
