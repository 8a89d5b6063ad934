// One rank of the jobs that tests/jobs/process_test.cpp launches:
//
//   process_rank SCENARIO [ARGUMENT]

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <map>
#include <thread>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

namespace {

using namespace std::chrono_literals;
using troupe::errc;
using troupe::group;
using troupe::value;

// Globals, as in a port from MPI. A child's exit destroys them.
std::optional<troupe::node> node;
troupe::shared_array<char> shared;
troupe::region exposed;
troupe::request pending;
std::string argument;

void require(bool holds, const char* promise) {
  if (!holds)
    throw std::runtime_error{promise};
}

errc code_of(troupe::request finishing) {
  std::error_code code;
  finishing.wait(code);
  return static_cast<errc>(code.value());
}

pid_t process_of(const group& world, int rank) {
  return world.broadcast(rank, std::vector{::getpid()}).take()[0];
}

/// A barrier that rank 1 leaves last. Rank 1's exit would otherwise fail the ranks still inside.
void barrier_before_end(const group& world) {
  world.barrier().wait();
  if (world.rank() != 1)
    return void(world.send(1, 9, std::vector<char>{}).wait());
  for (int others = 1; others < world.size(); ++others)
    world.recv(troupe::any_source, 9, std::vector<char>{}).wait();
}

void await_stop(pid_t process) {
  for (std::string facts; facts.find(") T ") == std::string::npos; std::this_thread::yield())
    std::getline(std::ifstream{fmt::format("/proc/{}/stat", process)}, facts);
}

void closed_streams(const group& world) {
  shared = node->allocate<char>(1 << 16);
  world.barrier().wait();
  std::fputs("an ordinary warning\n", stderr);
  require(std::ranges::count(shared, 0) == 1 << 16, "the memory is as it was");
  for (const int stream : {0, 1, 2}) {
    std::array<char, 64> target{};
    std::ignore = ::readlink(fmt::format("/proc/self/fd/{}", stream).c_str(), target.data(), 63);
    require(std::string_view{target.data()} == "/dev/null", "no descriptor is below 3");
  }
}

void child_exits(const group& world) {
  shared = node->allocate<char>(1 << 16);
  std::ranges::fill(shared, 7);
  exposed = world.expose(shared);
  int heard = 0;
  pending = world.recv(1 - world.rank(), 0, value(heard));
  world.barrier().wait();
  if (::fork() == 0)
    std::exit(pending.test() &&
                      code_of(world.send(1 - world.rank(), 0, std::vector{9})) == errc::closed
                  ? 127
                  : 1);
  int status = 0;
  ::wait(&status);
  require(WIFEXITED(status) && WEXITSTATUS(status) == 127, "the child exits as it has asked");
  world.barrier().wait();
  world.send(1 - world.rank(), 0, std::vector{5}).wait();
  pending.wait();
  require(heard == 5 && std::ranges::count(shared, 7) == 1 << 16, "the parent has lost nothing");
  exposed = {};
}

/// Rank 1 leaves with a send that nobody takes, while the others wait for another message.
void leave_with_send(const group& world) {
  barrier_before_end(world);
  if (world.rank() != 1)
    return void(world.recv(1, 2, std::vector<char>{}).wait());
  for (int rank = 0; rank < world.size(); rank += 2)
    world.send(rank, 1, std::vector<char>(1 << 20)).detach();
  node.reset();
  std::exit(3);
}

/// Rank 1 exits with its node open, and with a full socket or ring and a backlog for a slow
/// receiver. With an argument, it does so from a handler.
void exit_after_sends(const group& world) {
  constexpr int awaited = 150;
  const auto payload = [](int number) {
    return std::vector<char>(9000, static_cast<char>(number));
  };
  barrier_before_end(world);
  for (int number = 0; number < awaited + 50; ++number) {
    if (world.rank() == 0) {
      require(world.recv(1, 0, payload(0)).take() == payload(number), "what has been sent arrives");
      std::this_thread::sleep_for(100us);
    } else if (number < awaited) {
      world.send(0, 0, payload(number)).wait();
    } else {
      world.send(0, 0, payload(number)).detach();
    }
  }
  if (world.rank() == 0)
    return;
  static const troupe::node* const volatile never_closed = new troupe::node{std::move(*node)};
  if (argument.empty())
    std::exit(0);
  world.on_active("exit", [](const troupe::active_message& /*message*/) { std::exit(0); });
  world.send_active(1, "exit", 0, std::vector<char>{}).detach();
  for (;;)
    never_closed->main_lane().progress();
}

/// Rank 1 exits with its node still in a global: from a handler, or from a signal's handler so many
/// microseconds into a wait.
void exit_inside(const group& world) {
  barrier_before_end(world);
  if (world.rank() == 0)
    return require(code_of(world.recv(1, 0, std::vector<char>{})) == errc::peer_lost, "it is gone");
  if (argument.empty()) {
    world.on_active("exit", [](const troupe::active_message& /*message*/) { std::exit(0); });
    world.send_active(1, "exit", 0, std::vector<char>{}).detach();
  } else {
    // NOLINTNEXTLINE(bugprone-signal-handler): programs do this, whatever POSIX allows.
    std::signal(SIGALRM, [](int /*signal*/) { std::exit(0); });
    ::ualarm(static_cast<useconds_t>(std::stoi(argument)), 0);
  }
  world.recv(0, 0, std::vector<char>{}).wait();
}

void exit_with_send(const group& world) {
  barrier_before_end(world);
  if (world.rank() == 0)
    return void(code_of(world.recv(1, 0, std::vector<char>{})));
  world.send(0, 1, std::vector<char>(1 << 20)).detach();
  static const troupe::node* const volatile never_closed = new troupe::node{std::move(*node)};
  std::exit(never_closed != nullptr ? 0 : 1);
}

void throw_with_send(const group& world) {
  if (world.rank() == 0)
    std::this_thread::sleep_for(1h);
  try {
    const troupe::node own = std::move(*node);
    world.send(0, 1, std::vector<char>(1 << 20)).detach();
    throw std::runtime_error{"on its way"};
  } catch (const std::runtime_error&) {
    std::exit(3);
  }
}

/// Rank 0 uses up its addresses, and is then sent more short messages than its reserve could hold.
void exhaust_memory(const group& world) {
  world.barrier().wait();
  if (world.rank() == 1) {
    for (std::error_code code; !code;)
      world.send(0, 1, std::vector<char>(100)).wait(code);
    return;
  }
  troupe::request never = world.recv(1, 2, std::vector<char>{});
  rlimit limit{0, RLIM_INFINITY};
  std::ifstream{"/proc/self/statm"} >> limit.rlim_cur;
  limit.rlim_cur *= static_cast<rlim_t>(::getpagesize());
  ::setrlimit(RLIMIT_AS, &limit);
  std::error_code code;
  never.wait(code);
  limit.rlim_cur = RLIM_INFINITY;
  ::setrlimit(RLIMIT_AS, &limit);
  require(code == errc::out_of_memory, "the receive fails for want of memory");
  std::puts(never.failure()->what());
}

/// Rank 0 has no descriptor left for so many milliseconds, while rank 1 calls it.
void exhaust_descriptors(const group& world) {
  const std::string sign = "short";
  if (world.rank() == 1) {
    while (::access(sign.c_str(), F_OK) != 0)
      std::this_thread::yield();
    troupe::request sent = world.send(0, 0, std::vector{1});
    std::puts(code_of(std::move(sent)) == errc{} ? "sent" : "refused");
    return void(world.recv(0, 0, std::vector{0}).wait());
  }
  std::vector<int> held;
  for (int copy = 0; (copy = ::dup(0)) >= 0;)
    held.push_back(copy);
  std::ignore = ::symlink(".", sign.c_str());
  std::this_thread::sleep_for(std::chrono::milliseconds{std::stoi(argument)});
  std::ranges::for_each(held, ::close);
  if (code_of(world.recv(1, 0, std::vector{0})) == errc{})
    world.send(1, 0, std::vector{0}).wait();
}

void allocate(const group& /*world*/) {
  shared = node->allocate<char>(64 << 20);
}

/// Rank 1 is stopped with a long send announced, and rank 0 makes every kind of timed call.
void frozen_peer(const group& world) {
  const pid_t other = process_of(world, 1);
  std::vector<std::uint64_t> memory(1 << 19, 1);
  exposed = world.expose(memory);
  const auto key = world.broadcast(1, std::vector{exposed.key()}).take()[0];
  if (world.rank() == 0)
    world.fetch_add(key, 0, 0).wait();
  world.barrier().wait();
  if (world.rank() == 1) {
    troupe::request sent = world.send(0, 1, memory);
    troupe::request brief = world.send(0, 6, std::vector{1}, {.synchronous = true});
    world.send(0, 2, std::vector<char>{}).wait();
    world.recv(0, 3, std::vector<char>{}).wait();
    require(code_of(std::move(sent)) == errc::timed_out, "the sender hears of the deadline");
    require(code_of(std::move(brief)) == errc::timed_out, "also if one packet holds it all");
    require(code_of(world.recv(0, 4, memory, {.deadline = 300ms})) == errc::timed_out,
            "a send that has timed out is not delivered");
    world.send(0, 5, std::vector{1}).wait();
    return void(exposed = {});
  }
  world.recv(1, 2, std::vector<char>{}).wait();
  ::kill(other, SIGSTOP);
  await_stop(other);
  {
    std::vector<std::vector<std::uint64_t>> lent(5, memory);
    std::vector<troupe::request> calls;
    calls.push_back(world.recv(1, 1, lent[0], {.deadline = 50ms}));
    calls.push_back(world.recv(1, 6, std::vector{0}, {.deadline = 50ms}));
    calls.push_back(world.send(1, 4, lent[1], {.deadline = 50ms}));
    calls.push_back(world.allreduce(lent[2], troupe::sum, {.deadline = 50ms, .algorithm = "ring"}));
    calls.push_back(world.get(key, 0, lent[3], {.deadline = 50ms}));
    calls.push_back(world.put(key, 0, lent[4], {.deadline = 50ms}));
    calls.push_back(world.fetch_add(key, 0, 0, {50ms}));
    calls.push_back(world.flush({50ms}));
    for (troupe::request& each : calls)
      require(code_of(std::move(each)) == errc::timed_out, "each call ends at its deadline");
  }
  ::kill(other, SIGCONT);
  world.send(1, 3, std::vector<char>{}).wait();
  require(world.recv(1, 5, std::vector{0}).take()[0] == 1, "the link goes on");
  exposed = {};
}

/// Rank 1 stops amid a long message, whose sender has a deadline.
void frozen_amid_send(const group& world) {
  const auto peak_bytes = [] {
    rusage used{};
    ::getrusage(RUSAGE_SELF, &used);
    return static_cast<std::size_t>(used.ru_maxrss) << 10;
  };
  const pid_t other = process_of(world, 1);
  std::vector<char> memory(128 << 20);
  // Under load, the whole message may outrun the stop, or none of it leave before the deadline.
  for (int round = 0; round < 20; ++round) {
    std::memset(memory.data(), 1 - world.rank(), memory.size());
    troupe::request received = world.rank() == 1 ? world.recv(0, 0, memory) : troupe::request{};
    world.barrier().wait();
    std::error_code code;
    if (world.rank() == 1) {
      troupe::request over = world.recv(0, 1, std::vector<char>{});
      while (std::atomic_ref{memory.front()} == 0 && !over.test()) {
      }
      ::raise(SIGSTOP);
      over.wait();
      received.cancel();
      received.wait(code);
      require(code || std::memchr(memory.data(), 0, memory.size()) == nullptr,
              "a receive that succeeds has the sender's bytes");
    } else {
      const std::size_t before = peak_bytes();
      world.send(1, 0, memory, {.deadline = 300ms}).wait(code);
      require(peak_bytes() < before + memory.size() / 2, "the send does not copy its data");
      const troupe::request over = world.send(1, 1, std::vector<char>{});
      await_stop(other);
      ::kill(other, SIGCONT);
    }
    const std::vector ends{code ? 1 : 0, code == errc::timed_out ? 1 : 0};
    const auto both = world.allreduce(std::vector{ends}, troupe::sum).take();
    require(both[0] != 1, "the send and the receive fail together");
    if (both[1] == 2)
      return;
  }
  require(false, "a stop comes amid the payload");
}

bool holds(const std::vector<char>& memory, char value) {
  return std::memchr(memory.data(), value, memory.size()) != nullptr;
}

/// Rank 1 is stopped, before or amid copies from it, to it and within it.
void frozen_in_copies(const group& world) {
  const pid_t other = process_of(world, 1);
  std::vector<char> memory(64 << 20);
  std::memset(memory.data(), 1, memory.size());
  exposed = world.expose(memory);
  const auto key = world.broadcast(1, std::vector{exposed.key()}).take()[0];
  for (int round = 0; round < 4 && world.rank() == 0; ++round) {
    const troupe::deadline limit{500ms};
    std::memset(memory.data(), 0, memory.size());
    if (round >= 2) {
      ::kill(other, SIGSTOP);
      await_stop(other);
    }
    troupe::request copied = round % 2 == 0
                                 ? world.copy(troupe::view<char>{key}, memory, {.deadline = limit})
                                 : world.copy(memory, troupe::view<char>{key}, {.deadline = limit});
    while (round == 0 && std::atomic_ref{memory[1 << 20]} == 0 &&
           std::chrono::steady_clock::now() < limit.when())
      node->main_lane().progress();
    ::kill(other, SIGSTOP);
    const auto code = code_of(std::move(copied));
    require(code == errc::timed_out || (round < 2 && code == errc{}),
            "a copy ends at its deadline, unless it has outrun the stop");
    std::memset(memory.data(), 7, memory.size());
    ::kill(other, SIGCONT);
    std::array<char, 8> probe{};
    world.copy(troupe::view<char>{key}.strided({{probe.size(), 1}}), probe).wait();
    require(!holds(memory, 0) && !holds(memory, 1), "nothing lands late");
  }
  world.barrier().wait();
  require(world.rank() == 0 || !holds(memory, 7), "nothing is read late");
  exposed = {};
}

/// Rank 1 is stopped, and so cannot pass on a multicast from rank 0 to rank 2.
void frozen_relay(const group& world) {
  const pid_t relay = process_of(world, 1);
  std::vector<char> memory(8 << 20, world.rank() == 0 ? 1 : 0);
  for (int rank = 0; rank < 3; ++rank)
    world.send(rank, 9, std::vector{1}).wait();
  for (int rank = 0; rank < 3; ++rank)
    world.recv(rank, 9, std::vector{0}).wait();
  world.barrier().wait();
  if (world.rank() == 0) {
    ::kill(relay, SIGSTOP);
    await_stop(relay);
    require(code_of(world.multicast({1, 2}, 0, memory, {.deadline = 50ms, .tree = "chain"})) ==
                errc::timed_out,
            "the root's call ends at its deadline");
    world.recv(2, 1, std::vector<char>{}).wait();
    ::kill(relay, SIGCONT);
  } else if (world.rank() == 2) {
    world.probe(0, 0).wait();
    require(code_of(world.recv(0, 0, memory, {.deadline = 50ms})) == errc::timed_out,
            "a receive behind the relay ends at its deadline");
    world.send(0, 1, std::vector<char>{}).wait();
  } else {
    code_of(world.recv(0, 0, memory));
  }
  world.barrier().wait();
  require(world.rank() != 2 || !holds(memory, 1), "nothing lands late");
}

/// Rank 1 is stopped amid a long "put" or "send", and rank 0 closes. Then rank 1 goes on.
void late_write(const group& world) {
  constexpr std::size_t bytes = 128 << 20;
  const pid_t other = process_of(world, 1);
  const bool puts = argument == "put";
  shared = node->allocate<char>(puts ? bytes : 0);
  std::vector<char> plain(puts ? 0 : bytes);
  const std::span<char> memory = puts ? std::span<char>{shared} : plain;
  std::memset(memory.data(), world.rank(), bytes);
  exposed = world.expose(memory);
  const auto key = world.broadcast(0, std::vector{exposed.key()}).take()[0];
  if (world.rank() == 1) {
    code_of(puts ? world.put(key, 0, memory) : world.send(0, 0, memory));
    std::_Exit(0);
  }
  if (!puts)
    pending = world.recv(1, 0, memory);
  while (std::atomic_ref{memory[bytes / 50]} == 0)
    node->main_lane().progress();
  ::kill(other, SIGSTOP);
  code_of(node->start_close(100ms));
  std::memset(memory.data(), 0, bytes);
  ::kill(other, SIGCONT);
  while (::kill(other, 0) == 0)
    std::this_thread::sleep_for(1ms);
  require(std::memchr(memory.data(), 1, bytes) == nullptr, "nothing lands late");
  code_of(exposed.release());
  std::puts("untouched");
}

void death_in_allreduce(const group& world) {
  world.barrier().wait();
  std::vector<double> data(1 << 20, 1);
  if (world.rank() == 1)
    std::thread{[&] {
      while (std::atomic_ref{data[data.size() / 2]} == 1) {
      }
      std::raise(SIGKILL);
    }}.detach();
  errc code{};
  while (code == errc{})
    code = code_of(world.allreduce(data, troupe::sum));
  require(code == errc::peer_lost, "a death is a loss");
}

void close_and_fail(const group& world) {
  barrier_before_end(world);
  if (world.rank() == 1) {
    node.reset();
    std::exit(3);
  }
  require(code_of(world.recv(troupe::any_source, 0, std::vector{0})) == errc::peer_lost,
          "the failure is reported");
  fmt::print("told\n");
}

void loss_once(const group& world) {
  if (world.rank() == 2)
    std::raise(SIGKILL);
  if (world.rank() == 1) {
    world.recv(0, 0, std::vector<char>{}).wait();
    return void(world.send(0, 0, std::vector{1}).wait());
  }
  const auto from_any = [](const group& ranks, troupe::time_limit limit = {}) {
    return ranks.recv(troupe::any_source, 0, std::vector{0}, {.deadline = limit});
  };
  require(code_of(world.recv(2, 0, std::vector{0})) == errc::peer_lost, "the loss is reported");
  troupe::request later = from_any(world);
  require(code_of(from_any(world.scope("other"))) == errc::peer_lost, "each group hears of it");
  require(code_of(from_any(world.scope("other"), 10ms)) == errc::timed_out, "but only once");
  world.send(1, 0, std::vector<char>{}).wait();
  require(later.wait().source == 1, "a later receive goes on");
}

/// One rank dies as soon as it has its node, and its watchers close at once.
void die_at_once(const group& world) {
  if (world.rank() == world.size() / 2 + 1)
    std::raise(SIGKILL);
  if (world.rank() == 0)
    require(code_of(world.recv(troupe::any_source, 0, std::vector{0})) == errc::peer_lost,
            "the death is noticed");
  if (world.rank() == 0)
    std::puts("noticed");
}

/// Reads each byte of messages that have come by every path into memory that was never written.
void receive_fresh(const group& world) {
  for (const std::size_t bytes : {8UL, 40'000UL, 8UL << 20}) {
    const std::unique_ptr<char, decltype(&std::free)> memory{static_cast<char*>(std::malloc(bytes)),
                                                             std::free};
    const std::span data{memory.get(), bytes};
    if (world.rank() == 1)
      std::ranges::fill(data, 1);
    (world.rank() == 1 ? world.send(0, 0, data) : world.recv(1, 0, data)).wait();
    require(std::memchr(data.data(), 0, bytes) == nullptr, "the message is whole");
  }
  require(world.allreduce(std::vector{1.0}, troupe::sum).take()[0] == 2, "the sum is right");
}

void wrong_tag(const group& world) {
  const group turned = world.subgroup({1, 0}, "turned");
  if (world.rank() == 1)
    turned.send(1, 8, std::vector{1}).wait();
  else
    code_of(turned.recv(0, 7, std::vector{0}, {.deadline = 1s}));
  world.barrier().wait();
}

} // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(const group&)> scenarios{
      {"closed_streams", closed_streams},
      {"child_exits", child_exits},
      {"leave_with_send", leave_with_send},
      {"exit_after_sends", exit_after_sends},
      {"exit_inside", exit_inside},
      {"exit_with_send", exit_with_send},
      {"throw_with_send", throw_with_send},
      {"exhaust_memory", exhaust_memory},
      {"exhaust_descriptors", exhaust_descriptors},
      {"allocate", allocate},
      {"frozen_peer", frozen_peer},
      {"frozen_amid_send", frozen_amid_send},
      {"frozen_in_copies", frozen_in_copies},
      {"frozen_relay", frozen_relay},
      {"late_write", late_write},
      {"death_in_allreduce", death_in_allreduce},
      {"close_and_fail", close_and_fail},
      {"loss_once", loss_once},
      {"die_at_once", die_at_once},
      {"receive_fresh", receive_fresh},
      {"wrong_tag", wrong_tag}};
  const auto scenario = scenarios.at(argc > 1 ? argv[1] : "");
  argument = argc > 2 ? argv[2] : "";
  if (scenario == closed_streams)
    std::ranges::for_each(std::array{0, 1, 2}, ::close);
  scenario(node.emplace().world());
  node.reset();
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  node.reset();
  return 1;
}
