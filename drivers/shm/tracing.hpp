// The kernel copies between two processes only if one may trace the other.
#pragma once

#include <string_view>
#include <system_error>

namespace troupe::drivers {

/// Yama's setting; 0 without Yama. With 1, a process must name those that may trace it.
int ptrace_scope() noexcept;

/// Why the kernel refuses even a copy within this process, as a sandbox may.
std::error_code try_process_copy() noexcept;

/// The nearest ancestor whose environment lacks `variable`: the launcher, past any wrappers.
int launcher_without(std::string_view variable) noexcept;

/// Lets the other ranks that a PMIx launcher has started here trace this one, as `troupe run` does.
void allow_fellow_ranks() noexcept;

} // namespace troupe::drivers
