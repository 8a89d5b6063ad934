#include "mpi/launch/hosts.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <optional>

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <sodium.h>

#include "mpi/launch/agent.hpp"
#include "mpi/launch/child_process.hpp"

namespace troupe::mpi::launch {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

/// An output of an agent, whose lines must not mix with those of another's.
struct output_stream {
  /// Passes on its whole lines; or with `all`, the rest too.
  void forward(bool all) {
    std::string ready = held.substr(0, all ? held.size() : held.rfind('\n') + 1);
    held.erase(0, ready.size());
    for (pollfd room{target, POLLOUT, 0}; !ready.empty(); write_some(target, ready))
      ::poll(&room, 1, -1);
  }

  descriptor source;
  int target;
  std::string held = {};
};

struct remote_agent {
  std::string host;
  pid_t process;
  descriptor orders;
  std::array<output_stream, 2> outputs;
  std::string unsent = {};
};

std::string fresh_key() {
  checked(::sodium_init(), "cannot start libsodium");
  std::array<unsigned char, 32> key{};
  ::randombytes_buf(key.data(), key.size());
  return fmt::format("{:02x}", fmt::join(key, ""));
}

/// Whether `variable` describes the host or the login, and not the job.
bool is_of_this_host(std::string_view variable) {
  return std::ranges::any_of(std::array{"HOSTNAME=", "HOST=", "SSH_", "DISPLAY=",
                                        "XDG_RUNTIME_DIR=", "XDG_SESSION_", "DBUS_SESSION_"},
                             [&](const char* start) { return variable.starts_with(start); });
}

class host_launcher {
public:
  host_launcher(const job& wanted, const std::vector<host_share>& shares, int ranks,
                const std::string& self)
      : wanted_{wanted}, shares_{shares}, ranks_{ranks} {
    for (const host_share& each : shares)
      start_agent(each.host, self);
    agents_.front().unsent = encode(order_kind::pick_port);
  }

  int run() {
    while (std::ranges::any_of(agents_, [](const remote_agent& each) { return each.process != 0; }))
      serve_once();
    for (remote_agent& each : agents_) {
      for (output_stream& stream : each.outputs) {
        // Something that ssh has left in the background may keep the pipe open.
        for (pollfd more{stream.source.get(), POLLIN, 0};
             ::poll(&more, 1, 0) > 0 && read_some(more.fd, stream.held);) {
        }
        stream.forward(true);
      }
    }
    return status_;
  }

private:
  void start_agent(const std::string& host, const std::string& self) {
    std::vector<std::string> command{self, std::string{agent_flag}};
    if (!is_local(host)) {
      command = wanted_.remote_shell;
      command.insert(command.end(),
                     {host, "'" + absl::StrReplaceAll(self, {{"'", R"('\'')"}}) + "'",
                      std::string{agent_flag}});
    }
    pipe_ends orders;
    pipe_ends output;
    pipe_ends errors;
    checked(::fcntl(orders.writing.get(), F_SETFL, O_NONBLOCK), "fcntl");
    agents_.push_back(
        {host,
         spawn(command, orders.reading.get(), output.writing.get(), errors.writing.get()),
         std::move(orders.writing),
         {{{std::move(output.reading), STDOUT_FILENO},
           {std::move(errors.reading), STDERR_FILENO}}}});
  }

  /// The ranks bootstrap on the first host, at the port that its agent has picked.
  void start_ranks(const std::string& port) {
    std::string first_host = shares_.front().host.substr(shares_.front().host.find('@') + 1);
    if (is_local(first_host))
      first_host = own_host_name();
    const std::string key = fresh_key();
    for (auto agent = agents_.begin(); const host_share& share : shares_) {
      std::string& orders = agent->unsent;
      orders += encode(order_kind::key, key) +
                encode(order_kind::folder, std::filesystem::current_path().string());
      for (char** variable = environ; *variable != nullptr; ++variable)
        if (!is_of_this_host(*variable) && absl::StrContains(*variable, '='))
          orders += encode(order_kind::variable, *variable);
      const std::vector<std::string> joining{"--join",
                                             absl::StrContains(first_host, ':')
                                                 ? fmt::format("[{}]:{}", first_host, port)
                                                 : fmt::format("{}:{}", first_host, port),
                                             "--job-size",
                                             std::to_string(ranks_),
                                             "--first-rank",
                                             std::to_string(share.first_rank)};
      for (const auto* const words : {&joining, &wanted_.run_options, &share.arguments})
        for (const std::string& each : *words)
          orders += encode(order_kind::argument, each);
      orders +=
          encode(order_kind::start) + (agent++ == agents_.begin() ? "" : encode(order_kind::input));
    }
    has_started_ = true;
  }

