// ULFM's agreement, and its shrink. They are ordered together, and apart from the communicator's
// collectives. The engine's own shrink would not do: it revokes its group, and runs only once.

#include <troupe/completion.hpp>

#include "implementations.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {
namespace {

/// An agreement, which goes on while the rank computes.
class agreement : public std::enable_shared_from_this<agreement> {
public:
  using conclusion = std::function<void(const agreement&)>;

  /// With `acknowledged`, ranks also agree on whether each had acknowledged all that are lost.
  static operation start(communicator& ranks, std::uint64_t flags,
                         std::optional<std::vector<peer>> acknowledged, conclusion conclude) {
    promise agreed{"an agreement"};
    const auto self = std::make_shared<agreement>(ranks, agreed.number, std::move(acknowledged));
    ranks.ranks.agree(flags).signal(handler{[self](event done) { self->on_flags(done); }});
    operation all{std::move(agreed.awaited)};
    all.details().then = [self, held = share(ranks), conclude = std::move(conclude)] {
      if (self->failure_)
        throw error{*self->failure_};
      for (const peer each : self->lost)
        held->failures.add_failed(each);
      conclude(*self);
    };
    return all;
  }

  agreement(const communicator& ranks, std::uint64_t promise,
            std::optional<std::vector<peer>> acknowledged)
      : second_round_{ranks.internal}, promise_{promise}, acknowledged_{std::move(acknowledged)} {}

  std::uint64_t flags = 0;
  std::vector<peer> lost;
  bool has_unacknowledged = false; ///< Some rank had not acknowledged one of `lost`.

private:
  void on_flags(event& done) {
    if ((failure_ = done.failure))
      return promise::fulfil(promise_);
    const auto result = done.take<consensus>();
    flags = result.flags;
    for (const int rank : result.lost)
      lost.push_back(second_round_.peer_of(rank));
    if (lost.empty() || !acknowledged_)
      return promise::fulfil(promise_);
    const bool had_known = std::ranges::all_of(
        lost, [&](peer each) { return std::ranges::count(*acknowledged_, each) != 0; });
    second_round_.agree(had_known ? 1 : 0)
        .signal(handler{[self = shared_from_this()](event second) {
          self->failure_ = second.failure;
          self->has_unacknowledged = !second.failure && second.take<consensus>().flags == 0;
          promise::fulfil(self->promise_);
        }});
  }

  group second_round_;
  std::uint64_t promise_;
  std::optional<std::vector<peer>> acknowledged_;
  std::optional<error> failure_;
};

failure unacknowledged(std::size_t lost) {
  failure made{
      MPIX_ERR_PROC_FAILED,
      fmt::format("{} of the ranks had no say, and not all others had acknowledged their failure",
                  lost)};
  made.is_agreed = true;
  return made;
}

std::shared_ptr<process_group> without(const process_group& side, std::vector<peer> lost) {
  std::ranges::sort(lost);
  std::vector<peer> left = side.members;
  std::erase_if(left, [&](peer each) { return std::ranges::binary_search(lost, each); });
  return make_group(std::move(left));
}

} // namespace

/// On an intercommunicator a rank gets the result of the other side, so each side has half a word.
operation start_agreement(communicator& ranks, int& flag) {
  const int own_half = ranks.first_peer != 0 ? 0 : 32;
  const int result_half = ranks.is_inter() ? 32 - own_half : own_half;
  const std::uint64_t cleared = ~static_cast<std::uint32_t>(flag);
  return agreement::start(ranks, ~(cleared << own_half), ranks.failures.acknowledged(),
                          [result_half, &flag](const agreement& result) {
                            flag = static_cast<int>(result.flags >> result_half);
                            if (result.has_unacknowledged)
                              throw unacknowledged(result.lost.size());
                          });
}

operation start_shrink(communicator& ranks, MPI_Comm& made) {
  made = MPI_COMM_NULL;
  const std::uint64_t id = mix(ranks.id + 1, ++ranks.shrinks);
  return agreement::start(ranks, 0, std::nullopt, [id, &ranks, &made](const agreement& result) {
    const communicator_plan plan{id, without(*ranks.local, result.lost),
                                 ranks.is_inter() ? without(*ranks.remote, result.lost) : nullptr};
    if (!ranks.is_inter() || plan.remote->size() != 0)
      made = hand_out(ranks.make_child(plan, "MPIX_Comm_shrink"));
  });
}

} // namespace troupe::mpi
