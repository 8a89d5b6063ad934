// ULFM's agreement. It has an order of its own, apart from the communicator's collectives.

#include <troupe/completion.hpp>

#include "implementations.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {

/// On an intercommunicator a rank gets the result of the other side, so each side has half a word.
operation start_agreement(communicator& ranks, int& flag) {
  const int own_half = ranks.first_peer != 0 ? 0 : 32;
  const int result_half = ranks.is_inter() ? 32 - own_half : own_half;
  const std::uint64_t cleared = ~static_cast<std::uint32_t>(flag);
  promise agreed{"an agreement"};
  operation all{std::move(agreed.awaited)};
  const auto outcome = std::make_shared<event>();
  ranks.ranks.agree(~(cleared << own_half))
      .signal(handler{[outcome, number = agreed.number](event done) {
        *outcome = std::move(done);
        promise::fulfil(number);
      }});
  all.details().then = [outcome, result_half, &flag] {
    if (outcome->failure)
      throw error{*outcome->failure};
    const auto result = outcome->take<consensus>();
    flag = static_cast<int>(result.flags >> result_half);
    if (!result.lost.empty())
      refuse(MPI_ERR_PROC_ABORTED, "{} of the ranks have been lost", result.lost.size());
  };
  return all;
}

} // namespace troupe::mpi
