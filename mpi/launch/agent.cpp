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
#include <optional>

#include <fmt/format.h>

#include "mpi/launch/child_process.hpp"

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
      if (const auto status = forward_signals())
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
  std::optional<int> forward_signals() const {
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

int run_agent(const std::string& troupe) {
  return agent{troupe}.run();
}

} // namespace troupe::mpi::launch
