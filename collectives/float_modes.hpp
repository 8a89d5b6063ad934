#pragma once

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace troupe::collectives {

/// While it lives, this thread rounds to the nearest, keeps subnormals, and does not trap.
///
/// The engine computes on whichever thread runs the lane, and a caller may have set other modes
/// there. Results and the choice of algorithms must not depend on that.
class default_float_modes {
public:
  default_float_modes() noexcept {
    ::fegetmode(&before_);
    ::fesetmode(FE_DFL_MODE);
  }

  default_float_modes(const default_float_modes&) = delete;
  default_float_modes& operator=(const default_float_modes&) = delete;
  ~default_float_modes() { ::fesetmode(&before_); }

  /// True only if `float` and `double` have those modes now. Asking takes some 5 ns.
  static bool hold() noexcept {
#ifdef __x86_64__
    constexpr unsigned exception_flags = 0x3f;
    return are_checked || (_mm_getcsr() & ~exception_flags) == _MM_MASK_MASK;
#else
    return false;
#endif
  }

  /// Caches a true `hold()`, which a thread can call while it waits for a peer anyway. The thread
  /// must clear this before it runs any code of its caller's.
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local bool are_checked = false;

private:
  femode_t before_{};
};

} // namespace troupe::collectives
