#pragma once

#include <cstdint>
#include <list>
#include <memory>

namespace troupe::detail {

class engine;

/// Registers an engine for three process-wide events. After a fork, the child leaves the engine
/// alone. When an allocation fails while the engine runs, it draws on the memory reserve. An `exit`
/// waits until what the engine has sent has arrived.
class process_hooks {
public:
  explicit process_hooks(engine& owner);
  process_hooks(const process_hooks&) = delete;
  process_hooks& operator=(const process_hooks&) = delete;
  ~process_hooks();

  /// Identifies the engine in this process, from 1 on.
  std::uint32_t number() const noexcept { return number_; }

  /// The engine with `number`, or null if it has gone.
  static std::shared_ptr<engine> find(std::uint32_t number);

private:
  std::uint32_t number_;
  std::list<engine*>::iterator entry_;
};

} // namespace troupe::detail
