#pragma once

#include <list>

namespace troupe::detail {

class engine;

/// Registers an engine for two process-wide events. After a fork, the child leaves the engine
/// alone. When an allocation fails while the engine runs, it draws on the memory reserve.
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
