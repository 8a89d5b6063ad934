#include <fstream>
#include <sstream>

#include <fmt/format.h>

#include "protocols/settings.hpp"
#include "tests/support/checks.hpp"

namespace troupe::protocols {
namespace {

using namespace std::chrono_literals;

settings from(std::string_view entry) {
  settings read;
  const auto warnings = read.read_environment({&entry, 1});
  CHECK(warnings.empty());
  return read;
}

TEST_CASE("settings mean the same however people type them") {
  for (const char* size :
       {"65536", "64k", "64K", "64KiB", "64 kb", " 64kib\r\n", "\"64k\"", "0.0625M"})
    CHECK(from(fmt::format("TROUPE_CREDIT={}", size)).credit == 65536);
  for (const char* time : {"1500us", "1.5ms", "1.5 MS", "0.0015s", "1500µs"})
    CHECK(from(fmt::format("TROUPE_SPIN_TIME={}", time)).spin_time == 1500us);
  for (const char* no : {"off", "OFF", "0", "false", "No"})
    CHECK_FALSE(from(fmt::format("TROUPE_SHM_SINGLE_COPY={}", no)).shm_single_copy);
  for (const char* nowhere : {"Off", "no", "0", "none", "AUTO"})
    CHECK(from(fmt::format("TROUPE_TRACE={}", nowhere)).trace.empty());
  CHECK(from("troupe_strategy= FIFO ").strategy == "fifo");
  CHECK(from("TROUPE_DRIVERS=SHM, self").drivers == std::vector<std::string>{"shm", "self"});
  CHECK(from("TROUPE_KEY_FILE= '/My Key'\r").key_file == "/My Key");
  CHECK(from("TROUPE_JOB_SIZE= 010 ").job_size == 10);
  CHECK_FALSE(from("TROUPE_EAGER_LIMIT=Auto").eager_limit);
  CHECK(from("TROUPE_CREDIT=").credit == settings{}.credit);
}

TEST_CASE("a bad value is refused with the value and what is allowed") {
  for (const char* bad : {"lots", "-1", "64q", "65k", "1e400", "nan", "k", "4k4"}) {
    const error refusal = test::thrown_by([&] { from(fmt::format("TROUPE_EAGER_LIMIT={}", bad)); });
    CHECK(refusal.code() == errc::invalid_setting);
    CHECK(refusal.what() ==
          fmt::format("TROUPE_EAGER_LIMIT is \"{}\", but must be auto, or a size from 0 to 64 KiB",
                      bad));
  }
  CHECK_HAS(test::thrown_by([] { from("TROUPE_STRATEGY=lifo"); }).what(),
            "fifo, aggregate, priority");
  CHECK_HAS(test::thrown_by([] { from("TROUPE_SPIN_TIME=5"); }).what(), "a duration");
}

TEST_CASE("a file's name may start with a tilde") {
  settings given;
  given.read_environment(
      std::array<std::string_view, 2>{"TROUPE_KEY_FILE=~/A.key", "HOME=/home/a"});
  given.set("trace", " '~/t~/x' ", "");
  CHECK(given.key_file == "/home/a/A.key");
  CHECK(given.trace == "/home/a/t~/x");
}

TEST_CASE("a misspelt name is answered with the nearest") {
  const std::array<std::string_view, 2> entries{"TROUPE_EAGRE_LIMIT=1", "TROUPE_JOB=3:4"};
  const auto warnings = settings{}.read_environment(entries);
  REQUIRE(warnings.size() == 1);
  CHECK_HAS(warnings[0], "did you mean TROUPE_EAGER_LIMIT?");
  CHECK_HAS(test::thrown_by([] { settings{}.set("stratgy", "fifo", ""); }).what(), "strategy?");
}

TEST_CASE("the manual has every setting as the table does") {
  const std::string manual =
      (std::ostringstream{} << std::ifstream{SOURCE_FOLDER "/docs/settings.md"}.rdbuf()).str();
  for (const setting& each : setting_table())
    CHECK(each.values.show(settings{}) == each.default_text);
  CHECK_MESSAGE(manual.ends_with(settings_in_markdown()), "run ./dev docs");
}

} // namespace
} // namespace troupe::protocols
