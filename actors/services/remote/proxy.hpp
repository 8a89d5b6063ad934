#pragma once

#include <memory>

#include <caf/actor_proxy.hpp>

#include "actors/runtime/caf_seam.hpp"
#include "actors/services/remote/actor_message.hpp"

namespace troupe::actors {

class actor_broker;

/// Stands for an actor on another node. It packs each message on its sender's thread, and posts it.
class proxy final : public seam::proxy_base {
public:
  struct way {
    protocols::peer_id through; ///< The peer that has numbered the actor.
    std::uint64_t number;
    protocols::peer_id home; ///< Where the actor lives, which may be further on.
  };

  /// The actor of `handle`, if that is a proxy of that lane's.
  static proxy* of(const caf::strong_actor_ptr& handle, const environment& known) noexcept;

  /// The actor of a handle that is known to be a proxy.
  static proxy& of(const caf::strong_actor_ptr& handle) noexcept {
    return *static_cast<proxy*>(handle->get());
  }

  proxy(caf::actor_config& config, const environment* known,
        thread_safe_address<actor_broker> owner, way to, std::uint64_t serial) noexcept
      : seam::proxy_base{config}, to{to}, serial{serial}, known_{*known}, owner_{std::move(owner)} {
  }

  using caf::abstract_actor::enqueue;
  seam::enqueue_result enqueue(caf::mailbox_element_ptr element, seam::context* sender) override;

  /// Links the remote actor to one here, without telling its node.
  void accept_link(const caf::strong_actor_ptr& local);

  /// Tells its monitors and links.
  void end(caf::error reason, seam::context* host) { cleanup(std::move(reason), host); }

  const way to;
  const std::uint64_t serial; ///< Among this node's proxies.

  /// Set if it ended with its link. The lane guards it.
  std::shared_ptr<const fault> cut_off;

private:
  bool add_backlink(caf::abstract_actor* other) override;
  bool remove_backlink(caf::abstract_actor* other) override;

  /// Proxies pass through a registry of CAF's as a message is read, and must survive it.
  void kill_proxy(seam::context* /*host*/, caf::error /*reason*/) override {}

  bool comes_of_a_link(const caf::mailbox_element& element);
  void post_link(protocols::message_kind kind, caf::abstract_actor& other);

  const environment& known_;
  thread_safe_address<actor_broker> owner_;
};

/// Gives `sender` an error in place of the answer to its message `id`.
void send_error(const caf::strong_actor_ptr& sender, caf::message_id id, caf::error why,
                seam::context* host);

caf::error to_caf_error(const fault& why);

/// Packs `values` into `mail`. Throws `troupe::error`, with the rest of a sentence.
void pack_into(actor_message& mail, caf::actor_system& system, const seam::content& values);

} // namespace troupe::actors
