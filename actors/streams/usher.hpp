#pragma once

#include <chrono>
#include <map>
#include <set>

#include "actors/streams/messages.hpp"

namespace troupe::actors {

class stream_reader;
class stream_writer;

/// Starts and ends the actors of a node's streams, and leads calls and notes to them. It holds the
/// writers that come before their reader, and looks for open streams on other nodes.
class usher : public lane_actor<open_stream, post_stream, cancel, commit_draft, return_draft,
                                return_block, add_demand, stop_reading, drop_stream, stream_note,
                                peer_closed, reader_ended, writer_ended, close_streams,
                                stream_flushed, seek_again, survey> {
public:
  using lane_actor::lane_actor;

  // In usher.cpp.
  void on(const open_stream& request);
  void on(post_stream call);
  void on(cancel request);
  void on(commit_draft filled);
  void on(return_draft unused);
  void on(return_block block);
  void on(add_demand request);
  void on(stop_reading request);
  void on(drop_stream handle);
  void on(reader_ended reader);
  void on(writer_ended writer);
  void on(close_streams request);
  void on(stream_flushed writer);

  // In usher_notes.cpp.
  void on(stream_note note);
  void on(const peer_closed& peer);
  void on(seek_again request);

  // In recovery/surveys.cpp.
  void on(const survey& request);

private:
  struct reading {
    /// Returns whether it takes a writer from `from`. Each that is mapped attaches once.
    bool take_place_for(peer from) {
      const auto found = mapped.find(from);
      return plan->options.open || (found != mapped.end() && !std::exchange(found->second, true));
    }

    stream_reader* actor;
    std::shared_ptr<const stream_plan> plan;
    std::map<peer, bool> mapped = {}; ///< With whether it has attached.
    bool is_stopped = false;
  };

  reading* reader_named(std::uint64_t name);
  stream_reader* reader_of(std::uint64_t stream) const;
  stream_writer* writer_of(std::uint64_t stream) const;

  // In usher_notes.cpp.
  std::optional<streams::note::purpose> seat(std::uint64_t name, const add_writer& writer);
  void end_writer(peer from, const streams::note& said);
  void answer(const route& to, const streams::note& said);
  void seek(std::uint64_t name, std::chrono::milliseconds patience);

  std::map<std::uint64_t, reading> readers_;
  std::map<std::uint64_t, stream_writer*> writers_;
  std::multimap<std::uint64_t, std::uint64_t> names_;    ///< Of the readers, stopped ones too.
  std::multimap<std::uint64_t, add_writer> early_;       ///< By name, in the order of their coming.
  std::multiset<std::pair<std::uint64_t, peer>> missed_; ///< Writers whose reader has stopped.
  std::multimap<std::uint64_t, operation*> finds_;       ///< By name.
  std::set<operation*> pauses_;
  std::size_t flushing_ = 0; ///< Writers that the node's closing waits for.
  bool is_closed_ = false;
};

} // namespace troupe::actors
