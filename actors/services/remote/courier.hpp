#pragma once

#include <deque>

#include "actors/services/remote/block_cache.hpp"
#include "actors/services/remote/letter.hpp"
#include "actors/transport/service.hpp"

namespace troupe::actors {

class postmaster;

// clang-format off
struct send_attachments { letter* mail; };
// To the postmaster.
struct letter_moved { letter* mail; };     ///< One of its attachments has.
struct parcel_arrived { protocols::peer_id from; parcel* whole; };
/// The link has ended, and all that had come whole through it has been passed on.
struct letters_ended { protocols::peer_id id; shared_loss why; };
// clang-format on

/// Moves the attachments of one peer's letters. It holds each letter that arrives with some, and
/// those behind it, and passes them on in order.
class courier : public service_actor<send_attachments, control_arrived, transfer_done, peer_down> {
public:
  courier(caf::actor_config& config, const service_context& transport, const route* to,
          postmaster* broker, std::shared_ptr<block_cache> blocks)
      : service_actor{config, transport}, to_{*to}, postmaster_{broker}, blocks_{
                                                                             std::move(blocks)} {}

  [[gnu::noinline]] void on(send_attachments send);
  [[gnu::noinline]] void on(control_arrived message);
  [[gnu::noinline]] void on(transfer_done transfer);
  [[gnu::noinline]] void on(peer_down peer);

  responsibility responsible_for() const noexcept override { return {.link = to_.id}; }

private:
  struct incoming {
    parcel whole;
    std::size_t missing = 0;
    bool spoilt = false;
  };

  class incoming_holder;

  transfer& make_attachment(operation::type kind, tag_pattern tag, detail::placement memory = {});
  void pass_on();

  const route& to_;
  postmaster* postmaster_;
  std::shared_ptr<block_cache> blocks_;
  std::deque<incoming> inbox_;
  bool spoilt_ = false; ///< A letter has been lost, so no later one may pass.
  shared_loss lost_;
};

} // namespace troupe::actors