  /// A login script may print lines of its own before the port.
  void look_for_port(std::string& output) {
    const std::size_t start = output.find(port_prefix);
    const std::size_t end = start != std::string::npos ? output.find('\n', start) : start;
    if (end == std::string::npos)
      return;
    start_ranks(output.substr(start + port_prefix.size(), end - start - port_prefix.size()));
    output.erase(start, end + 1 - start);
  }

  bool wants_input() const {
    // A job in the background would be stopped for reading the terminal.
    const pid_t foreground = ::tcgetpgrp(STDIN_FILENO);
    return has_started_ && has_input_ && agents_.front().unsent.empty() && agents_.front().orders &&
           (foreground < 0 || foreground == ::getpgrp());
  }

  void serve_once() {
    constexpr int prompt_delay_ms = 100;
    std::vector<pollfd> awaited{{signals_.get(), POLLIN, 0},
                                {wants_input() ? STDIN_FILENO : -1, POLLIN, 0}};
    for (const remote_agent& each : agents_)
      awaited.insert(awaited.end(), {{each.unsent.empty() ? -1 : each.orders.get(), POLLOUT, 0},
                                     {each.outputs[0].source.get(), POLLIN, 0},
                                     {each.outputs[1].source.get(), POLLIN, 0}});
    const bool is_quiet = ::poll(awaited.data(), awaited.size(), prompt_delay_ms) == 0;
    if (std::string input; awaited[1].revents != 0) {
      has_input_ = read_some(STDIN_FILENO, input);
      agents_.front().unsent +=
          !has_input_ || !input.empty() ? encode(order_kind::input, input) : "";
    }
    for (auto next = awaited.begin() + 2; remote_agent & each : agents_) {
      if (next++->revents != 0)
        write_some(each.orders.get(), each.unsent);
      for (output_stream& stream : each.outputs) {
        if (next++->revents != 0 && !read_some(stream.source.get(), stream.held))
          stream.source = descriptor{};
        if (!has_started_ && !end_by_ && &stream == agents_.front().outputs.data())
          look_for_port(stream.held);
        else
          stream.forward(is_quiet);
      }
    }
    forward_signals();
    reap_agents();
    if (end_by_ && clock::now() >= *end_by_)
      end_all();
  }

  void forward_signals() {
    for (signalfd_siginfo heard{}; ::read(signals_.get(), &heard, sizeof heard) > 0;) {
      const auto number = static_cast<int>(heard.ssi_signo);
      if (number == SIGCHLD)
        continue;
      for (remote_agent& each : agents_)
        each.unsent += encode(order_kind::signal, std::to_string(number));
      if (number != SIGUSR1 && number != SIGUSR2)
        fail(128 + number);
    }
  }

  void reap_agents() {
    for (remote_agent& each : agents_) {
      int ending = 0;
      if (each.process == 0 || ::waitpid(each.process, &ending, WNOHANG) <= 0)
        continue;
      each.process = 0;
      const int status = has_started_ ? status_in(ending) : std::max(status_in(ending), 1);
      // ssh has the status 255 for failures of its own.
      if (status_ == 0 && (!has_started_ || status == 255))
        fmt::print(stderr,
                   "mpiexec: {}cannot run ranks on {}; it needs a login without a password, and "
                   "this installation at the same path\n",
                   has_started_ ? "either a rank has ended with status 255, or ssh " : "",
                   each.host);
      if (status != 0 && has_started_ &&
          std::ranges::count(wanted_.run_options, "--keep-going") != 0)
        status_ = status_ != 0 ? status_ : status;
      else if (status != 0)
        fail(status);
    }
  }

  /// The other hosts get a moment to notice, and to say why they end.
  void fail(int status) {
    status_ = status_ != 0 ? status_ : status;
    end_by_ = end_by_.value_or(clock::now() + (has_started_ ? 1s : 0s));
  }

  /// An agent ends its ranks when its orders end. If ssh hangs, it is killed.
  void end_all() {
    for (remote_agent& each : agents_) {
      if (each.process != 0 && (!each.orders || !has_started_))
        ::kill(each.process, SIGKILL);
      each.orders = descriptor{};
      each.unsent.clear();
    }
    end_by_ = clock::now() + 5s;
  }

  descriptor signals_ = take_signals();
  const job& wanted_;
  const std::vector<host_share>& shares_;
  int ranks_;
  std::vector<remote_agent> agents_;
  bool has_started_ = false;
  bool has_input_ = true;
  int status_ = 0;
  std::optional<clock::time_point> end_by_;
};

} // namespace

int run_on_hosts(const job& wanted, const std::vector<host_share>& shares, int ranks,
                 const std::string& self) {
  return host_launcher{wanted, shares, ranks, self}.run();
}

} // namespace troupe::mpi::launch
