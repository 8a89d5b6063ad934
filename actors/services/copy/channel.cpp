#include "actors/services/copy/channel.hpp"

#include "actors/runtime/blocking.hpp"
#include "actors/services/copy/hop.hpp"

namespace troupe::actors {

void copy_channel::on(move_piece request) {
  ++source_.demand;
  queue_->start(request.next);
}

void copy_channel::on(poll /*request*/) {
  {
    const users_code serializers;
    queue_->poll(finished_);
  }
  if (finished_.empty())
    return;
  known_.progress.note_work();
  source_.demand -= finished_.size();
  for (drivers::piece_outcome& each : finished_) {
    auto* const owner = static_cast<hop*>(each.done.owner);
    tell(owner, piece_moved{std::move(each)});
  }
  finished_.clear();
}

void copy_channel::on(arm /*request*/) {
  if (const auto soon = queue_->patience())
    known_.progress.sleep_at_most(*soon);
}

} // namespace troupe::actors
