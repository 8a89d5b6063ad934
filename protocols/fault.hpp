#pragma once

#include <optional>
#include <string>

#include <troupe/error.hpp>
#include <troupe/peer.hpp>

namespace troupe::protocols {

/// Why something has failed, on its way to the `troupe::error` that a caller sees.
struct fault {
  errc code;
  std::string cause;                ///< The end of the error's sentence.
  std::optional<int> rank = {};     ///< The rank to blame, if not the one that the operation names.
  std::optional<peer> culprit = {}; ///< The node to blame, if the operation's group may lack it.
  bool blames_nobody = false;       ///< Another rank's shrink has ended it; its peers may be alive.
};

} // namespace troupe::protocols
