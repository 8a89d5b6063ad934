#pragma once

#include <absl/container/flat_hash_map.h>

#include "actors/lane_actor.hpp"

namespace troupe::actors {

/// Divides each payload that one peer has announced among the link's rails. Owns the receive from
/// its match until every piece has landed. A payload that must be staged for a GPU comes by a
/// planned copy.
class fetcher
    : public lane_actor<expect_payload, fetch_payload, copy_fetched, piece_landed, payload_judged,
                        fence_received, connected, flush, stop_sending, link_down, survey, tally> {
public:
  fetcher(caf::actor_config& config, const directory& known, const route* to)
      : lane_actor{config, known}, to_{*to} {}

  void on(expect_payload receive);
  [[gnu::noinline]] void on(fetch_payload receive);
  void on(copy_fetched fetched);
  void on(piece_landed piece);
  [[gnu::noinline]] void on(payload_judged payload);
  void on(fence_received fence);
  void on(connected link);
  void on(flush request);
  void on(stop_sending request);
  void on(link_down link);

  // In recovery/surveys.cpp.
  void on(const survey& request);

  // In insight/tallies.cpp.
  void on(tally request);

private:
  struct fetch {
    operation* op;
    std::uint64_t pieces;  ///< That have yet to land. An outcome counts as one.
    std::uint64_t receipt; ///< If its sender waits for one: of how many answers that is the last.
  };

  void fetch_pieces(operation& op, std::uint64_t bytes);
  bool suits_copy(const operation& op, std::uint64_t bytes) const noexcept;
  [[gnu::noinline]] void fetch_by_copy(operation& op, std::uint64_t bytes);
  void conclude(operation& op);
  void answer_if_idle();

  const route& to_;
  const link_rails* link_ = nullptr;
  absl::flat_hash_map<std::uint64_t, fetch> fetches_; ///< By announcement.
  std::size_t copies_ = 0;                            ///< Receives that the orderer has.
  protocols::amount_by_rail fetched_{};
  bool stopped_ = false;
  bool flushing_ = false;
  bool fenced_ = false;
  shared_loss lost_;
};

} // namespace troupe::actors
