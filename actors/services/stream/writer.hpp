#pragma once

#include <deque>
#include <map>
#include <set>

#include "actors/services/stream/messages.hpp"
#include "protocols/streams/outflow.hpp"

namespace troupe::actors {

/// The outputs of one stream. Owns the buffers that they share.
class stream_writer : public service_actor<open_stream, start_operation, cancel, commit_draft,
                                           return_draft, control_heard, transfer_done, peer_down,
                                           drop_stream, drain, report_waits> {
public:
  stream_writer(caf::actor_config& config, const service_context& transport,
                stream_registry* registry, std::shared_ptr<const stream_plan> plan);

  // In writer.cpp.
  void on(const open_stream& request);
  void on(start_operation call);
  void on(cancel request);
  void on(commit_draft filled);
  void on(return_draft unused);
  void on(transfer_done block);

  // In writer_ending.cpp.
  void on(control_heard heard);
  void on(const peer_down& peer);
  void on(drop_stream handle);
  void on(drain request);

  void on(const report_waits& request);

private:
  struct output {
    peer reader;
    bool has_answered = false;
    bool is_ended = false;                  ///< It has been sent the end, or needs none.
    std::vector<std::size_t> stranded = {}; ///< Slots whose sends failed before the loss was known.
    std::optional<fault> loss = {};
    std::uint64_t unacknowledged = 0; ///< Once it is lost.
  };

  // In writer.cpp.
  void advance();
  bool serve(operation& op);
  std::optional<fault> objection_to(const operation& op) const;
  void write(operation& op);
  void line_up(const streams::outflow::tagged_block& block);
  void send(const streams::outflow::tagged_block& block);
  std::size_t take_slot();
  void free_slot(std::size_t slot);
  std::byte* memory_of(std::size_t slot) const noexcept;

  // In writer_ending.cpp.
  void start_closing();
  void say(const output& to, streams::control_message::purpose what, std::uint64_t amount);
  void end_output(std::size_t index);
  void lose(std::size_t index, errc code, const std::string& cause, bool is_orderly);
  fault fault_of_output(std::size_t index) const;
  void report(operation& op);
  void list_lost(operation& op);
  void settle();

  stream_registry* registry_;
  std::shared_ptr<const stream_plan> plan_;
  std::vector<output> outputs_;
  std::map<peer, std::size_t> indices_;
  streams::outflow flow_;

  std::vector<std::size_t> free_;      ///< The last is the warmest.
  std::vector<std::uint64_t> serials_; ///< By slot: the number of the block in it.
  std::set<std::uint64_t> unsent_;
  std::uint64_t written_ = 0;

  std::deque<operation*> waiting_;                           ///< Calls, which are served in order.
  std::deque<std::pair<operation*, std::uint64_t>> flushes_; ///< With the blocks before each.
  std::vector<operation*> closes_;
  std::set<std::size_t> unreported_; ///< Lost outputs.
  std::optional<std::size_t> refused_by_;

  bool is_closed_ = false;
  bool is_clean_ = false;   ///< Its caller has closed it.
  bool has_ended_ = false;  ///< Every output has.
  std::size_t settled_ = 0; ///< Outputs, from the first, that owe nothing after the end.
  bool is_dropped_ = false; ///< Until the stream registry has been told.
  bool is_hurried_ = false; ///< The node is closing, and waits for no acknowledgement.
  bool owes_flush_ = false;
};

} // namespace troupe::actors
