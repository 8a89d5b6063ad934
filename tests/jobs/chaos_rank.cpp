// One rank of the jobs that tests/jobs/chaos_test.cpp launches:
//
//   chaos_rank SCENARIO [ARGUMENT...]

#include <malloc.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <random>
#include <set>
#include <thread>

#include <caf/all.hpp>
#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "tests/support/pattern.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

struct scene {
  caf::actor_system& system;
  node& self;
  group world;
  std::vector<std::string> given;
};

void require(bool holds, const char* what) {
  if (!holds)
    throw std::logic_error{what};
}

/// What the victim does with each of the others, and they with it, for as long as both live.
class traffic {
public:
  traffic(const scene& job, int victim)
      : job_{job}, world_{job.world}, victim_{victim}, region_{world_.expose(memory_)},
        keys_(static_cast<std::size_t>(world_.size())) {
    world_.on_active("chaos", [](const active_message& /*message*/) {});
    job.self.publish(job.system.spawn([]() -> caf::behavior {
      return {[](const buffer& same) { return same; }};
    }),
                     "echo");
    world_.allgather(std::vector{region_.key()}, keys_).wait();
    for (int rank = 0; rank < world_.size(); ++rank)
      echoes_.push_back(job.self.lookup(rank, "echo", {deadline{}}));
  }

  /// Ends only by throwing.
  void keep_up(const std::string& kind, int other) const {
    const peer_map partner{world_.peer_of(other)};
    std::optional<stream> both;
    if (kind == "streams")
      both.emplace(job_.self, fmt::format("with {}", other + world_.rank()),
                   stream_options{.from = partner, .to = partner, .block_size = data_.size()});
    const caf::actor& echo = echoes_[static_cast<std::size_t>(other)];
    try {
      for (std::size_t turn = 0;; ++turn)
        step(kind, other, both, echo, std::span{data_}.first(turn % 2 == 0 ? data_.size() : 8));
    } catch (const error&) {
      std::error_code ignored;
      if (both)
        both->close().wait(ignored);
      throw;
    }
  }

private:
  void step(const std::string& kind, int other, const std::optional<stream>& both,
            const caf::actor& echo, std::span<const std::byte> part) const {
    const region_key& theirs = keys_[static_cast<std::size_t>(other)];
    bytes in(part.size());
    if (kind == "messages") {
      wait_all(world_.recv(other, 0, in), world_.send(other, 0, part));
    } else if (kind == "drops") {
      { const request unwanted = world_.recv(other, 1, in); }
      { const request unwatched = world_.send(other, 0, bytes(part.begin(), part.end())); }
      world_.recv(other, 0, in).wait();
    } else if (kind == "accesses") {
      wait_all(world_.put(theirs, 0, part), world_.flush(other), world_.get(theirs, 0, in));
    } else if (kind == "active") {
      world_.send_active(other, "chaos", 0, part).wait();
      world_.get(theirs, 0, in).wait();
    } else if (kind == "copies") {
      world_.copy(view<std::byte>{theirs}.strided({{part.size(), 1}}), in).wait();
    } else if (both) {
      wait_all(both->write(part), both->read(in));
    } else if (kind == "actors") {
      const caf::scoped_actor asker{job_.system};
      asker->request(echo, caf::infinite, buffer{bytes(part.begin(), part.end())})
          .receive([&](const buffer& back) { in.assign(back.begin(), back.end()); },
                   [](const caf::error& why) {
                     throw error{code_of(why).value_or(errc{}), describe(why)};
                   });
    } else if (kind == "multicasts" && world_.rank() != victim_) {
      world_.recv(victim_, 0, in).wait();
    } else if (kind == "multicasts") {
      std::vector<int> others;
      for (int rank = 0; rank < world_.size(); ++rank)
        if (rank != victim_)
          others.push_back(rank);
      return void(world_.multicast(others, 0, part, {.tree = "chain"}).wait());
    } else {
      world_.allreduce(part, in, [](std::byte one, std::byte other) { return one | other; }).wait();
    }
    require(same(in, part), "the data is wrong");
  }

