// Plans, for people.

#include <fmt/format.h>
#include <troupe/copy.hpp>

namespace troupe {
namespace {

std::string describe_memory(const memory_name& it) {
  const bool is_numbered = it.kind == memory_kind::host || it.kind == memory_kind::gpu;
  return fmt::format("rank {} {}{}", it.rank, to_string(it.kind),
                     is_numbered ? fmt::format(" {}", it.index) : "");
}

double microseconds_in(std::chrono::nanoseconds time) {
  return static_cast<double>(time.count()) / 1e3;
}

} // namespace

std::string_view to_string(memory_kind kind) noexcept {
  constexpr std::array<std::string_view, 6> names{"host",   "shared", "registered",
                                                  "pinned", "gpu",    "file"};
  return static_cast<std::size_t>(kind) < names.size() ? names[static_cast<std::size_t>(kind)]
                                                       : "unknown";
}

std::string to_string(const copy_plan& plan) {
  std::string text;
  for (const copy_hop& hop : plan.hops)
    text += fmt::format(
        "{:<13} {:<17} -> {:<17} {:>9} fragment{} {:>11.1f} us\n",
        fmt::format("{} {}", hop.channel, hop.transfer != hop.channel ? hop.transfer : ""),
        hop.from ? describe_memory(*hop.from) : "a value", describe_memory(hop.to), hop.fragments,
        hop.fragments == 1 ? " " : "s", microseconds_in(hop.time));
  return text + fmt::format("predicted {:.1f} us, with {} KiB of buffers\n",
                            microseconds_in(plan.predicted), plan.buffer_bytes >> 10);
}

} // namespace troupe
