#pragma once

#include "actors/services/remote/actor_outbox.hpp"
#include "actors/services/remote/proxy.hpp"

namespace troupe::actors {

/// The actor broker's proxies: their making as handles arrive, the pins that they hold on their
/// actors, and their release once nobody uses them.
class proxy_table : actor_part {
public:
  proxy_table(const service_context& transport, actor_broker* owner, handle_table& handles,
              peer_table& peers, request_table& requests, actor_outbox& outbox) noexcept
      : actor_part{transport.known}, transport_{transport}, owner_{owner}, handles_{handles},
        peers_{peers}, requests_{requests}, outbox_{outbox} {}

  caf::strong_actor_ptr make_proxy(const caf::node_id& node, caf::actor_id id, proxy::way to);
  peer_state::import_entry& import_actor(peer_state& peer, const caf::node_id& node,
                                         caf::actor_id id, proxy::way to);
  caf::strong_actor_ptr receive_handle(peer_state& from, const protocols::listed_handle& handle);
  void return_pin(protocols::peer_id to, std::uint64_t number);
  void on_adopt(peer_state& peer, caf::actor_id id);
  void on_adopted(peer_state& peer, caf::actor_id id, std::uint64_t pins);
  void end_proxy(peer_state& peer, std::uint64_t number, const caf::error& reason,
                 const std::shared_ptr<const fault>& cut_off);

  /// The actor broker calls this when the timer of `sweep_after` runs out.
  void sweep();

private:
  void sweep_after(std::chrono::nanoseconds delay);
  void release_idle(peer_state& peer);

  const service_context& transport_;
  actor_broker* owner_;
  handle_table& handles_;
  peer_table& peers_;
  request_table& requests_;
  actor_outbox& outbox_;
  std::uint64_t proxies_made_ = 0;
  std::uint64_t proxies_until_sweep_ = 1024;
  std::optional<timers::clock::time_point> sweep_at_;
};

} // namespace troupe::actors
