#include <csignal>
#include <map>
#include <set>

#include "cli/run/first_failure.hpp"
#include "drivers/cpu_quota.hpp"
#include "drivers/topology.hpp"
#include "tests/support/launch.hpp"
#include "tests/support/service_script.hpp"

namespace troupe::test {
namespace {

using lines = std::vector<std::string>;

LONG_TEST_CASE("the launcher always exits as the rank that failed first, and names it") {
  for (int run = 0; run < (sanitized ? 6 : 200); ++run) {
    const outcome result = shell("$troupe run -n 3 $rank exit_three");
    REQUIRE(result.status == 3);
    REQUIRE(result.err.ends_with("troupe: rank 2 exited with status 3\n"));
  }
}

TEST_CASE("a rank that failed because it saw another go is not the first") {
  cli::first_failure failures;
  const auto at = [](int seconds) {
    return cli::first_failure::moment{std::chrono::seconds{seconds}};
  };
  // Rank 3 has left first, but in good order. Rank 0 has only heard of rank 2's end from rank 1.
  failures.saw_gone(3, at(1));
  failures.saw_gone(2, at(2));
  failures.saw_gone(1, at(3));
  for (const int rank : {0, 1, 2})
    failures.add({rank, 10 + rank, ""}, at(4 + rank));
  CHECK(failures.first()->status == 12);
}

TEST_CASE("abort ends the job with its code") {
  const outcome result = shell("$troupe run -n 3 $rank abort 42");
  CHECK(result.status == 42);
  CHECK(result.err == "troupe: rank 1 aborted the job with code 42\n");
  CHECK(shell("$troupe run -n 2 $rank abort 256").status == 1);
}

TEST_CASE("ranks that abort after long lines lose none, and mix none") {
  const outcome result = shell("$troupe run -n 4 --label $rank lines_then_abort");
  CHECK(result.status == 128 + SIGABRT);
  const lines printed = lines_of(result.out);
  CHECK(printed.size() == 80);
  for (int rank = 0; rank < 4; ++rank)
    CHECK(std::ranges::count(
              printed, fmt::format("[{}] {}", rank,
                                   std::string(100'000, static_cast<char>('a' + rank)))) == 20);
}

TEST_CASE("output keeps its stream and its bytes, and an unfinished last line stays apart") {
  const outcome result = shell(R"($troupe run -n 1 bash -c "printf 'a\r\n\n\0{}'; printf b >&2")");
  CHECK(result.out == std::string{"a\r\n\n\0{}", 7});
  CHECK(result.err == "b");
  CHECK(sorted(quietly("$troupe run --label -n 2 printf x")) == lines{"[0] x", "[1] x"});
}

TEST_CASE("standard input goes to rank 0 alone") {
  CHECK(sorted(quietly("seq 100000 | $troupe run -n 3 --label wc -l")) ==
        lines{"[0] 100000", "[1] 0", "[2] 0"});
}

TEST_CASE("what is typed at a terminal reaches rank 0") {
  NEEDS_TERMINAL();
  CHECK_HAS(shell("echo typed | script -qec '$troupe run -n 1 --label head -1' /dev/null").out,
            "[0] typed");
}

TEST_CASE("the program's own options are its own") {
  CHECK(quietly("$troupe run -n 1 printf '%s,' -n 3 --label --help 'a b' '' run [x,y] --") ==
        lines{"-n,3,--label,--help,a b,,run,[x,y],--,"});
  CHECK(quietly("$troupe run -n 010 echo x").size() == 10);
  CHECK(quietly("$troupe run -n 1 -- echo -- x") == lines{"-- x"});
}

TEST_CASE("a reader that stops early, or a full disk, ends the job") {
  CHECK(quietly("$troupe run -n 2 yes | head -1") == lines{"y"});
  const outcome full = shell("$troupe run -n 1 echo x > /dev/full");
  CHECK(full.status == 1);
  CHECK_HAS(full.err, "No space left");
}

TEST_CASE("no rank survives a signal to the launcher, nor does what it started") {
  for (const int number : {SIGINT, SIGTERM, SIGKILL}) {
    // timeout puts itself and its child in a process group of their own.
    process job{"exec $troupe run -n 3 bash -c 'sleep 1000 & echo $!;"
                "exec timeout 1000 $rank pid_then_wait'"};
    const lines pids = job.lines(6);
    ::kill(job.pid(), number);
    CHECK(job.finish().status == 128 + number);
    for (const std::string& pid : pids)
      CHECK(ends(std::stoi(pid)));
  }
}

TEST_CASE("what a rank leaves running is killed, even in another session") {
  const lines pids = quietly("$troupe run -n 2 setsid -w bash -c '(setsid sleep 1000 & echo $!)'");
  REQUIRE(pids.size() == 2);
  for (const std::string& pid : pids)
    CHECK(ends(std::stoi(pid)));
}

TEST_CASE("the launcher spares what it did not start") {
  CHECK(quietly("( (sleep 0.6; echo survived) & sleep 0.1 ) & exec $troupe run -n 1 sleep 0.3") ==
        lines{"survived"});
}

TEST_CASE("one signal ends a launcher whose output nobody reads") {
  const scratch_folder folder;
  process job{fmt::format("cd '{}'; mkfifo stalled; exec 3>&1; exec $troupe run -n 1 bash -c "
                          "'seq 60000; echo ready >&3; sleep 1000' 1<> stalled",
                          folder.path().string())};
  job.lines(1);
  ::kill(job.pid(), SIGTERM);
  CHECK(job.finish().status == 128 + SIGTERM);
}

TEST_CASE("signals reach the ranks, and those that ignore an interrupt are killed") {
  process job{"exec $troupe run -n 2 bash -c \"trap '' INT; trap 'echo got' USR1; echo ready;"
              "while :; do sleep 1000 & wait; done\" 2> /dev/null"};
  job.lines(2);
  ::kill(job.pid(), SIGUSR1);
  CHECK(job.lines(4) == lines{"ready", "ready", "got", "got"});
  ::kill(job.pid(), SIGINT);
  CHECK(job.finish().status == 128 + SIGINT);
}

TEST_CASE("ranks get cores of their own while there are enough, and then share them evenly") {
  const auto processors = static_cast<std::size_t>(drivers::allowed_processors());
  std::map<unsigned, int> load;
  for (const auto& share : drivers::topology{}.divide(static_cast<int>(3 * processors)))
    for (const unsigned processor : share)
      ++load[processor];
  CHECK(load.size() == processors);
  CHECK(std::ranges::all_of(load, [](auto entry) { return entry.second == 3; }));

  SKIP_UNLESS(processors > 1, "there is one processor");
  const auto distinct = [](const char* options) {
    const lines masks =
        quietly(fmt::format("$troupe run -n 2 {} grep Cpus_allowed: /proc/self/status", options));
    return std::set(masks.begin(), masks.end()).size();
  };
  CHECK(distinct("") == 2);
  CHECK(distinct("--no-bind") == 1);
  CHECK(quietly(fmt::format("taskset -c {} $troupe run -n 2 nproc", load.rbegin()->first)) ==
        lines{"1", "1"});
}

TEST_CASE("a missing program, a bad count or a bad setting is named once") {
  const outcome missing = shell("$troupe run -n 4 ./no-such-program");
  CHECK(missing.status == 127);
  CHECK(missing.err == "troupe: cannot run \"./no-such-program\": No such file or directory\n");
  CHECK(shell("$troupe run -n 2 /dev/null").status == 126);
  for (const char* count : {"0", "many", "5000"}) {
    const outcome bad = shell(fmt::format("$troupe run -n {} true", count));
    CHECK(bad.status == 2);
    CHECK_HAS(bad.err, count);
  }
  const outcome setting = shell("TROUPE_CREDIT=2x $troupe run -n 4 $rank nothing");
  CHECK(setting.status == 1);
  CHECK(setting.err == "troupe: TROUPE_CREDIT is \"2x\", but must be a size from 0 to 1 GiB\n");
}

TEST_CASE("a misspelt variable is warned of once, with or without the launcher") {
  for (const char* launcher : {"", "$troupe run -n 3"}) {
    const outcome result = shell(fmt::format("TROUPE_CREDT=1 {} $rank nothing", launcher));
    CHECK(result.status == 0);
    CHECK(result.err ==
          "troupe: TROUPE_CREDT is not a setting and is ignored; did you mean TROUPE_CREDIT?\n");
  }
}

TEST_CASE("with --keep-going, only a kill from outside is forgiven") {
  const auto status_after = [](const char* signal) {
    return shell(fmt::format(
                     "ulimit -c 0; $troupe run --keep-going -n 1 true : -n 2 sh -c 'kill -{} $$'",
                     signal))
        .status;
  };
  CHECK(status_after("KILL") == 0);
  CHECK(status_after("TERM") == 0);
  CHECK(status_after("SEGV") == 128 + SIGSEGV);
  CHECK(status_after("ABRT") == 128 + SIGABRT);
}

TEST_CASE("a prompt or a progress bar is shown before its line ends, and other lines stay whole") {
  // Each rank goes on only once the script has seen what it printed.
  CHECK(lines_from(R"(
    $troupe run -n 1 sh -c 'printf "Steps? "; until [ -e go ]; do sleep 0.02; done; echo' : \
      -n 1 sh -c 'until [ -e shown ]; do sleep 0.02; done; echo whole' > log &
    await log Steps; touch shown; await log whole; touch go; wait; cat log; wc -l < log
    $troupe run -n 1 sh -c 'until [ -e stop ]; do printf "\r50%%" >&2; sleep 0.01; done' 2> bar &
    await bar 50; touch stop; wait)") == lines{"Steps? ", "whole", "2"});
}

TEST_CASE("what is typed while a job runs, and no rank reads, is left for the shell") {
  NEEDS_TERMINAL();
  CHECK_HAS(
      shell(
          R"(echo next | script -qec '$troupe run -n 2 sleep 0.3; read -r c; echo "got $c"' /dev/null)")
          .out,
      "got next");
}

TEST_CASE("Ctrl-C at a terminal ends every rank, and reaches rank 0 once") {
  NEEDS_TERMINAL();
  CHECK(lines_from(R"(
    echo 'trap "echo >> hit$TROUPE_LOCAL_RANK" INT; echo >> up; sleep 30; sleep 0.3' > rank
    { until [[ $(cat up 2> /dev/null | wc -l) == 2 ]]; do sleep 0.02; done; sleep 0.1; printf '\3'; await hit1 ''; } |
      script -qec 'exec $troupe run -n 2 sh rank' /dev/null > /dev/null
    cat hit0 | wc -l; cat hit1 | wc -l)") == lines{"1", "1"});
}

TEST_CASE("programs with one name are one world, and a wrapper finds its rank") {
  const std::string tell = "sh -c 'echo $TROUPE_WORLD_RANK/$TROUPE_WORLD_SIZE "
                           "$TROUPE_LOCAL_RANK/$TROUPE_LOCAL_SIZE'";
  CHECK(
      sorted(quietly(fmt::format("$troupe run -n 1 --name a env {0} : -n 1 {0} : -n 2 --name a {0}",
                                 tell))) == lines{"0/1 1/4", "0/3 0/4", "1/3 2/4", "2/3 3/4"});
  CHECK_HAS(shell("$troupe run -n 1 env true : -n 2 true").err, "the same --name");
  CHECK(quietly("$troupe run -n 1 --name a env $tour : -n 3 --keep-going --name a $tour 2>&1")
            .back() == "collective: the numbers of 3 ranks add up to 3");
}

TEST_CASE("a profile with a misspelt rail brings a warning with the nearest name") {
  const auto warning = [](const char* rail) {
    return run_script(fmt::format(R"(
      echo '{{"version": 1, "rails": {{"{}": {{"latency_ns": 9, "bytes_per_second": 9}}}}}}' > profile
      TROUPE_PROFILE=profile TROUPE_DRIVERS=shm,ofi TROUPE_INTERFACE=lo $troupe run -n 2 $troupe info)",
                                  rail))
        .err;
  };
  CHECK_HAS(warning("smh"), "did you mean shm?");
  CHECK_HAS(warning("ofi:l0"), "did you mean ofi:lo?");
  CHECK_HAS(warning("memcopy"), "did you mean memcpy?");
  CHECK(warning("verbs:mlx5_0:1") == "");
  CHECK(warning("SHM") == "");
}

TEST_CASE("a key that its group can read is taken, and a missing one comes with a command") {
  CHECK(lines_from("chmod 440 key; $troupe run --service true").size() == 1);
  CHECK(lines_from(R"sh(
    export TROUPE_KEY_FILE="$PWD/it's new/key"
    eval "$($troupe status 127.0.0.1:1 2>&1 | sed 's/.*make one with: //')"
    stat -c %a "$TROUPE_KEY_FILE")sh") == lines{"600"});
}

} // namespace
} // namespace troupe::test
