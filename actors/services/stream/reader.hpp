#pragma once

#include <deque>
#include <map>
#include <set>

#include "actors/services/stream/messages.hpp"
#include "protocols/streams/inflow.hpp"

namespace troupe::actors {

/// The inputs of one stream. Each has buffers of its own, in which it keeps receives posted.
class stream_reader : public service_actor<open_stream, add_writer, control_heard, transfer_done,
                                           return_block, peer_down, stop_reading, start_operation,
                                           add_demand, cancel, report_waits> {
public:
  stream_reader(caf::actor_config& config, const service_context& transport,
                stream_registry* registry, std::shared_ptr<const stream_plan> plan);

  // In reader_inputs.cpp.
  void on(const open_stream& request);
  void on(const add_writer& writer);
  void on(control_heard heard);
  void on(transfer_done block);
  void on(return_block block);
  void on(const peer_down& peer);
  void on(stop_reading request);

  // In reader.cpp.
  void on(start_operation call);
  void on(add_demand request);
  void on(cancel request);

  void on(const report_waits& request);

private:
  struct receive {
    transfer* op;
    bool has_finished = false;
  };

  struct input {
    peer writer;
    std::uint64_t context;
    std::shared_ptr<std::byte> memory = {};
    std::size_t buffers = 0;
    std::deque<receive> posted = {}; ///< In the order in which they match.
    std::uint64_t granted = 0;
    std::uint64_t landed = 0;
    std::uint64_t acknowledged = 0;
    std::size_t lent = 0;
    std::optional<writer_end> end = {};
    std::optional<std::string> gone = {}; ///< Why its node is.
    bool has_gap = false;                 ///< A receive has failed, so no later block counts.
    bool is_over = false;                 ///< The caller has all its blocks.
  };

  using input_at = std::map<std::uint64_t, input>::iterator;

  /// A call; or else an actor, and how many blocks it may still be sent.
  struct taker {
    operation* op = nullptr;
    caf::strong_actor_ptr actor = {};
    std::size_t blocks = 0;
  };

  /// A writer's end, or with a fault its loss.
  struct event {
    peer writer;
    std::optional<fault> why;
  };

  // In reader_inputs.cpp.
  void admit_writers();
  void admit(const add_writer& writer, std::size_t buffers);
  void refuse(const add_writer& writer, streams::control_message::purpose how, std::uint64_t amount,
              fault why);
  void note_end(peer writer, std::optional<fault> why);
  void post(input_at from, std::byte* memory);
  void say(const input& to, streams::control_message::purpose what);
  void acknowledge(input_at from, std::byte* memory);
  void review(input_at from);

  // In reader.cpp.
  void advance();
  bool has_news() const noexcept;
  void serve(operation& op);
  bool serve(taker& demand);
  block lend(const streams::inflow::tagged_block& next);
  block take_event();
  template <class Content>
  void send_to(caf::abstract_actor& actor, Content content);
  void fail_takers();

  stream_registry* registry_;
  std::shared_ptr<const stream_plan> plan_;
  streams::inflow flow_;
  std::map<std::uint64_t, input> inputs_; ///< By a number that is never used again.
  std::multimap<peer, std::uint64_t> by_peer_;
  std::uint64_t admitted_ = 0;
  std::size_t live_ = 0;            ///< Inputs that are not over.
  std::size_t buffers_ = 0;         ///< Of all inputs.
  std::set<peer> awaited_;          ///< Mapped writers that have yet to attach.
  std::deque<add_writer> arrivals_; ///< They wait for the buffers of writers that have ended.

  std::deque<taker> takers_;
  std::deque<event> events_;
  std::optional<fault> first_loss_;
  std::optional<std::chrono::steady_clock::time_point> served_at_; ///< Until the next call.
  bool is_caller_slow_ = false;
  bool is_stopped_ = false;
  bool has_ended_ = false;
};

} // namespace troupe::actors
