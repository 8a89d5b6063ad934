#pragma once

#include <chrono>
#include <functional>
#include <map>

#include "actors/services/cluster/membership_state.hpp"
#include "actors/services/stream/messages.hpp"
#include "protocols/streams/name_directory.hpp"

namespace troupe::actors {

class stream_reader;
class stream_writer;

/// Starts and ends the actors of a node's streams, routes calls and control messages to those
/// actors, and looks for open streams on other nodes.
class stream_registry
    : public service_actor<open_stream, start_operation, cancel, commit_draft, return_draft,
                           return_block, add_demand, stop_reading, drop_stream, run_later,
                           control_arrived, peer_down, reader_ended, writer_ended, drain,
                           stream_flushed, timeout, report_waits> {
public:
  stream_registry(caf::actor_config& config, const service_context& transport,
                  const membership_state* members)
      : service_actor{config, transport}, members_{*members} {}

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
  void on(control_arrived message);
  void on(const peer_down& peer);

private:
  struct reading {
    stream_reader* actor;
    bool is_stopped = false; ///< Calls no longer reach the actor.
  };

  stream_reader* reader_of(std::uint64_t stream) const;
  stream_writer* writer_of(std::uint64_t stream) const;
  void attach_writer(std::uint64_t name, const streams::attach_request& request);
  void seek(std::uint64_t name, std::chrono::milliseconds interval);

  const membership_state& members_;
  std::map<std::uint64_t, reading> readers_;
  std::map<std::uint64_t, stream_writer*> writers_;
  streams::name_directory directory_;
  std::multimap<std::uint64_t, operation*> finds_;       ///< By name.
  std::map<std::uint64_t, std::function<void()>> timed_; ///< By their timers' cookies.
  std::uint64_t last_cookie_ = 0;
  std::size_t flushing_ = 0; ///< Writers that the node's closing waits for.
};

} // namespace troupe::actors
