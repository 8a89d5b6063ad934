#include "actors/copies/herald.hpp"

#include <fmt/format.h>

#include "actors/copies/orderer.hpp"
#include "actors/copies/porter.hpp"
#include "actors/node_actor.hpp"
#include "actors/notice.hpp"
#include "actors/one_sided/errands.hpp"
#include "actors/small_track.hpp"

namespace troupe::actors {
namespace {

using word_bytes = std::vector<std::byte>;

/// A vector would be filled with zeros on the word of an announcement alone.
class untouched_bytes final : public detail::holder {
  std::byte* resize(std::uint64_t bytes) override { return (memory_ = buffer{bytes}).data(); }

  buffer memory_;
};

operation& make_knock(peer to, bool refuses) {
  return make_word(to, {protocols::item_kind::copy, 0, copies::word_context, refuses ? 1U : 0U},
                   &to);
}

} // namespace

void herald::on(say request) {
  if (request.to == known_.self)
    return deliver(request.to, std::move(request.word));
  linked_.contains(request.to) ? send(request.to, request.word) : hold_back(std::move(request));
}

/// A link may never come, as when the peer has no such lane. So an order can still be withdrawn.
void herald::hold_back(say request) {
  const auto [held, is_first] = held_.try_emplace(request.to);
  const auto* const regret = std::get_if<copies::withdraw>(&request.word);
  const auto is_regretted = [&](const copies::word& each) {
    const auto* const order = std::get_if<copies::order>(&each);
    return order != nullptr && order->id == regret->id;
  };
  if (regret != nullptr && held->second.remove_if(is_regretted) != 0)
    return deliver(request.to, copies::ended{regret->id, copies::setback{errc::cancelled}});
  held->second.push_back(std::move(request.word));
  if (is_first)
    tell(known_.node, reach{request.to});
}

void herald::on(connected link) {
  const peer id = link.link->rails.front().to->id;
  linked_.insert(id);
  send_held(id);
}

/// The sends fail, and so tell why.
void herald::on(reach failed) {
  send_held(failed.id);
}

void herald::send_held(peer to) {
  if (const auto held = held_.extract(to); held && !is_closed_)
    for (const copies::word& each : held.mapped())
      send(to, each);
}

void herald::send(peer to, const copies::word& word) {
  auto bytes = std::make_unique<detail::holder_of<word_bytes>>(copies::encode(word));
  operation& op = make_operation(group_of(to), {operation::type::send, 0, 0, bytes->container});
  op.elaborate().owner = std::move(bytes);
  tell(known_.node, post_send{&make_knock(to, false)});
  post(to, op);
}

/// A standing receive from any source would slow the matching of every message.
void herald::on(knock sign) {
  const peer from = sign.from->id;
  if (sign.refuses) {
    inboxes_[from].end = "is closing its node";
    pass_on(from);
  } else if (inboxes_[from].receives.size() >= protocols::max_pending_sends) {
    tell(known_.node, peer_broken{from, "too many words about copies were announced"});
  } else if (is_closed_) {
    operation& refusal = make_knock(from, true);
    refusal.link = sign.from->link;
    tell(sign.from->small, post_send{&refusal});
  } else {
    operation& op = make_operation(group_of(from), {operation::type::receive_new, 0});
    op.elaborate().owner = std::make_unique<untouched_bytes>();
    op.more.max_bytes = copies::max_word_bytes;
    inboxes_[from].receives.push_back(&op);
    callers_.insert(from);
    post(from, op);
  }
}

void herald::post(peer with, operation& op) {
  op.context = copies::word_context;
  op.priority = 0;
  op.add(follow_up::notify);
  op.more.serves = true;
  op.more.notify = [this, with, &op] { tell(this, word_moved{with, &op}); };
  op.kind == operation::type::send ? tell(known_.node, post_send{&op})
                                   : tell(known_.node, post_receive{&op});
}

void herald::on(word_moved word) {
  if (word.op->kind != operation::type::send) {
    inboxes_.at(word.with).landed.insert(word.op);
  } else {
    const fault* const why = word.op->failure();
    // A loss names its peer by the rank in the operation's own group of one.
    if (constexpr std::string_view name = "rank 0 "; why != nullptr)
      inboxes_[word.with].end = why->cause.starts_with(name) ? why->cause.substr(name.size())
                                                             : "cannot be reached: " + why->cause;
    release(*word.op);
  }
  pass_on(word.with);
}

void herald::on(const peer_closed& peer) {
  callers_.erase(peer.id);
  linked_.erase(peer.id);
  held_.erase(peer.id);
  inboxes_[peer.id].end = peer.why->cause;
  pass_on(peer.id);
}

void herald::pass_on(peer from) {
  const auto found = inboxes_.find(from);
  if (found == inboxes_.end())
    return;
  inbox& its = found->second;
  for (; !its.receives.empty() && its.landed.erase(its.receives.front()) != 0;
       its.receives.pop_front()) {
    const std::unique_ptr<operation, releaser> op{its.receives.front()};
    try {
      const fault* const why = op->failure();
      if (why == nullptr && !is_closed_)
        deliver(from, copies::decode({op->where.base, op->bytes}));
      else if (why != nullptr &&
               (why->code == errc::limit_exceeded || why->code == errc::out_of_memory))
        throw std::runtime_error{why->cause};
    } catch (const std::runtime_error& failure) {
      tell(known_.node,
           peer_broken{from, fmt::format("a word about a copy is unfit: {}", failure.what())});
    }
  }
  if (!its.receives.empty())
    return;
  if (const auto end = std::move(inboxes_.extract(found).mapped().end)) {
    tell(known_.porting, peer_silent{from, *end, !linked_.contains(from)});
    tell(known_.ordering, peer_silent{from, *end, !linked_.contains(from)});
  }
}

void herald::deliver(peer from, copies::word word) {
  std::visit(
      [&]<class Word>(Word& said) {
        if constexpr (std::same_as<Word, copies::ended>)
          tell(known_.ordering, heard<Word>{from, std::move(said)});
        else
          tell(known_.porting, heard<Word>{from, std::move(said)});
      },
      word);
}

/// A peer that waited for an answer might hold up this node's last sends.
void herald::on(close_copies /*request*/) {
  is_closed_ = true;
  for (const peer each : std::exchange(callers_, {}))
    tell(known_.node, post_send{&make_knock(each, true)});
  tell(known_.node, copies_closed{});
}

} // namespace troupe::actors
