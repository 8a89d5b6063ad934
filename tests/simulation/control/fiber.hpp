#pragma once

#include <ucontext.h>

#include <cstddef>
#include <functional>
#include <memory>

namespace troupe::simulation {

/// Runs a function on a stack of its own, one step at a time. Fibers share their thread's
/// variables, so none may suspend inside a `catch` or with a mutex locked.
class fiber {
public:
  /// `body` must not throw.
  explicit fiber(std::function<void()> body);
  fiber(const fiber&) = delete;
  fiber& operator=(const fiber&) = delete;

  /// Returns once the body has suspended or ended. Only code outside all fibers may call it.
  void resume();

  /// Only the body may call it.
  void suspend();

  bool has_ended() const noexcept { return has_ended_; }

private:
  static void enter();

  std::function<void()> body_;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would touch every page.
  std::unique_ptr<std::byte[]> stack_;
  ucontext_t own_{};
  ucontext_t caller_{};
  const void* callers_stack_ = nullptr;
  std::size_t callers_stack_bytes_ = 0;
  bool has_ended_ = false;
};

} // namespace troupe::simulation
