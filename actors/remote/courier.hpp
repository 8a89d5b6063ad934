#pragma once

#include <deque>
#include <memory>

#include "actors/lane_actor.hpp"
#include "actors/remote/block_cache.hpp"
#include "actors/remote/letter.hpp"

namespace troupe::actors {

/// Moves the attachments of one peer's letters. It puts together each letter that arrives, and
/// passes them on in order.
class courier
    : public lane_actor<send_attachments, letter_part, transfer_done, find_route, link_down> {
public:
  courier(caf::actor_config& config, const directory& known, const route* to,
          std::shared_ptr<block_cache> blocks);

  [[gnu::noinline]] void on(send_attachments send);
  void on(letter_part part);
  [[gnu::noinline]] void on(transfer_done transfer);
  [[gnu::noinline]] void on(find_route request);
  [[gnu::noinline]] void on(link_down link);

private:
  struct incoming {
    parcel whole;
    std::size_t missing = 0;
    bool spoilt = false;
  };

  class outgoing_holder;
  class incoming_holder;

  operation& start(operation::type kind, std::unique_ptr<detail::holder> owner);
  [[gnu::noinline]] void assemble(const letter_part& part);
  void pass_on();

  const route& to_;
  std::shared_ptr<block_cache> blocks_;
  std::shared_ptr<const detail::group_state> peer_; ///< A group of one, as operations need.
  std::vector<std::byte> partial_;
  std::deque<incoming> inbox_;
  bool spoilt_ = false; ///< A letter has been lost, so no later one may pass.
  shared_loss lost_;
};

} // namespace troupe::actors
