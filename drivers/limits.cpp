#include "drivers/limits.hpp"

#include <sys/resource.h>

#include <array>
#include <future>
#include <thread>
#include <vector>

#include <fmt/format.h>

#include "drivers/descriptor.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

struct resource_limit {
  int failure;
  int resource;
  char flag; ///< Of the shell's ulimit.
  rlim_t unit;
};

constexpr std::array resource_limits{resource_limit{EMFILE, RLIMIT_NOFILE, 'n', 1},
                                     resource_limit{ETOOMANYREFS, RLIMIT_NOFILE, 'n', 1},
                                     resource_limit{ENOMEM, RLIMIT_AS, 'v', 1024},
                                     resource_limit{ENOMEM, RLIMIT_DATA, 'd', 1024},
                                     resource_limit{EFBIG, RLIMIT_FSIZE, 'f', 1024},
                                     resource_limit{EAGAIN, RLIMIT_NPROC, 'u', 1}};

rlim_t limit_on(int resource) noexcept {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(resource, &limit);
  return limit.rlim_cur;
}

} // namespace

std::string limit_behind(int number) {
  std::vector<std::string> named;
  for (const resource_limit& each : resource_limits)
    if (const rlim_t limit = limit_on(each.resource);
        each.failure == number && limit != RLIM_INFINITY)
      named.push_back(fmt::format("ulimit -{} is {}", each.flag, limit / each.unit));
  return named.empty() ? "" : fmt::format(" ({})", fmt::join(named, ", "));
}

void throw_system_error(const char* what) {
  const int number = errno;
  throw std::system_error{number, std::generic_category(),
                          what + (number != EAGAIN ? limit_behind(number) : "")};
}

void require_file_size(std::uint64_t bytes, const char* what) {
  if (bytes > limit_on(RLIMIT_FSIZE))
    throw std::system_error{EFBIG, std::generic_category(), what + limit_behind(EFBIG)};
}

void require_threads(int count) {
  const signals_blocked for_the_threads;
  std::vector<std::jthread> threads;
  // The promise is destroyed before `threads`, which releases them so that they can be joined.
  std::promise<void> tried;
  try {
    for (const std::shared_future<void> over = tried.get_future(); count > 0; --count)
      threads.emplace_back([over] { over.wait(); });
  } catch (const std::system_error& failure) {
    // A stack that cannot be mapped gives the same error.
    throw std::system_error{failure.code(),
                            "cannot start a thread" + limit_behind(EAGAIN) + limit_behind(ENOMEM)};
  }
}

void allow_descriptors_for(int ranks) noexcept {
  constexpr rlim_t for_the_program = 512;
  constexpr rlim_t for_a_peer = 8;
  rlimit limit{};
  if (const rlim_t needed = for_the_program + for_a_peer * static_cast<rlim_t>(ranks);
      ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur > for_the_program &&
      limit.rlim_cur < needed) {
    limit.rlim_cur = std::min(needed, limit.rlim_max);
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
}

void fill_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (::fcntl(stream, F_GETFD) < 0)
      checked(::open("/dev/null", O_RDWR), "cannot open /dev/null");
}

} // namespace troupe::drivers
