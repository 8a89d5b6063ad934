// What a rank asks of its launcher in a `spawn` frame.
//
// The frame carries two descriptors: a memory file with the request, and a pipe. The launcher
// writes to the pipe why the new job cannot start, or else how the first of its ranks has ended.
#pragma once

#include <tuple>
#include <vector>

#include <troupe/spawn.hpp>

#include "drivers/control/job.hpp"

namespace troupe {

inline auto fields(program& it) {
  return std::tie(it.command, it.ranks, it.name, it.folder, it.variables);
}

namespace drivers {

struct spawn_request {
  std::vector<program> programs;
  port_secret parents;

  friend auto fields(spawn_request& it) { return std::tie(it.programs, it.parents); }
};

descriptor file_of(const spawn_request& request);

/// Throws `std::runtime_error`.
spawn_request spawn_request_in(const descriptor& file);

/// The rank may have stopped listening, which is no failure.
void answer_spawner(const descriptor& pipe, std::string_view sentence) noexcept;

} // namespace drivers
} // namespace troupe
