#pragma once

#include "actors/services/stream/messages.hpp"
#include "protocols/keyed_list.hpp"
#include "protocols/streams/output_table.hpp"

namespace troupe::actors {

/// Writes one stream. Serves callers in order from the slots of its `output_table`, and runs the
/// sends that the table asks for.
class stream_writer : public service_actor<open_stream, start_operation, cancel, commit_draft,
                                           return_draft, control_heard, transfer_done, peer_down,
                                           drop_stream, drain, report_waits>,
                      private streams::output_table::actions {
public:
  stream_writer(caf::actor_config& config, const service_context& transport,
                stream_registry* registry, std::shared_ptr<const stream_plan> plan);

  void on(const open_stream& /*request*/) { outputs_.attach(); }
  void on(start_operation call);
  void on(cancel request);
  void on(commit_draft filled);
  void on(return_draft unused);
  void on(transfer_done block);
  void on(control_heard heard);
  void on(const peer_down& peer);
  void on(drop_stream handle);
  void on(drain request);
  void on(const report_waits& request);

private:
  struct begun_flush {
    operation* op;
    std::uint64_t blocks_before;
  };

  void send_control(peer to, const streams::control_message& message) override {
    transport_.send(to, message);
  }
  void break_link(peer id, const char* why) override { transport_.break_link(id, why); }
  std::string name_of(peer id) const override { return known_.partitions.name_of(id); }
  void watch_link(peer id) override { transport_.watch(id); }
  void send_block(peer to, const streams::outflow::tagged_block& leaving) override;

  void advance();
  bool serve(operation& op);
  void write(operation& op);
  void start_closing();
  void finish_closing();
  void finish_with_losses(operation& op);
  std::byte* memory_of(std::size_t slot) const noexcept;

  stream_registry* registry_;
  std::shared_ptr<const stream_plan> plan_;
  streams::output_table outputs_;
  protocols::keyed_list<operation*> waiting_; ///< Calls, which are served in order.
  protocols::keyed_list<begun_flush, &begun_flush::op> flushes_;
  protocols::keyed_list<operation*> closes_;
  bool is_closed_ = false;
  bool is_dropped_ = false;  ///< The last handle has gone, and the registry has yet to be told.
  bool is_draining_ = false; ///< The node is closing, and waits for no acknowledgement.
  bool owes_flush_ = false;  ///< The registry's `drain` has yet to be answered.
};

} // namespace troupe::actors
