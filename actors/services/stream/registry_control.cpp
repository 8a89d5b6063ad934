// The stream registry's part in what other nodes say.

#include "actors/services/stream/reader.hpp"
#include "actors/services/stream/registry.hpp"
#include "actors/services/stream/writer.hpp"

namespace troupe::actors {

void stream_registry::on(control_arrived message) {
  using enum streams::control_message::purpose;
  const auto decoded = transport_.read<streams::control_message>(message, "a stream");
  if (!decoded)
    return;
  const streams::control_message& said = *decoded;
  const peer from = message.from->id;
  if (said.what == attach) {
    if (const auto refusal = attach_writer(said.name, {from, said.writer, said.amount}))
      send_stream_control(transport_, from, {*refusal, 0, said.writer});
  } else if (said.what == end || said.what == abandon) {
    end_writer(from, said);
  } else if (said.what == streams::control_message::purpose::seek) {
    if (const reading* const its = reader_named(said.name);
        its != nullptr && its->plan->options.open)
      send_stream_control(transport_, from, {found, said.name});
  } else if (said.what == found) {
    while (const auto find = finds_.extract(said.name)) {
      result_of<peer>(*find.mapped()) = from;
      finish(known_, *find.mapped());
    }
  } else if (stream_writer* const actor = writer_of(said.writer)) {
    tell(actor, control_heard{from, said});
  }
}

/// Gives a writer to its reader, or holds it for the next of that name. Returns a refusal.
std::optional<streams::control_message::purpose>
stream_registry::attach_writer(std::uint64_t name, const add_writer& writer) {
  using enum streams::control_message::purpose;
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

void stream_registry::end_writer(peer from, const streams::control_message& said) {
  for (auto [each, last] = early_.equal_range(said.name); each != last; ++each)
    if (add_writer& early = each->second; early.from == from && early.writer == said.writer)
      early.end = writer_end::of(said);
  for (auto [each, last] = names_.equal_range(said.name); each != last; ++each)
    tell(readers_.at(each->second).actor, control_heard{from, said});
}

/// A writer that has closed before its reader came still counts.
void stream_registry::on(const peer_down& peer) {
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
void stream_registry::seek(std::uint64_t name, std::chrono::milliseconds patience) {
  const auto ask = [&](peer each) {
    send_stream_control(transport_, each, {streams::control_message::purpose::seek, name});
  };
  for (const member& each : members_.get())
    ask(each.id);
  for (int rank = 0; !known_.is_member && rank < known_.universe.size; ++rank)
    ask(known_.universe.peer_of(rank));
  on(run_later{timers::clock::now() + patience, [this, name, patience] {
                 if (finds_.contains(name))
                   seek(name, std::min(2 * patience, std::chrono::milliseconds{500}));
               }});
}
} // namespace troupe::actors
