#include "actors/copies/channel.hpp"

#include "actors/blocking.hpp"
#include "actors/copies/hop.hpp"
#include "actors/progress.hpp"

namespace troupe::actors {

void channel::on(move_piece request) {
  if (pieces_++ == 0)
    known_.pace.add_channel(*this);
  queue_->start(request.next);
}

void channel::on(poll /*request*/) {
  {
    const users_code serializers;
    queue_->poll(finished_);
  }
  if (finished_.empty())
    return;
  known_.pace.note_work();
  pieces_ -= finished_.size();
  if (pieces_ == 0)
    known_.pace.remove_channel(*this);
  for (drivers::piece_outcome& each : finished_) {
    auto* const owner = static_cast<hop*>(each.done.owner);
    tell(owner, piece_moved{std::move(each)});
  }
  finished_.clear();
}

void channel::on(arm /*request*/) {
  if (const auto soon = queue_->patience())
    known_.pace.sleep_at_most(*soon);
}

} // namespace troupe::actors
