#pragma once

#include "actors/services/copy/messages.hpp"
#include "protocols/pending_calls.hpp"

namespace troupe::actors {

/// Orders a lane's copies from the nodes of their sources, and lends the callers' own memory.
/// Owns each operation until the answer has come, and that memory is back.
class copy_initiator
    : public service_actor<start_operation, cancel, timeout, borrow_memory, return_memory,
                           control_from<copies::ended>, peer_silent, drain, report_waits> {
public:
  copy_initiator(caf::actor_config& config, const service_context& transport,
                 const copy_actors* actors);

  void on(start_operation copy);
  void on(cancel request);
  void on(timeout overdue);
  void on(borrow_memory request);
  void on(return_memory memory);
  void on(control_from<copies::ended>&& answer);
  void on(const peer_silent& silent);
  void on(drain request);
  void on(const report_waits& request);

private:
  struct entry {
    copy_operation* op;
    peer source;
    bool owns_destination;
    bool is_lent = false; ///< The destination is lent, for pieces from another node.
    bool is_answered = false;
    bool is_whole = false;   ///< The caller's destination has all the data, so no failure counts.
    bool is_overdue = false; ///< A peer has not answered its withdrawal in time.
    std::optional<errc> withdrawn = {};
    std::optional<copies::wire_fault> failure = {};
  };

  void settle(std::uint64_t id);
  void conclude(copy_operation& op, std::optional<fault> why);

  const copy_actors& actors_;
  protocols::pending_calls<entry> entries_; ///< By the copy's id.
  bool is_closing_ = false;
};

} // namespace troupe::actors
