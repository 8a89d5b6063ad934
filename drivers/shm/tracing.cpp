#include "drivers/shm/tracing.hpp"

#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include <fmt/format.h>

#include "drivers/small_file.hpp"

namespace troupe::drivers {

int ptrace_scope() noexcept try {
  return std::stoi(read_small_file("/proc/sys/kernel/yama/ptrace_scope", 16));
} catch (const std::exception&) {
  return 0;
}

std::error_code try_process_copy() noexcept {
  std::array<char, 2> bytes{};
  const iovec from{bytes.data(), 1};
  const iovec to{&bytes[1], 1};
  return {::process_vm_readv(::getpid(), &to, 1, &from, 1, 0) == 1 ? 0 : errno,
          std::generic_category()};
}

int launcher_without(std::string_view variable) noexcept {
  constexpr std::size_t longest_environment = 4 << 20;
  int ancestor = ::getppid();
  try {
    for (;;) {
      const std::string folder = fmt::format("/proc/{}/", ancestor);
      if (('\0' + read_small_file(folder + "environ", longest_environment))
              .find(fmt::format("{}{}=", '\0', variable)) == std::string::npos)
        return ancestor;
      // After the name in brackets come the state and the parent.
      const std::string facts = read_small_file(folder + "stat", 4096);
      ancestor = std::stoi(facts.substr(facts.rfind(')') + 4));
    }
  } catch (const std::exception&) {
    return ancestor; // Another user's, as a batch system's daemon is.
  }
}

void allow_fellow_ranks() noexcept {
  if (const int launcher = ptrace_scope() == 1 ? launcher_without("PMIX_RANK") : 0; launcher > 1)
    ::prctl(PR_SET_PTRACER, launcher);
}

} // namespace troupe::drivers
