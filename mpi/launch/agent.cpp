#include "mpi/launch/agent.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <system_error>

#include <fmt/format.h>

namespace troupe::mpi::launch {
namespace {

int free_port() {
  const descriptor socket{checked(::socket(AF_INET, SOCK_STREAM, 0), "socket")};
  sockaddr_in address{AF_INET, 0, {}, {}};
  socklen_t length = sizeof address;
  checked(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), length), "bind");
  checked(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &length),
          "getsockname");
  return ntohs(address.sin_port);
}

class agent {
public:
  explicit agent(const std::string& troupe) : command_{troupe, "run"} {}

  int run() {
    for (bool has_orders = true;;) {
      // While rank 0 is behind with its input, only the end of the orders is heard.
      constexpr std::size_t most_input = 1 << 20;
      const short wanted = input_.size() < most_input ? POLLIN : POLLRDHUP;
      std::array<pollfd, 3> awaited{{{signals_.get(), POLLIN, 0},
                                     {has_orders ? STDIN_FILENO : -1, wanted, 0},
                                     {input_.empty() ? -1 : to_rank_.get(), POLLOUT, 0}}};
      ::poll(awaited.data(), awaited.size(), -1);
      if (const auto status = hear_signals())
        return *status;
      if (awaited[1].revents != 0 && !(has_orders = read_some(STDIN_FILENO, orders_))) {
        if (launcher_ == 0)
          return 1;
        ::kill(launcher_, SIGTERM);
      }
      while (take_order()) {
      }
      write_some(to_rank_.get(), input_);
      if (input_.empty() && has_input_ended_)
        to_rank_ = descriptor{};
    }
  }

private:
  std::optional<int> hear_signals() const {
    for (signalfd_siginfo heard{}; ::read(signals_.get(), &heard, sizeof heard) > 0;)
      if (heard.ssi_signo != SIGCHLD && launcher_ != 0)
        ::kill(launcher_, static_cast<int>(heard.ssi_signo));
    if (int status = 0; launcher_ != 0 && ::waitpid(launcher_, &status, WNOHANG) > 0)
      return status_in(status);
    return std::nullopt;
  }

  bool take_order() {
    const std::size_t colon = orders_.find(':');
    if (colon == std::string::npos)
      return false;
    const std::size_t length = std::stoul(orders_.substr(1, colon - 1));
    if (orders_.size() - colon <= length)
      return false;
    obey(order_kind{orders_.front()}, orders_.substr(colon + 1, length));
    orders_.erase(0, colon + 1 + length);
    return true;
  }

  void obey(order_kind kind, std::string text) {
    switch (kind) {
    case order_kind::pick_port:
      fmt::print("{}{}\n", port_prefix, free_port());
      std::fflush(stdout);
      break;
    case order_kind::key:
      key_ = descriptor{checked(::memfd_create("troupe-key", MFD_CLOEXEC), "memfd_create")};
      checked(::fchmod(key_.get(), 0600), "fchmod");
      write_some(key_.get(), text);
      command_.insert(command_.end(),
                      {"--key-file", fmt::format("/proc/{}/fd/{}", ::getpid(), key_.get())});
      break;
    case order_kind::folder:
      if (::chdir(text.c_str()) != 0)
        fmt::print(stderr,
                   "mpiexec: this host has no folder {:?}, so its ranks start in its home\n", text);
      break;
    case order_kind::variable:
      ::setenv(text.substr(0, text.find('=')).c_str(), text.c_str() + text.find('=') + 1, 1);
      break;
    case order_kind::argument:
      command_.push_back(std::move(text));
      break;
    case order_kind::start:
      start();
      break;
    case order_kind::input:
      has_input_ended_ = text.empty();
      input_ += text;
      break;
    case order_kind::signal:
      if (launcher_ != 0)
        ::kill(launcher_, std::stoi(text));
    }
  }

  void start() {
    pipe_ends input;
    checked(::fcntl(input.writing.get(), F_SETFL, O_NONBLOCK), "fcntl");
    launcher_ = spawn(command_, input.reading.get());
    to_rank_ = std::move(input.writing);
  }

  descriptor signals_ = take_signals();
  std::vector<std::string> command_;
  std::string orders_;
  descriptor key_;
  pid_t launcher_ = 0;
  descriptor to_rank_;
  std::string input_;
  bool has_input_ended_ = false;
};

} // namespace

std::string encode(order_kind kind, std::string_view text) {
  return fmt::format("{}{}:{}", static_cast<char>(kind), text.size(), text);
}

int be_agent(const std::string& troupe) {
  return agent{troupe}.run();
}

int checked(int result, const std::string& what) {
  if (result < 0)
    throw std::system_error{errno, std::generic_category(), what};
  return result;
}

descriptor take_signals() {
  sigset_t taken;
  ::sigemptyset(&taken);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2})
    // Under nohup, a hang-up stays ignored.
    if (struct sigaction old{};
        number != SIGHUP || (::sigaction(number, nullptr, &old), old.sa_handler != SIG_IGN))
      ::sigaddset(&taken, number);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  ::sigprocmask(SIG_BLOCK, &taken, nullptr);
  return descriptor{checked(::signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd")};
}

pipe_ends::pipe_ends() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "cannot create a pipe");
  reading = descriptor{ends[0]};
  writing = descriptor{ends[1]};
}

int spawn(const std::vector<std::string>& command, int input, int output, int errors) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& each : command)
    arguments.push_back(const_cast<char*>(each.c_str()));
  arguments.push_back(nullptr);
  const pid_t child = checked(::fork(), "cannot start a process");
  if (child != 0)
    return child;
  for (int stream = 0; const int source : {input, output, errors})
    ::dup2(source >= 0 ? source : stream, stream), ++stream;
  // An interrupt from the terminal reaches the ranks as an order, and must not end ssh first.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPIPE, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::execvp(arguments.front(), arguments.data());
  fmt::print(stderr, "mpiexec: cannot run {:?}: {}\n", command.front(),
             std::generic_category().message(errno));
  ::_exit(127);
}

int status_in(int wait_status) noexcept {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

bool read_some(int from, std::string& into) {
  std::array<char, 64 << 10> bytes; // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t count = ::read(from, bytes.data(), bytes.size());
  into.append(bytes.data(), static_cast<std::size_t>(std::max(count, 0L)));
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

void write_some(int to, std::string& bytes) {
  const ssize_t count = bytes.empty() ? 0 : ::write(to, bytes.data(), bytes.size());
  if (count >= 0 || (errno != EAGAIN && errno != EINTR))
    bytes.erase(0, static_cast<std::size_t>(count));
}

} // namespace troupe::mpi::launch