  const scene& job_;
  group world_;
  int victim_;
  bytes data_ = pattern(1'200'000);
  bytes memory_ = data_;
  region region_;
  std::vector<region_key> keys_;
  std::vector<caf::actor> echoes_;
};

/// Shrinks until a collective has succeeded on all who are left.
void go_on_without(const group& world) {
  for (group ranks = world.shrink().take().ranks;;) {
    std::vector<int> present(static_cast<std::size_t>(world.size()));
    present.at(static_cast<std::size_t>(world.rank())) = 1;
    std::error_code code;
    ranks.allreduce(present, sum).wait(code);
    const survivors left = ranks.shrink().take();
    ranks = left.ranks;
    if (left.last_completed == 0 || !left.lost.empty())
      continue;
    std::vector<int> lost;
    for (int rank = 0; const int each : present)
      if (++rank; each == 0)
        lost.push_back(rank - 1);
    return fmt::print("{} go on without {}\n", ranks.size(), fmt::join(lost, " "));
  }
}

/// The last rank dies, and then rank 0, which leads the shrink, so many microseconds into it.
void strike_twice(const scene& job) {
  const int last = job.world.size() - 1;
  job.world.waitall(last).wait();
  if (job.world.rank() == last)
    ::kill(::getpid(), SIGKILL);
  std::error_code code;
  job.world.barrier().wait(code);
  if (job.world.rank() != 0)
    return go_on_without(job.world);
  const request shrinking = job.world.shrink();
  std::this_thread::sleep_for(std::chrono::microseconds{std::stoi(job.given.at(0))});
  ::kill(::getpid(), SIGKILL);
}

/// Rank 1 forks a child that keeps its sockets, and closes. Only then does rank 0 call it.
void leave_child(const scene& job) {
  const std::string& sign = job.given.at(0);
  if (job.world.rank() == 1) {
    if (::fork() == 0)
      ::pause();
    job.self.close();
    std::ofstream{sign} << "closed";
  }
  while (::access(sign.c_str(), F_OK) != 0)
    std::this_thread::sleep_for(10ms);
  std::error_code code;
  if (job.world.rank() == 0) {
    job.world.send(1, 0, bytes{}, {.deadline = 60s}).wait(code);
    fmt::print("{}\n", code == errc::peer_lost ? "lost" : code.message());
    std::remove(sign.c_str());
  }
  // The launcher ends the child with its parent.
  while (::access(sign.c_str(), F_OK) == 0)
    std::this_thread::sleep_for(10ms);
}

