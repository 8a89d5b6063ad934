#pragma once

#include <poll.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "tests/simulation/control/tcp_socket.hpp"

namespace troupe::simulation {

/// A TCP socket or an eventfd. A Unix socket is neither, and nothing ever comes to it.
struct open_file {
  explicit open_file(tcp_socket* its = nullptr) noexcept : socket{its} {}
  open_file(const open_file&) = delete;
  open_file& operator=(const open_file&) = delete;
  ~open_file() { close_socket(); }

  void close_socket() {
    if (socket != nullptr)
      std::exchange(socket, nullptr)->close();
  }

  /// Those of `wanted` that have happened.
  short events(short wanted) const noexcept {
    const int own = rings != 0 ? POLLIN : 0;
    return static_cast<short>((socket != nullptr ? socket->events() : own) & (wanted | POLLHUP));
  }

  tcp_socket* socket;
  int type = 0; ///< As `SO_TYPE` gives it.
  std::uint64_t rings = 0;
};

/// The descriptors of one simulated process. As in Linux, a new one has the lowest free number.
class descriptor_table {
public:
  int add(std::shared_ptr<open_file> file) {
    auto free = std::ranges::find(files_, nullptr);
    if (free == files_.end())
      free = files_.emplace(free);
    *free = std::move(file);
    return first + static_cast<int>(free - files_.begin());
  }

  /// Null unless `number` is open.
  std::shared_ptr<open_file> find(int number) const {
    const auto index = static_cast<std::size_t>(number - first);
    return index < files_.size() ? files_[index] : nullptr;
  }

  void close(int number) { files_.at(static_cast<std::size_t>(number - first)).reset(); }

  /// The file of each descriptor that is open.
  std::vector<std::shared_ptr<open_file>> all() const {
    auto open = files_;
    std::erase(open, nullptr);
    return open;
  }

  /// Real descriptors have lower numbers.
  static constexpr int first = 1 << 24;

private:
  std::vector<std::shared_ptr<open_file>> files_;
};

} // namespace troupe::simulation
