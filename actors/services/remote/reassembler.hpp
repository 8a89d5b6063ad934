#pragma once

#include <deque>

#include "actors/services/remote/actor_message.hpp"
#include "actors/transport/service.hpp"
#include "drivers/memory/block_cache.hpp"

namespace troupe::actors {

class actor_broker;

// clang-format off
struct send_attachments { actor_message* mail; };
// To the actor broker.
struct message_moved { actor_message* mail; };     ///< One of its attachments has been sent.
struct message_assembled { protocols::peer_id from; whole_message* whole; };
/// The link has ended, and all that had come whole through it has been passed on.
struct messages_ended { protocols::peer_id id; shared_loss why; };
// clang-format on

/// Moves the attachments of one peer's actor messages. It holds each message whose attachments have
/// yet to arrive, and all later messages, and passes them on in order.
class reassembler
    : public service_actor<send_attachments, control_arrived, transfer_done, peer_down> {
public:
  reassembler(caf::actor_config& config, const service_context& transport, const route* to,
              actor_broker* broker, std::shared_ptr<drivers::block_cache> blocks)
      : service_actor{config, transport}, to_{*to}, broker_{broker}, blocks_{std::move(blocks)} {}

  [[gnu::noinline]] void on(send_attachments send);
  [[gnu::noinline]] void on(control_arrived message);
  [[gnu::noinline]] void on(transfer_done transfer);
  [[gnu::noinline]] void on(peer_down peer);

  responsibility responsible_for() const noexcept override { return {.link = to_.id}; }

private:
  struct incoming {
    whole_message whole;
    std::size_t missing = 0;
    bool is_lost = false;
  };

  class incoming_holder;

  transfer& make_attachment(operation::type kind, tag_pattern tag,
                            detail::placement memory = {}) const;
  void pass_on();

  const route& to_;
  actor_broker* broker_;
  std::shared_ptr<drivers::block_cache> blocks_;
  std::deque<incoming> inbox_;
  bool has_gap_ = false; ///< An actor message has been lost, so no later one may pass.
  shared_loss lost_;
};

} // namespace troupe::actors
