#include "actors/services/rma/source.hpp"

#include "actors/transport/peer_actor.hpp"
#include "actors/transport/small_track.hpp"

namespace troupe::actors {

void rma_source::answer(const protocols::rma_header& what, buffer held) const {
  if (rail != nullptr)
    transport.known.home.deliver(
        *rail->to->small,
        post_framed{&make_rma_message(transport, *rail->to, what, std::move(held))});
}

void rma_source::break_link(const char* why) const {
  if (rail != nullptr)
    transport.known.home.deliver(*rail->to->peer, link_broken{why});
}

} // namespace troupe::actors
