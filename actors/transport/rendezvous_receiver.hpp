#pragma once

#include <absl/container/flat_hash_map.h>

#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

/// Divides each payload that one peer has announced among the link's rails. Owns the receive from
/// its match until every piece has landed. A payload that must be staged for a GPU comes by a
/// planned copy.
class rendezvous_receiver
    : public lane_actor<expect_payload, fetch_payload, payload_staged, piece_landed,
                        payload_outcome, fence_received, connected, flush, stop_sending, peer_down,
                        report_waits, collect_counters> {
public:
  rendezvous_receiver(caf::actor_config& config, const environment& known, const route* to)
      : lane_actor{config, known}, to_{*to} {}

  void on(expect_payload receive);
  [[gnu::noinline]] void on(fetch_payload receive);
  void on(payload_staged fetched);
  void on(piece_landed piece);
  [[gnu::noinline]] void on(payload_outcome payload);
  void on(fence_received fence);
  void on(connected link);
  void on(flush request);
  void on(stop_sending request);
  void on(peer_down link);
  void on(const report_waits& request);
  void on(collect_counters request);

  responsibility responsible_for() const noexcept override { return {.link = to_.id}; }

private:
  struct fetch {
    operation* op;
    std::uint64_t pieces;  ///< How many have yet to land. The sender's outcome counts as one.
    std::uint64_t receipt; ///< If the sender awaits a receipt, its total of answers; else 0.
  };

  void fetch_pieces(operation& op, std::uint64_t bytes);
  bool suits_copy(const operation& op, std::uint64_t bytes) const noexcept;
  void conclude(operation& op);
  void answer_if_idle();

  const route& to_;
  const link_rails* link_ = nullptr;
  absl::flat_hash_map<std::uint64_t, fetch> fetches_; ///< By RTS.
  std::size_t copies_ = 0;                            ///< Receives that are being staged.
  protocols::amount_by_rail fetched_{};
  bool stopped_ = false;
  bool flushing_ = false;
  bool fenced_ = false;
  shared_loss lost_;
};

} // namespace troupe::actors
