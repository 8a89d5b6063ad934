#pragma once

#include "tests/support/launch.hpp"

namespace troupe::test {

/// Runs a script in a folder of its own, which is also its home.
///
/// `serve NAME COMMAND...` starts a server, waits for its first line, and sets `$address` to that
/// line's last word and `$server` to its process. `await FILE PATTERN` waits for a line.
inline outcome run_script(const std::string& script, bool with_key = true) {
  const scratch_folder home;
  return shell(fmt::format(R"(cd '{}'; export HOME=$PWD XDG_CONFIG_HOME=
    trap 'kill -KILL $(jobs -p) 2> /dev/null' EXIT
    await() {{ until grep -qs "$2" "$1"; do ((SECONDS < 100)) || exit 99; sleep 0.02; done; }}
    serve() {{ "${{@:2}}" > "$1" & server=$!; await "$1" .; address=$(awk '{{ print $NF; exit }}' "$1"); }}
    {}
    {})",
                           home.path().string(),
                           with_key ? "(umask 077; echo the key of $PWD > key); export "
                                      "TROUPE_KEY_FILE=key"
                                    : "",
                           script));
}

inline std::vector<std::string> lines_from(const std::string& script) {
  const outcome result = run_script(script);
  CHECK(result.err == "");
  CHECK(result.status == 0);
  return lines_of(result.out);
}

} // namespace troupe::test
