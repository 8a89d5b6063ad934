#pragma once

#include <chrono>
#include <map>
#include <set>

#include "actors/services/cluster/member_list.hpp"
#include "actors/services/stream/messages.hpp"

namespace troupe::actors {

class stream_reader;
class stream_writer;

/// Starts and ends the actors of a node's streams, and leads calls and control messages to them. It
/// holds the writers that come before their reader, and looks for open streams on other nodes.
class stream_registry
    : public service_actor<open_stream, start_operation, cancel, commit_draft, return_draft,
                           return_block, add_demand, stop_reading, drop_stream, run_later,
                           control_arrived, peer_down, reader_ended, writer_ended, drain,
                           stream_flushed, timeout, report_waits> {
public:
  stream_registry(caf::actor_config& config, const service_context& transport,
                  const member_list* members)
      : service_actor{config, transport}, members_{*members} {}

  // In registry.cpp.
  void on(const open_stream& request);
  void on(start_operation call);
  void on(cancel request);
  void on(commit_draft filled);
  void on(return_draft unused);
  void on(return_block block);
  void on(add_demand request);
  void on(stop_reading request);
  void on(drop_stream handle);
  void on(reader_ended reader);
  void on(writer_ended writer);
  void on(drain request);
  void on(stream_flushed writer);
  void on(run_later request);
  void on(timeout timer);
  void on(const report_waits& request);

  // In registry_control.cpp.
  void on(control_arrived message);
  void on(const peer_down& peer);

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

  // In registry_control.cpp.
  std::optional<streams::control_message::purpose> attach_writer(std::uint64_t name,
                                                                 const add_writer& writer);
  void end_writer(peer from, const streams::control_message& said);

  void seek(std::uint64_t name, std::chrono::milliseconds patience);

  const member_list& members_;
  std::map<std::uint64_t, reading> readers_;
  std::map<std::uint64_t, stream_writer*> writers_;
  std::multimap<std::uint64_t, std::uint64_t> names_;    ///< Of the readers, stopped ones too.
  std::multimap<std::uint64_t, add_writer> early_;       ///< By name, in the order of their coming.
  std::multiset<std::pair<std::uint64_t, peer>> missed_; ///< Writers whose reader has stopped.
  std::multimap<std::uint64_t, operation*> finds_;       ///< By name.
  std::map<std::uint64_t, std::function<void()>> timed_; ///< By the cookie of its timer.
  std::uint64_t last_cookie_ = 0;
  std::size_t flushing_ = 0; ///< Writers that the node's closing waits for.
  bool is_closed_ = false;
};

} // namespace troupe::actors
