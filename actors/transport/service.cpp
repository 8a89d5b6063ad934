#include "actors/transport/service.hpp"

#include <stdexcept>

#include "actors/transport/matcher.hpp"
#include "actors/transport/node_actor.hpp"

namespace troupe::actors {

transfer& service_context::make_control(const partner& to, control_words words,
                                        std::span<const std::byte> header, buffer payload) const {
  constexpr std::uint64_t no_groups_context = ~std::uint64_t{0};
  if (header.size() > sizeof item_head::bytes)
    throw std::length_error{"a control message's header is too long"};
  transfer& op = make_transfer(operation::type::send, to, no_groups_context, 0,
                               {payload.data(), payload.size()});
  if (!payload.empty())
    op.edit_extras().held = std::move(payload);
  op.framed = operation::framing::control;
  op.strict = true; // So that it never leaves as an eager message.
  op.head.set(id, words, header);
  return op;
}

void service_context::start(transfer& op) const noexcept {
  known.home.deliver(*node, start_transfer{&op});
}

void service_context::cancel(operation& op, errc why) const noexcept {
  known.home.deliver(*node, actors::cancel{retain(op), why});
}

void service_context::discard(std::uint64_t context) const noexcept {
  known.home.deliver(*matcher, actors::discard{context});
}

void service_context::watch(peer id) const noexcept {
  known.home.deliver(*node, watch_peer{id, this->id});
}

void service_context::break_link(peer id, std::string why) const noexcept {
  known.home.deliver(*node, peer_broken{id, std::move(why)});
}

void service_context::report_drained() const noexcept {
  known.home.deliver(*node, drained{id});
}

} // namespace troupe::actors
