#pragma once

#include <memory>
#include <span>

namespace troupe::detail {

class engine;

/// Waits until the peers of these lanes have what has been sent, since backlogs and a network's
/// queues end with the process. It runs no user's code, and leaves the nodes open. If the exit
/// has come from inside a lane or a wait, which will never end, the lanes are abandoned.
void flush_before_exit(std::span<const std::shared_ptr<engine>> lanes);

/// Prints how many sends end with the process, for each lane that is still open.
void report_unfinished_sends(std::span<const std::shared_ptr<engine>> lanes);

} // namespace troupe::detail
