// A multicast's root sends an offer straight to each recipient, so the message keeps its order
// among the root's other messages. Only the payload goes down the tree.

#include "collectives/multicast.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <sodium.h>

#include "actors/api/posting.hpp"
#include "actors/services/collective/relay.hpp"

namespace troupe {
namespace {

using collectives::multicast_tree;
using detail::operation;

/// Makes the sends of one multicast.
struct fan_out {
  void add(actors::transfer& part) const {
    part.priority = whole.priority;
    part.report_to(whole.group->owner->service<actors::relay>(),
                   std::bit_cast<std::uint64_t>(&whole));
    part.edit_extras().has_passed = true;
    whole.edit_extras().parts.emplace_back(&part);
  }

  void send(int rank, std::uint64_t context, std::uint64_t tag, detail::placement data) const {
    add(actors::make_transfer(operation::type::send, {whole.group, rank}, context, tag,
                              std::move(data)));
  }

  /// Sends down a tree of the ranks in `places`, of which the first is the root.
  void relay_through(const std::vector<int>& places, multicast_tree::shape form) const {
    const multicast_tree tree{form, places.size() - 1};
    const auto peer_at = [&](std::size_t place) {
      return static_cast<std::uint64_t>(whole.group->members.peer_of(places[place]));
    };
    protocols::relay_order order{
        static_cast<std::uint64_t>(whole.group->owner->id_of<actors::relay>()),
        0,
        whole.bytes,
        multicast_tree::segments_for(whole.bytes),
        0,
        {}};
    ::randombytes_buf(&order.id, sizeof order.id);
    for (std::size_t place = 1; place < places.size(); ++place) {
      const std::vector<std::size_t> children = tree.children_of(place);
      order.children = static_cast<std::uint32_t>(children.size());
      order.peers[0] = peer_at(tree.parent_of(place));
      std::ranges::transform(children, order.peers.begin() + 1, peer_at);
      add(actors::make_notice({whole.group, places[place]}, protocols::item_kind::offer,
                              whole.context, whole.tag,
                              actors::bytes_of(order).first(order.wire_bytes())));
    }
    for (const std::size_t child : tree.children_of(0))
      for (std::uint32_t index = 0; index < order.segments; ++index)
        send(places[child], protocols::relay_context, order.id + index,
             actors::segment_of(whole.where, order, index));
  }

  operation& whole;
};

} // namespace

operation* group::post_multicast(const std::vector<int>& recipients, std::uint64_t tag,
                                 detail::payload&& data, const multicast_options& options) const {
  operation& op = actors::make_operation<actors::multicast_operation>(state_, {.tag = tag});
  actors::attach(op, std::move(data));
  op.priority = options.priority;
  const auto form = options.tree.empty() ? multicast_tree::best_for(recipients.size(), op.bytes)
                                         : multicast_tree::shape_called(options.tree);
  if (!actors::has_memory(op)) {
    actors::reject_arguments(op);
  } else if (auto why = actors::fault_among(recipients, size_)) {
    actors::reject(op, std::move(*why));
  } else if (!form) {
    actors::reject(op, {errc::invalid_argument,
                        fmt::format("there is no tree {:?}, but only flat, binomial and chain",
                                    options.tree)});
  } else {
    std::vector<int> places{rank_};
    for (const int rank : recipients) {
      if (form == multicast_tree::shape::flat || rank == rank_)
        fan_out{op}.send(rank, op.context, tag, op.where);
      else
        places.push_back(rank);
    }
    if (places.size() > 1)
      fan_out{op}.relay_through(places, *form);
    actors::set_deadline(op, options.deadline);
    for (const auto& part : op.extras().parts)
      part->edit_extras().due = op.extras().deadline;
    actors::posting{}(actors::for_service<actors::relay>(op));
  }
  return &op;
}

} // namespace troupe
