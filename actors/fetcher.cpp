#include "actors/fetcher.hpp"

#include <algorithm>

#include "actors/completion.hpp"
#include "actors/driver_actor.hpp"
#include "actors/large_track.hpp"
#include "actors/peer_actor.hpp"
#include "actors/small_track.hpp"
#include "protocols/cost_model.hpp"

namespace troupe::actors {

void fetcher::on(expect_payload receive) {
  if (link_ == nullptr || stopped_)
    return;
  const protocols::shares shares = protocols::split(link_->plan.rails, receive.memory.size());
  for (const rail_route& rail : link_->rails)
    if (rail.by->can.supports_recv_prefetch && shares.at(rail.index) != 0)
      tell(rail.by->actor, prefetch_destination{receive.memory});
}

void fetcher::on(fetch_payload receive) {
  operation& op = *receive.op;
  const std::uint64_t id = op.more.announced.id;
  const std::uint64_t bytes = std::min(op.more.announced.bytes, op.where.size);
  if (bytes == 0) {
    tell(to_.small, send_control{{protocols::item_kind::done, id, 1}});
    return finish(known_, op);
  }
  if (lost_ != nullptr)
    return fail(known_, op, fault_of(*lost_, op.rank));
  const protocols::shares shares = protocols::split(link_->plan.rails, bytes);
  const auto pieces = shares.size() - static_cast<std::size_t>(std::ranges::count(shares, 0));
  if (!fetches_.emplace(id, fetch{&op, pieces}).second) {
    const std::string why = "two messages were announced under one number";
    tell(to_.peer, link_broken{why});
    return fail(known_, op,
                fault_of({protocols::loss::kind::vanished, "is dropped: " + why}, op.rank));
  }
  std::uint64_t offset = 0;
  for (const rail_route& rail : link_->rails) {
    if (const std::uint64_t share = shares.at(rail.index)) {
      tell(rail.large, fetch_piece{&op, offset, share, pieces});
      offset += share;
    }
  }
}

void fetcher::on(piece_landed piece) {
  const auto found = fetches_.find(piece.id);
  if (found == fetches_.end() || --found->second.pieces != 0)
    return;
  finish(known_, *fetches_.extract(found).mapped().op);
  answer_if_idle();
}

void fetcher::on(fence_received /*fence*/) {
  fenced_ = true;
  answer_if_idle();
}

void fetcher::on(flush /*request*/) {
  flushing_ = true;
  answer_if_idle();
}

void fetcher::answer_if_idle() {
  if (!fetches_.empty())
    return;
  if (std::exchange(fenced_, false))
    tell(to_.small, send_control{{protocols::item_kind::fenced, 0}});
  if (std::exchange(flushing_, false))
    tell(to_.peer, flushed{});
}

void fetcher::on(connected link) {
  link_ = link.link;
}

void fetcher::on(stop_sending /*request*/) {
  stopped_ = true;
}

void fetcher::on(link_down link) {
  lost_ = std::move(link.why);
  for (const auto& [id, each] : std::exchange(fetches_, {}))
    fail(known_, *each.op, fault_of(*lost_, each.op->rank));
}

} // namespace troupe::actors
