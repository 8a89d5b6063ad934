#pragma once

#include <absl/container/flat_hash_map.h>

#include "actors/copies/messages.hpp"
#include "actors/lane_actor.hpp"

namespace troupe::actors {

/// Orders a lane's copies from the nodes of their sources, and lends those the callers' own memory.
/// Owns each operation until the answer has come, and that memory is back.
class orderer : public lane_actor<post_copy, cancel, borrow_memory, return_memory,
                                  heard<copies::ended>, peer_silent, close_copies, survey> {
public:
  orderer(caf::actor_config& config, const directory& known);

  void on(post_copy copy);
  void on(cancel request);
  void on(borrow_memory request);
  void on(return_memory memory);
  void on(heard<copies::ended>&& answer);
  void on(const peer_silent& silent);
  void on(close_copies request);

  // In recovery/surveys.cpp.
  void on(const survey& request);

private:
  struct entry {
    operation* op;
    peer source;
    bool owns_destination;
    bool is_lent = false; ///< That, for pieces from another node.
    bool is_answered = false;
    bool is_whole = false; ///< The caller's destination has it all, whatever else is said.
    std::optional<errc> withdrawn = {};
    std::optional<copies::setback> failure = {};
  };

  void settle(std::uint64_t id);

  std::uint64_t last_id_ = 0; ///< It starts at random, so that no two orderers' ids meet.
  absl::flat_hash_map<std::uint64_t, entry> entries_;
  bool is_closing_ = false;
};

} // namespace troupe::actors
