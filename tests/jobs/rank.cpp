// The program that the multi-process tests launch. Its first argument names a scenario.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <map>
#include <numeric>
#include <thread>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

#include "tests/support/pattern.hpp"
#include "tests/support/process_status.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

struct scene {
  node& self;
  group world;
  int rank;
  int size;
  std::string argument;
};

void require(bool holds, const char* what) {
  if (!holds)
    throw std::runtime_error{what};
}

long peak_kib() {
  return status_kib("VmHWM:");
}

/// Has the kernel answer each of `calls` with `action`, in every thread.
void filter(const std::vector<unsigned>& calls, unsigned action) {
  std::vector<sock_filter> code{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const unsigned call : calls)
    code.insert(code.end(), {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                             BPF_STMT(BPF_RET | BPF_K, action)});
  code.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  require(
      ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0,
      "cannot install a seccomp filter");
}

void barriers(const scene& job) {
  for (int round = 0; round < 1000; ++round)
    job.world.barrier().wait();
}

void exchange(const scene& job) {
  const auto seed = [](int from, int to) {
    return static_cast<std::uint64_t>(from) * 100 + static_cast<std::uint64_t>(to);
  };
  for (const std::size_t size : {0U, 8U, 5000U, 70'000U, job.size <= 2 ? 8U << 20 : 1U << 20}) {
    std::vector<request> sends(static_cast<std::size_t>(job.size));
    for (int to = 0; request & send : sends) {
      send = job.world.send(to, size, pattern(size, seed(job.rank, to)));
      ++to;
    }
    for (int count = 0; count < job.size; ++count) {
      auto received = job.world.recv_new(any_source, size);
      const int from = received.wait().source;
      require(same(received.take(), pattern(size, seed(from, job.rank))), "a message is wrong");
    }
    wait_all(sends);
  }
  const auto total = job.world.allreduce(std::vector(50'000, job.rank + 1), sum).take();
  require(total == std::vector(50'000, job.size * (job.size + 1) / 2), "a sum is wrong");
  barriers(job);
  fmt::print("rank {} of {} is done\n", job.rank, job.size);
}

/// Before each of two exchanges, waits for the end of a FIFO.
void gated_exchange(const scene& job) {
  for (const int round : {0, 1}) {
    std::ifstream{fmt::format("{}{}-{}", job.argument, job.rank, round)}.get();
    exchange(job);
  }
}

/// Prints, for each other rank, whether a message comes from it.
void greet_all(const scene& job) {
  for (int other = 0; other < job.size; ++other) {
    try {
      request heard = job.world.recv_new(other, 0);
      job.world.send(other, 0, bytes{}).wait();
      heard.wait();
      fmt::print("rank {} heard rank {}\n", job.rank, other);
    } catch (const error& failure) {
      fmt::print("{}\n", failure.what());
    }
  }
}

void send_and_exit(const scene& job) {
  const auto payload = [](std::uint64_t i) { return pattern(i == 99 ? 1 << 20 : 10'000, i); };
  for (std::uint64_t i = 0; i < 100; ++i) {
    if (job.rank == 0)
      job.world.send(1, 0, payload(i)).wait();
    else
      require(same(job.world.recv_new(0, 0).take(), payload(i)), "a message is wrong");
  }
  if (job.rank == 1)
    fmt::print("all 100 came\n");
}

void default_handlers(const scene& job) {
  job.world.barrier().wait();
  // AddressSanitizer takes SIGILL, to report the traps of other sanitizers.
  const bool is_sanitized = std::getenv("ASAN_OPTIONS") != nullptr;
  for (const int number : {SIGINT, SIGTERM, SIGABRT, SIGILL})
    require(std::signal(number, SIG_DFL) == SIG_DFL || (number == SIGILL && is_sanitized),
            "a signal has got a handler");
}

void exchange_denied(const scene& job) {
  std::vector<unsigned> calls{SYS_process_vm_writev};
  if (job.argument == "both")
    calls.push_back(SYS_process_vm_readv);
  filter(calls, SECCOMP_RET_ERRNO | EPERM);
  exchange(job);
}

/// Dies of SIGSYS if the kernel is asked to copy.
void kernel_copy_fatal(const scene& job) {
  filter({SYS_process_vm_readv, SYS_process_vm_writev}, SECCOMP_RET_KILL_PROCESS);
  const bytes expected = pattern(8 << 20);
  auto allocated = job.self.allocate(expected.size());
  std::ranges::copy(expected, allocated.begin());
  if (job.rank == 0)
    job.world.send(1, 0, job.argument == "allocated" ? const_layout{allocated} : expected).wait();
  else
    require(same(job.world.recv_new(0, 0).take(), expected), "the message is wrong");
}

void huge(const scene& job) {
  constexpr std::uint64_t size = (std::uint64_t{2} << 30) + 100;
  std::vector<std::uint32_t> data(size / 4);
  if (job.rank == 0) {
    std::iota(data.begin(), data.end(), 1);
    job.world.send(1, 0, data).wait();
    return;
  }
  const std::uint64_t length = job.world.recv(0, 0, data).wait().bytes;
  const auto gap = [](std::uint32_t one, std::uint32_t next) { return next != one + 1; };
  require(data[0] == 1 && std::ranges::adjacent_find(data, gap) == data.end(), "the data is wrong");
  fmt::print("{}\n", length);
}

/// Rank 1 receives nothing until rank 0 is stuck. Prints by how many KiB its memory grew.
void flood(const scene& job) {
  constexpr int count = 300'000;
  job.world.barrier().wait();
  const long before = peak_kib();
  bool throttled = false;
  if (job.rank == 1)
    job.world.recv_new(0, 1).wait();
  for (int i = 0, got = 0; i < count; ++i) {
    request moved =
        job.rank == 0 ? job.world.send(1, 0, value(i)) : job.world.recv(0, 0, value(got));
    if (job.rank == 0 && !throttled && !moved.wait_for(200ms)) {
      throttled = true;
      job.world.send(1, 1, bytes{}).detach();
    }
    moved.wait();
    require(job.rank == 0 || got == i, "a message was lost");
  }
  fmt::print("{}\n", peak_kib() - before);
}

/// Rank 0 idles inside a wait, and the others outside Troupe. Prints percent of a core, and KiB.
void idle(const scene& job) {
  const std::chrono::seconds time{std::stoi(job.argument)};
  job.world.barrier().wait();
  const std::clock_t start = std::clock();
  if (job.rank == 0)
    require(!job.world.probe(0, 0).wait_for(time), "a message came");
  else
    std::this_thread::sleep_for(time);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  fmt::print("{} {}\n", 100 * seconds / static_cast<double>(time.count()), peak_kib());
  job.world.barrier().wait();
}

/// Rank 1 dies with requests of every kind pending on rank 0, which prints how each ended.
void death(const scene& job) {
  std::signal(SIGTERM, SIG_IGN); // More time to report, on a loaded machine.
  // Rank 2 may still be in this barrier when rank 1 dies.
  std::error_code ignored;
  job.world.barrier().wait(ignored);
  if (job.rank == 1) {
    job.world.send(0, 9, pattern(8)).wait();
    job.world.send(0, 8, pattern(1 << 20)).detach();
    job.world.probe(0, 1).wait();
    ::raise(SIGKILL);
  }
  if (job.rank == 2) {
    job.world.recv_new(0, 0).wait();
    job.world.send(0, 3, bytes{}).wait();
    return;
  }
  std::map<std::string, request> pending;
  pending["recv"] = job.world.recv_new(1, 2);
  pending["any_source"] = job.world.recv_new(any_source, 2);
  pending["barrier"] = job.world.barrier();
  request survivor = job.world.recv_new(any_source, 3, {.survive_loss = true});
  pending["send"] = job.world.send(1, 1, pattern(1 << 20));
  std::error_code code;
  pending["recv"].wait(code);
  pending["announced"] = job.world.recv_new(1, 8);
  pending["later"] = job.world.send(1, 0, bytes{});
  for (auto& [name, each] : pending) {
    each.wait(code);
    require(code == errc::peer_lost && each.failure()->rank() == 1, "a request did not fail");
    fmt::print("{}: {}\n", name, each.failure()->what());
  }
  require(same(job.world.recv_new(1, 9).take(), pattern(8)), "a sent message was lost");
  job.world.send(2, 0, bytes{}).wait();
  fmt::print("survivor: {}\n", survivor.wait().source);
}

/// The ranks pass large messages round until one of them kills itself in the middle.
void death_in_transfer(const scene& job) {
  std::signal(SIGTERM, SIG_IGN);
  bytes data(16 << 20);
  job.world.barrier().wait();
  if (job.rank == std::stoi(job.argument))
    ::ualarm(50'000, 0);
  for (;;)
    (job.rank == 0 ? job.world.send(1, 0, data) : job.world.recv(0, 0, data)).wait();
}

/// The last rank exits with 3; the others fail because it has gone.
void exit_three(const scene& job) {
  if (job.rank == job.size - 1)
    std::exit(3);
  job.world.recv_new(job.size - 1, 0).wait();
}

void abort_job(const scene& job) {
  // After one barrier, a rank may still be calling a peer, and would find it gone before it hears
  // why.
  for (int round = 0; round < 2; ++round)
    job.world.barrier().wait();
  if (job.rank == 1)
    job.self.abort(std::stoi(job.argument));
  ::pause();
}

void lines_then_abort(const scene& job) {
  job.world.barrier().wait();
  for (int line = 0; line < 20; ++line) {
    for (int part = 0; part < 100; ++part)
      std::fputs(std::string(1000, static_cast<char>('a' + job.rank)).c_str(), stdout);
    std::fputs("\n", stdout);
  }
  job.world.barrier().wait();
  std::abort();
}

void pid_then_wait(const scene& job) {
  job.world.barrier().wait();
  fmt::print("{}\n", ::getpid());
  job.world.probe(job.rank, 0).wait();
}

void second_node(const scene& /*job*/) {
  const node another;
}

void unobserved_failure(const scene& job) {
  job.world.send(job.size, 0, bytes{}).detach();
}

const std::map<std::string_view, void (*)(const scene&)> scenarios{
    {"nothing", [](const scene& job) { job.world.barrier().wait(); }},
    {"hear_anyone", [](const scene& job) { job.world.recv_new(any_source, 0).wait(); }},
    {"barriers", barriers},
    {"exchange", exchange},
    {"gated_exchange", gated_exchange},
    {"greet_all", greet_all},
    {"send_and_exit", send_and_exit},
    {"default_handlers", default_handlers},
    {"exchange_denied", exchange_denied},
    {"kernel_copy_fatal", kernel_copy_fatal},
    {"huge", huge},
    {"flood", flood},
    {"idle", idle},
    {"death", death},
    {"death_in_transfer", death_in_transfer},
    {"exit_three", exit_three},
    {"abort", abort_job},
    {"lines_then_abort", lines_then_abort},
    {"pid_then_wait", pid_then_wait},
    {"second_node", second_node},
    {"unobserved_failure", unobserved_failure},
};

} // namespace
} // namespace troupe::test

int main(int argc, char** argv) {
  const rlimit no_core_files{};
  ::setrlimit(RLIMIT_CORE, &no_core_files);
  try {
    troupe::node self;
    const troupe::group world = self.world();
    troupe::test::scenarios.at(argc > 1 ? argv[1] : "")(
        {self, world, world.rank(), world.size(), argc > 2 ? argv[2] : ""});
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
