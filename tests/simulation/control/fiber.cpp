#include "tests/simulation/control/fiber.hpp"

// AddressSanitizer must be told of each change of stack. Without it, these are null.
// NOLINTBEGIN(clang-diagnostic-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
extern "C" [[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
// NOLINTEND(clang-diagnostic-reserved-identifier, readability-identifier-naming)

namespace troupe::simulation {
namespace {

constexpr std::size_t stack_bytes = 256 << 10;

fiber* resumed = nullptr;

void leave_stack(void** frames, const void* next, std::size_t bytes) {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(frames, next, bytes);
}

void reach_stack(void* frames, const void** last, std::size_t* bytes) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(frames, last, bytes);
}

} // namespace

fiber::fiber(std::function<void()> body)
    : body_{std::move(body)}, stack_{new std::byte[stack_bytes]} {
  ::getcontext(&own_);
  own_.uc_stack = {stack_.get(), 0, stack_bytes};
  ::makecontext(&own_, enter, 0);
}

void fiber::resume() {
  resumed = this;
  void* frames = nullptr;
  leave_stack(&frames, stack_.get(), stack_bytes);
  ::swapcontext(&caller_, &own_);
  reach_stack(frames, nullptr, nullptr);
  if (has_ended_)
    stack_.reset();
}

void fiber::suspend() {
  void* frames = nullptr;
  leave_stack(has_ended_ ? nullptr : &frames, callers_stack_, callers_stack_bytes_);
  ::swapcontext(&own_, &caller_);
  reach_stack(frames, &callers_stack_, &callers_stack_bytes_);
}

void fiber::enter() {
  fiber& self = *resumed;
  reach_stack(nullptr, &self.callers_stack_, &self.callers_stack_bytes_);
  self.body_();
  self.body_ = nullptr;
  self.has_ended_ = true;
  self.suspend();
}

} // namespace troupe::simulation
