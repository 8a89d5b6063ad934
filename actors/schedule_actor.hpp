#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "actors/lane_actor.hpp"
#include "collectives/schedule.hpp"

namespace troupe::actors {

/// Runs one collective's schedule at a time, and then goes back to the node's pool.
///
/// Even when it fails, each of its sends leaves one message and each of its receives takes one. So
/// the failure reaches every rank that waits for this one, and nothing is left unmatched.
class schedule_actor : public lane_actor<start_schedule, transfer_done, abort_schedule> {
public:
  using lane_actor::lane_actor;

  void on(start_schedule start);
  void on(transfer_done transfer);
  void on(abort_schedule abort);

private:
  /// What `rounds_` was made for.
  struct plan {
    operation::type kind;
    int rank;
    int size;

    bool operator==(const plan&) const = default;
  };

  void advance();
  void compute(const collectives::computation& step);
  std::byte* memory_of(collectives::slot buffer);
  operation& make_transfer(const collectives::transfer& transfer);
  void post(operation& transfer);
  void post_substitute(const collectives::transfer& transfer);
  void give_up(fault why);
  void complete();

  std::optional<plan> planned_;
  collectives::schedule rounds_;
  std::vector<std::byte> scratch_;

  operation* op_ = nullptr;
  std::uint32_t sequence_ = 0;
  std::size_t round_ = 0;
  std::vector<operation*> running_; ///< This round's transfers; null once they are done.
  std::size_t unfinished_ = 0;
};

} // namespace troupe::actors
