// The usher's part in what other nodes say.

#include "actors/completion.hpp"
#include "actors/engine.hpp"
#include "actors/notice.hpp"
#include "actors/one_sided/errands.hpp"
#include "actors/small_track.hpp"
#include "actors/streams/reader.hpp"
#include "actors/streams/usher.hpp"
#include "actors/streams/writer.hpp"

namespace troupe::actors {

operation& make_note(peer to, const streams::note& said) {
  return make_word(to, {protocols::item_kind::stream, sizeof said, streams::note_context, 0},
                   &said);
}

/// Past the node, which may have closed too far to let it through.
void usher::answer(const route& to, const streams::note& said) {
  operation& op = make_note(to.id, said);
  op.link = to.link;
  tell(to.small, post_send{&op});
}

void usher::on(stream_note note) {
  using enum streams::note::purpose;
  const streams::note& said = note.said;
  const peer from = note.from->id;
  if (said.what == attach) {
    if (const auto refusal = seat(said.name, {from, said.writer, said.amount}))
      answer(*note.from, {*refusal, 0, said.writer});
  } else if (said.what == end || said.what == abandon) {
    end_writer(from, said);
  } else if (said.what == streams::note::purpose::seek) {
    if (const reading* const its = reader_named(said.name);
        its != nullptr && its->plan->options.open)
      answer(*note.from, {found, said.name});
  } else if (said.what == found) {
    while (const auto find = finds_.extract(said.name)) {
      result_of<peer>(*find.mapped()) = from;
      finish(known_, *find.mapped());
    }
  } else if (stream_writer* const actor = writer_of(said.writer)) {
    tell(actor, note_heard{from, said});
  }
}

/// Gives a writer to its reader, or holds it for the next of that name. Returns a refusal.
std::optional<streams::note::purpose> usher::seat(std::uint64_t name, const add_writer& writer) {
  using enum streams::note::purpose;
  if (const auto late = missed_.find({name, writer.from}); late != missed_.end()) {
    missed_.erase(late);
    return leave;
  }
  if (is_closed_)
    return leave;
  reading* const its = reader_named(name);
  if (its != nullptr && its->take_place_for(writer.from))
    tell(its->actor, writer);
  else if (early_.size() < streams::max_writers)
    early_.emplace(name, writer);
  else
    return crowded;
  return std::nullopt;
}

void usher::end_writer(peer from, const streams::note& said) {
  for (auto [each, last] = early_.equal_range(said.name); each != last; ++each)
    if (add_writer& early = each->second; early.from == from && early.writer == said.writer)
      early.end = writer_end::of(said);
  for (auto [each, last] = names_.equal_range(said.name); each != last; ++each)
    tell(readers_.at(each->second).actor, note_heard{from, said});
}

/// A writer that has closed before its reader came still counts.
void usher::on(const peer_closed& peer) {
  std::erase_if(early_,
                [&](const auto& each) { return each.second.from == peer.id && !each.second.end; });
  std::erase_if(missed_, [&](const auto& each) { return each.second == peer.id; });
  for (auto& [stream, its] : readers_) {
    if (const auto mapped = its.mapped.find(peer.id); mapped != its.mapped.end())
      mapped->second = true;
    tell(its.actor, peer);
  }
  for (const auto& [stream, actor] : writers_)
    tell(actor, peer);
}

/// Asks again and again, so that nobody has to remember the question, and new members hear it.
void usher::seek(std::uint64_t name, std::chrono::milliseconds patience) {
  const auto ask = [&](peer each) {
    tell(known_.node, post_send{&make_note(each, {streams::note::purpose::seek, name})});
  };
  for (const member& each : known_.owner.members())
    ask(each.id);
  for (int rank = 0; !known_.is_member && rank < known_.universe.size; ++rank)
    ask(known_.universe.peer_of(rank));
  tell(known_.node, post_stream{&make_pause(known_.owner, patience, [this, name, patience] {
         tell(this, seek_again{name, std::min(2 * patience, std::chrono::milliseconds{500})});
       })});
}

void usher::on(seek_again request) {
  if (finds_.contains(request.name))
    seek(request.name, request.patience);
}

operation& make_pause(detail::engine& owner, deadline until, std::function<void()> then) {
  operation& op = make_operation(owner.world(), {operation::type::stream});
  op.add(follow_up::notify);
  op.add(follow_up::release);
  op.elaborate().streaming.what = stream_call::action::pause;
  op.more.deadline = until.when();
  op.more.notify = std::move(then);
  return op;
}

} // namespace troupe::actors
