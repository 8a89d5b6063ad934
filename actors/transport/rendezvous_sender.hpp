#pragma once

#include "actors/transport/outlet.hpp"
#include "actors/transport/service.hpp"
#include "protocols/meter.hpp"
#include "protocols/rendezvous.hpp"

namespace troupe::actors {

/// A small track's part in a rendezvous: it announces a send, and hands out the pieces.
class rendezvous_sender : actor_part {
public:
  rendezvous_sender(const environment& known, const route& to, const outlet& out) noexcept
      : actor_part{known}, to_{to}, out_{out} {}

  void open(const link_rails& link) noexcept { link_ = &link; }
  void prepare_rts(operation& op);
  std::byte* write_rts(std::byte* out, operation& op);
  /// Runs after the RTSs have left, so that registering memory overlaps the handshake.
  void prefetch();
  void deregister(operation& op);
  /// Takes the peer's answer to an RTS. Returns false if that breaks the protocol.
  bool accept(const protocols::item& item);
  void on(piece_sent piece) { conclude(announced.piece_sent(piece.id)); }
  void on(borrow_memory request) const;

  protocols::announced_sends announced;
  protocols::amount_by_rail served{};

private:
  bool conclude(const std::optional<protocols::announced_sends::decision>& decision);

  const route& to_;
  const outlet& out_;
  const link_rails* link_ = nullptr;
  std::vector<std::pair<const driver_entry*, std::span<const std::byte>>> to_prefetch_;
};

} // namespace troupe::actors
