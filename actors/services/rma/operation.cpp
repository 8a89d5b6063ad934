#include "actors/services/rma/operation.hpp"

#include <fmt/format.h>

namespace troupe::actors {

std::string rma_operation::describe() const {
  const std::string at = rank == any_source ? "" : fmt::format(" at rank {}", rank);
  const std::string to = rank == any_source ? "any rank" : fmt::format("rank {}", rank);
  switch (what) {
  case action::active:
    return fmt::format("active message {:?} of {} bytes to {}", name.text(), where.size, to);
  case action::rpc:
    return fmt::format("remote call {:?} to {}", name.text(), to);
  case action::put:
    return fmt::format("put of {} bytes{}", where.size, at);
  case action::get:
    return fmt::format("get of {} bytes{}", where.size, at);
  case action::fetch_add:
    return (expected == 0 ? "fetch_add" : "atomic operation") + at;
  case action::compare_swap:
    return "compare_swap" + at;
  case action::flush:
    return "flush" + at;
  case action::expose:
    break;
  }
  return fmt::format("exposure of {} bytes", where.size);
}

operation_traits rma_operation::traits() const noexcept {
  return {.carries_data = what != action::expose,
          .awaits_peer = rank != any_source,
          .fills_memory = what == action::get,
          .stages_device_data = what == action::put || what == action::active,
          .only_lends_memory = what == action::expose};
}

std::optional<ordering_domain> rma_operation::domain() const noexcept {
  return what != action::expose ? std::optional{ordering_domain{"one-sided", 0}} : std::nullopt;
}

operation& rma_operation::duplicate(std::span<const std::byte> memory) const {
  rma_operation& copy = make_rma(group, what, rank, tag, memory);
  copy.framed = framed;
  copy.head = head;
  copy.name = name;
  return copy;
}

protocols::rma_kind rma_operation::access_kind(std::uint64_t most_held) const noexcept {
  using protocols::rma_kind;
  if (what == action::put)
    return rma_kind::long_put;
  if (what == action::get)
    return where.size <= most_held ? rma_kind::get : rma_kind::long_get;
  return what == action::fetch_add ? rma_kind::fetch_add : rma_kind::compare_swap;
}

transfer& make_rma_message(const service_context& transport, const route& to,
                           const protocols::rma_header& what, buffer held) {
  transfer& op = transport.make_control(to.id, {protocols::first_word_of(what), what.tag},
                                        protocols::fixed_part_of(what), std::move(held));
  op.link = to.link;
  return op;
}

} // namespace troupe::actors
