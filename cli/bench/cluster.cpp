// `troupe bench --cluster`: failover, and the costs of entities. It starts its own members, on
// loopback.

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <list>
#include <random>

#include <caf/all.hpp>
#include <fmt/format.h>
#include <troupe/cluster.hpp>

#include "cli/bench/report.hpp"

namespace troupe::cli {
namespace {

using namespace std::chrono_literals;

/// An `int32_t` asks for a reply, and an `int64_t` does not.
caf::behavior responder(caf::event_based_actor* self) {
  return {[](std::int32_t number) { return number; }, [](std::int64_t /*payload*/) {},
          [](caf::get_atom) { return std::int32_t{::getpid()}; },
          [self](caf::resolve_atom) { return caf::actor_cast<caf::actor>(self); }};
}

template <class Result, class Question>
std::optional<Result> answer_of(const caf::scoped_actor& self, const caf::actor& whom,
                                Question question, std::chrono::milliseconds limit = 30s) {
  std::optional<Result> answer;
  self->request(whom, limit, question)
      .receive([&](const Result& result) { answer = result; }, [](const caf::error& /*why*/) {});
  return answer;
}

/// A member in a process of its own.
class member_process {
public:
  member_process(const std::string& key, const std::string& seed) {
    const std::string program = std::filesystem::read_symlink("/proc/self/exe");
    const std::string terms = fmt::format("--member={} {}", seed, key);
    std::array<int, 2> output{};
    if (::pipe(output.data()) != 0 || (pid_ = ::fork()) < 0)
      throw std::system_error{errno, std::generic_category(), "cannot start a member"};
    if (pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::dup2(output[1], STDOUT_FILENO);
      ::execl(program.c_str(), "troupe", "bench", "--cluster", terms.c_str(), nullptr);
      ::_exit(127);
    }
    ::close(output[1]);
    char ready = 0;
    const bool has_started = ::read(output[0], &ready, 1) == 1;
    ::close(output[0]);
    if (!has_started)
      throw std::runtime_error{"a member has not started"};
  }
  member_process(const member_process&) = delete;
  member_process& operator=(const member_process&) = delete;

  ~member_process() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const noexcept { return pid_; }

private:
  pid_t pid_ = 0;
};

node_options member_options(const std::string& key, const std::string& seed) {
  return {{{"listen", "127.0.0.1:0"}, {"join", seed}, {"key_file", key}}};
}

[[noreturn]] void serve_as_member(caf::actor_system& system, const std::string& terms) {
  const std::size_t space = terms.find(' ');
  const node self{system, member_options(terms.substr(space + 1), terms.substr(0, space))};
  const auto spawn = [&](const activation& /*own*/) { return system.spawn(responder); };
  cluster{self}.add_entity_type("remote", spawn);
  cluster{self}.add_singleton("one", spawn);
  std::puts("ready");
  std::fflush(stdout);
  for (;;)
    ::pause();
}

/// Microseconds for `burst` messages and a request, between scheduled actors.
double time_exchange(caf::actor_system& system, const caf::actor& to, int rounds, int burst) {
  const auto driver = [=](caf::event_based_actor* self) -> caf::behavior {
    const auto round = [=](std::int32_t number) {
      for (int i = 0; i < burst; ++i)
        self->send(to, std::int64_t{});
      self->send(to, number);
    };
    round(1);
    return {[=](std::int32_t number) { number == rounds ? self->quit() : round(number + 1); }};
  };
  const auto start = std::chrono::steady_clock::now();
  caf::scoped_actor {
    system
    } -> wait_for(system.spawn(driver));
  return std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}
      .count();
}

/// The median over pairs of runs, to one actor through both handles.
double cost_over_plain(const caf::scoped_actor& self, const caf::actor& entity, int rounds,
                       int burst) {
  const caf::actor plain =
      answer_of<caf::actor>(self, entity, caf::resolve_atom_v).value_or(nullptr);
  if (!plain)
    throw std::runtime_error{"an entity has not answered"};
  std::array<double, 41> ratios{};
  for (double& each : ratios)
    each = time_exchange(self->system(), entity, rounds, burst) /
           time_exchange(self->system(), plain, rounds, burst);
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

double resident_bytes() {
  double pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * static_cast<double>(::getpagesize());
}

double bytes_per_entity(const caf::scoped_actor& self, const cluster& all, int count) {
  constexpr int batch = 1000;
  const double before = resident_bytes();
  for (int key = 0; key < count; ++key) {
    self->send(all.entity("local", std::to_string(key)), key);
    for (int left = key % batch == batch - 1 || key == count - 1 ? key % batch + 1 : 0; left != 0;
         --left)
      self->receive([](std::int32_t /*key*/) {});
  }
  return (resident_bytes() - before) / count;
}

/// Seconds from a signal to the singleton's member, until another answers.
double time_failover(const caf::scoped_actor& self, const cluster& all, int signal,
                     std::list<member_process>& members) {
  const caf::actor one = all.singleton("one");
  const pid_t owner = answer_of<std::int32_t>(self, one, caf::get_atom_v).value_or(0);
  if (std::ranges::count(members, owner, &member_process::pid) == 0)
    throw std::runtime_error{"the singleton has not answered"};
  const auto start = std::chrono::steady_clock::now();
  ::kill(owner, signal);
  while (answer_of<std::int32_t>(self, one, caf::get_atom_v, 20ms).value_or(owner) == owner)
    if (std::chrono::steady_clock::now() - start > 10min)
      throw std::runtime_error{"the singleton has not moved"};
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  members.remove_if([&](const member_process& each) { return each.pid() == owner; });
  return taken.count();
}

} // namespace

int bench_cluster(const bench_options& options) {
  config settings;
  caf::actor_system system{settings};
  if (!options.member.empty())
    serve_as_member(system, options.member);
  std::string key = std::filesystem::temp_directory_path() / "troupe-key-XXXXXX";
  if (::close(::mkstemp(key.data())) != 0)
    throw std::runtime_error{fmt::format("cannot make a key file in {:?}",
                                         std::filesystem::temp_directory_path().string())};
  std::random_device source;
  std::ofstream{key} << source() << source() << source() << source();
  const std::unique_ptr<const char, int (*)(const char*)> removed{key.c_str(), ::unlink};
  node own{system, member_options(key, "auto")};
  const cluster all{own};
  const caf::scoped_actor self{system};
  all.add_entity_type("local", [&](const activation& /*own*/) { return system.spawn(responder); });
  const int status = report(own.world(), options, [&](const reporter& say) {
    const auto scaled = [&](int full) { return std::max(1, full / options.scale); };
    std::list<member_process> members;
    members.emplace_back(key, own.address());
    for (const std::string type : {"remote", "local"}) {
      const caf::actor entity = all.entity(type, "known");
      say({("entity_trip_" + type).c_str(), 4, cost_over_plain(self, entity, scaled(2000), 0), "x",
           "a round trip, over one by a plain handle"});
      say({("entity_send_" + type).c_str(), 8, cost_over_plain(self, entity, scaled(20), 1000), "x",
           "1,000 messages to a reply, likewise"});
    }
    for (const int signal : {SIGKILL, SIGSTOP}) {
      members.emplace_back(key, own.address());
      say({signal == SIGKILL ? "failover_crash" : "failover_silence", 0,
           time_failover(self, all, signal, members), "s",
           "until a singleton answers again, among three members"});
    }
    say({"entity_memory", 0, bytes_per_entity(self, all, scaled(1'000'000)), "B",
         "resident, for each of a million"});
  });
  own.close();
  return status;
}

} // namespace troupe::cli
