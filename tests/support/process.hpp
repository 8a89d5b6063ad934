#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

#include "drivers/descriptor.hpp"
#include "tests/support/scratch_folder.hpp"

namespace troupe::test {

struct outcome {
  int status = 0; ///< As a shell gives it.
  std::string out = {};
  std::string err = {};
};

/// A shell command that runs beside the test. `$troupe`, `$rank`, `$actors`, `$ring`, `$bfs`,
/// `$heat`, `$transpose`, `$wordcount`, `$streams`, `$chaos`, `$survivor`, `$tour` and `$kv` name
/// the programs.
class process {
public:
  explicit process(const std::string& command);
  process(const process&) = delete;
  process& operator=(const process&) = delete;
  ~process();

  pid_t pid() const noexcept { return pid_; }

  /// Waits until it has printed `count` lines in all, and returns them.
  std::vector<std::string> lines(std::size_t count);

  /// Waits until it, and all that holds its output open, has ended.
  outcome finish();

private:
  bool read_some();

  pid_t pid_ = 0;
  std::array<drivers::descriptor, 2> streams_;
  outcome seen_;
};

inline outcome shell(const std::string& command) {
  return process{command}.finish();
}

std::vector<std::string> lines_of(const std::string& text);

/// The words of `text`, each followed by one space, so that a check need not know a table's widths.
std::string single_spaced(const std::string& text);

/// Waits until the process `pid` has ended, and returns whether it did.
bool ends(pid_t pid);

} // namespace troupe::test
