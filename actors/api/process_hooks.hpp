#pragma once

#include <list>

namespace troupe::detail {

class engine;

/// Lists an engine for the two events that concern the whole process. In a forked child it is left
/// alone for good, and an allocation that fails while it runs draws on the reserve of memory.
class process_hooks {
public:
  explicit process_hooks(engine& owner);
  process_hooks(const process_hooks&) = delete;
  process_hooks& operator=(const process_hooks&) = delete;
  ~process_hooks();

private:
  std::list<engine*>::iterator entry_;
};

} // namespace troupe::detail