/// The victim runs `befall` amid traffic, which must end with one of `endings`. The first argument
/// names the kind of traffic, and the third is a seed for the victim and its moment.
void amid_traffic(const scene& job, const std::function<void()>& befall,
                  const std::set<errc>& endings) {
  const std::string& kind = job.given.at(0);
  std::mt19937 random{static_cast<std::uint32_t>(std::stoul(job.given.at(2)))};
  const int victim = static_cast<int>(random() % static_cast<unsigned>(job.world.size()));
  const traffic work{job, victim};
  const auto keep_up = [&](int other) {
    try {
      work.keep_up(kind, other);
    } catch (const error& failure) {
      // The shrink of a rank that has failed sooner may overtake the revocation.
      const bool is_overtaken = endings.contains(errc::revoked) &&
                                std::string_view{failure.what()}.ends_with("shrink on this group");
      if (!is_overtaken && !endings.contains(static_cast<errc>(failure.code().value())))
        throw;
    } catch (const std::bad_alloc&) {
      require(endings.contains(errc::out_of_memory), "memory has run out");
    }
  };
  // A barrier could still fail at the others, if the victim were quick to go.
  job.world.waitall(victim).wait();
  if (job.world.rank() == victim) {
    const bool is_shared = kind == "collectives" || kind == "multicasts";
    std::vector<std::future<void>> partners;
    for (int other = 0; other < job.world.size(); ++other)
      if (other != victim && (partners.empty() || !is_shared))
        partners.push_back(std::async(std::launch::async, keep_up, other));
    std::this_thread::sleep_for(std::chrono::microseconds{random() % 40'000});
    befall();
    for (auto& each : partners)
      each.get();
  } else {
    keep_up(victim);
  }
  go_on_without(job.world);
}

/// The victim raises the signal that the second argument names.
void strike(const scene& job) {
  const auto die = [&] {
    ::kill(::getpid(), std::stoi(job.given.at(1)));
    ::pause();
  };
  amid_traffic(job, die, {errc::peer_lost});
}

void freeze_and_thaw() {
  const pid_t frozen = ::getpid();
  const pid_t helper = ::fork();
  if (helper == 0) {
    ::kill(frozen, SIGSTOP);
    std::this_thread::sleep_for(300ms);
    ::kill(frozen, SIGCONT);
    std::_Exit(0);
  }
  ::waitpid(helper, nullptr, 0);
}

void starve() {
  rlimit before{};
  ::getrlimit(RLIMIT_AS, &before);
  const rlimit none{0, before.rlim_max};
  ::setrlimit(RLIMIT_AS, &none);
  std::this_thread::sleep_for(50ms);
  ::setrlimit(RLIMIT_AS, &before);
}

/// The victim lives through the mishap that the second argument names, and then revokes the world.
void upset(const scene& job) {
  const std::string& mishap = job.given.at(1);
  const auto befall = [&] {
    if (mishap == "freeze")
      freeze_and_thaw();
    if (mishap == "starve")
      starve();
    std::this_thread::sleep_for(20ms);
    job.world.revoke();
  };
  std::set endings{errc::revoked};
  if (mishap == "starve") {
    endings.insert(errc::out_of_memory);
    // Otherwise the heap would serve each step from what the last has freed.
    ::mallopt(M_MMAP_THRESHOLD, 32 << 10);
  }
  amid_traffic(job, befall, endings);
}

/// Makes collectives for so many milliseconds, until a file exists, or until one fails. It says
/// when it has begun.
void reduce(const scene& job) {
  const auto until = clock::now() + std::chrono::milliseconds{std::stoi(job.given.at(0))};
  const auto goes_on = [&] {
    return clock::now() < until && (job.given.size() < 2 || !std::filesystem::exists(job.given[1]));
  };
  const std::vector data(25'000, 7);
  try {
    job.world.barrier().wait();
    fmt::print("begun\n");
    while (job.world.allreduce(std::vector{goes_on() ? 1 : 0}, min).take()[0] != 0)
      require(job.world.allreduce(std::vector{data}, max).take() == data, "the data is wrong");
  } catch (const error& failure) {
    require(failure.code() == errc::peer_lost, failure.what());
  }
  go_on_without(job.world);
}

/// All are linked to all, and the last rank sends long messages to the first two of three hosts
/// until one is lost.
void pour(const scene& job) {
  const group& world = job.world;
  const int last = world.size() - 1;
  const int receivers = world.size() / 3 * 2;
  bytes data(32 << 20);
  std::vector<request> pending;
  for (int rank = 0; rank <= last; ++rank)
    wait_all(world.send(rank, 1, bytes{}), world.recv(rank, 1, bytes{}));
  try {
    for (bool is_first = true;; is_first = false, pending.clear()) {
      for (int rank = 0; rank < receivers && world.rank() == last; ++rank)
        pending.push_back(world.send(rank, 0, data));
      if (world.rank() != last)
        pending.push_back(world.recv(world.rank() < receivers ? last : 0, 0, data));
      if (is_first)
        fmt::print("begun\n");
      wait_all(pending);
    }
  } catch (const error& failure) {
    require(failure.code() == errc::peer_lost, failure.what());
  }
  go_on_without(world);
}

/// Rank 1 calls nothing for so many milliseconds.
void compute(const scene& job) {
  job.world.barrier().wait();
  const auto until = clock::now() + std::chrono::milliseconds{std::stoi(job.given.at(0))};
  while (job.world.rank() == 1 && clock::now() < until) {
  }
  job.world.barrier().wait();
}

/// The last rank raises a signal, and the others, who have no link, say that they have noticed.
/// Given a file to pass the moment in, they add how many milliseconds that took. The steady clock
/// is one for all namespaces.
void notice(const scene& job) {
  const std::string moment = job.given.size() > 1 ? job.given[1] : "/dev/null";
  const auto now = [] {
    return std::chrono::duration<double, std::milli>{clock::now().time_since_epoch()}.count();
  };
  if (job.world.rank() == job.world.size() - 1) {
    std::this_thread::sleep_for(1500ms);
    std::ofstream{moment} << fmt::to_string(now());
    ::kill(::getpid(), std::stoi(job.given.at(0)));
  }
  std::error_code code;
  job.world.recv(any_source, 0, bytes{}).wait(code);
  const double noticed = now();
  require(code == errc::peer_lost, "it was no loss");
  double struck = 0;
  fmt::print("noticed{}\n",
             std::ifstream{moment} >> struck ? fmt::format(" in {:.1f} ms", noticed - struck) : "");
}

/// All but ranks 0 and 3 close, which leaves those two without a watcher. Then rank 3 dies. Each of
/// the others adds a byte to a file when it is ready.
void thin_out(const scene& job) {
  const std::string& ready = job.given.at(0);
  const int rank = job.world.rank();
  const auto all = static_cast<std::uintmax_t>(job.world.size());
  if (rank != 0 && rank != 3)
    job.self.close();
  std::ofstream{ready, std::ios::app} << '.';
  if (rank == 3) {
    while (std::filesystem::file_size(ready) != all)
      std::this_thread::sleep_for(10ms);
    std::this_thread::sleep_for(2s);
    ::kill(::getpid(), SIGKILL);
  }
  std::error_code code;
  if (rank == 0)
    job.world.recv(any_source, 0, bytes{}, {.deadline = 60s}).wait(code);
  if (code)
    fmt::print("{}\n", code == errc::peer_lost ? "lost" : code.message());
}

/// Ranks 0 and 1 get stuck in several calls, until the file that the argument names exists.
void stick(const scene& job) {
  const group& world = job.world;
  world.barrier().wait();
  request pending;
  const caf::scoped_actor reader{job.system};
  const stream in{job.self, "samples", {.from = world.peer_of(2)}};
  if (world.rank() == 0)
    in.demand(caf::actor{reader});
  const request read = world.rank() == 1 ? in.borrow() : request{};
  if (world.rank() == 0)
    pending = world.recv(2, 7, bytes{});
  if (world.rank() == 1)
    pending = world.send(2, 8, bytes(100'000));
  request entered = world.rank() < 2 ? world.barrier() : request{};
  fmt::print("stuck\n");
  while (world.rank() >= 2 && ::access(job.given.at(0).c_str(), F_OK) != 0)
    std::this_thread::sleep_for(10ms);
  if (world.rank() == 2)
    wait_all(world.send(0, 7, bytes{}), world.recv_new(1, 8));
  if (world.rank() >= 2)
    entered = world.barrier();
  wait_all(pending, entered);
}

} // namespace
} // namespace troupe::test

int main(int argc, char** argv) {
  using namespace troupe::test;
  const std::map<std::string, void (*)(const scene&)> scenarios{{"strike", strike},
                                                                {"upset", upset},
                                                                {"strike_twice", strike_twice},
                                                                {"leave_child", leave_child},
                                                                {"reduce", reduce},
                                                                {"compute", compute},
                                                                {"notice", notice},
                                                                {"thin_out", thin_out},
                                                                {"pour", pour},
                                                                {"stick", stick}};
  try {
    troupe::config settings;
    caf::actor_system system{settings};
    troupe::node self{system};
    try {
      scenarios.at(argv[1])({system, self, self.world(), {argv + 2, argv + argc}});
    } catch (const std::exception& failure) {
      std::fprintf(stderr, "%s\n", failure.what());
      self.abort(1);
    }
    self.close();
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
