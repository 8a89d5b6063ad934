#pragma once

#include <absl/container/flat_hash_map.h>

#include "actors/services/copy/messages.hpp"
#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

/// Orders a lane's copies from the nodes of their sources, and lends those the callers' own memory.
/// Owns each operation until the answer has come, and that memory is back.
class copy_initiator
    : public service_actor<start_operation, cancel, borrow_memory, return_memory,
                           heard<copies::ended>, peer_silent, drain, report_waits> {
public:
  copy_initiator(caf::actor_config& config, const service_context& transport,
                 const copy_actors* actors);

  void on(start_operation copy);
  void on(cancel request);
  void on(borrow_memory request);
  void on(return_memory memory);
  void on(heard<copies::ended>&& answer);
  void on(const peer_silent& silent);
  void on(drain request);

  void on(const report_waits& request);

private:
  struct entry {
    copy_operation* op;
    peer source;
    bool owns_destination;
    bool is_lent = false; ///< That, for pieces from another node.
    bool is_answered = false;
    bool is_whole = false; ///< The caller's destination has it all, whatever else is said.
    std::optional<errc> withdrawn = {};
    std::optional<copies::wire_fault> failure = {};
  };

  void settle(std::uint64_t id);
  void conclude(copy_operation& op, std::optional<fault> why);

  const copy_actors& actors_;

  std::uint64_t last_id_ = 0; ///< It starts at random, so that no two copy initiators' ids meet.
  absl::flat_hash_map<std::uint64_t, entry> entries_;
  bool is_closing_ = false;
};

} // namespace troupe::actors
