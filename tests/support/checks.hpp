#pragma once

#include <ostream>
#include <string>
#include <string_view>

#include <doctest/doctest.h>
#include <troupe/error.hpp>

/// Ends a test that this machine cannot run, and has CTest show it as skipped, unless it has failed
/// already.
#define SKIP_UNLESS(condition, reason)                                                             \
  if (!(condition)) {                                                                              \
    MESSAGE("SKIPPED: " reason);                                                                   \
    ::troupe::test::has_skipped = true;                                                            \
    return;                                                                                        \
  }

/// A test that takes many seconds. CTest gives it the label `long`.
#define LONG_TEST_CASE(name)                                                                       \
  TEST_CASE(name* doctest::test_suite("long")) // NOLINT(*-macro-parentheses)

#define CHECK_HAS(text, part) ::troupe::test::check_has((text), (part), __FILE__, __LINE__)

namespace troupe::test {

/// Sanitizers take memory and time of their own, and need to see the whole process.
inline constexpr bool sanitized = SANITIZED;

inline bool has_skipped = false;

inline void check_has(const std::string& text, const std::string& part, const char* file,
                      int line) {
  INFO(doctest::String{file}, ":", line, ": \"", part, "\" should be in: ", text);
  CHECK(text.find(part) != std::string::npos);
}

inline void check_error(const error& found, errc code, const std::string& part) {
  CHECK_HAS(found.what(), part);
  CHECK(found.code() == code);
}

/// The error that `action` throws. The test fails if it throws none.
template <class Action>
error thrown_by(Action&& action) {
  try {
    action();
  } catch (const error& thrown) {
    return thrown;
  }
  FAIL("no troupe::error was thrown");
  return {errc{}, ""};
}

} // namespace troupe::test
