#pragma once

#include <chrono>

#include "actors/services/stream/messages.hpp"
#include "protocols/keyed_list.hpp"
#include "protocols/streams/input_table.hpp"

namespace troupe::actors {

/// Reads one stream. Runs the receives that its `input_table` asks for, and hands their blocks to
/// callers and to users' actors.
class stream_reader : public service_actor<open_stream, add_writer, control_heard, transfer_done,
                                           return_block, peer_down, stop_reading, start_operation,
                                           add_demand, cancel, report_waits>,
                      private streams::input_table::actions {
public:
  stream_reader(caf::actor_config& config, const service_context& transport,
                stream_registry* registry, std::shared_ptr<const stream_plan> plan);

  void on(const open_stream& request);
  void on(const add_writer& writer);
  void on(control_heard heard);
  void on(transfer_done block);
  void on(return_block block);
  void on(const peer_down& peer);
  void on(stop_reading request);
  void on(start_operation call);
  void on(add_demand request);
  void on(cancel request);
  void on(const report_waits& request);

private:
  /// A call; or else an actor, and how many blocks that actor may still be sent.
  struct consumer {
    operation* op = nullptr;
    caf::strong_actor_ptr actor = {};
    std::size_t blocks = 0;
  };

  void send_control(peer to, const streams::control_message& message) override {
    transport_.send(to, message);
  }
  void break_link(peer id, const char* why) override { transport_.break_link(id, why); }
  std::string name_of(peer id) const override { return known_.partitions.name_of(id); }
  std::shared_ptr<std::byte> allocate_buffers(std::size_t bytes) override;
  void* post_receive(std::uint64_t number, peer writer, std::uint64_t context,
                     std::byte* memory) override;
  void cancel_receive(void* handle) override { transport_.cancel(*static_cast<transfer*>(handle)); }
  streams::input_table::receive_result collect_receive(void* handle) override;

  void advance();
  void serve(operation& op);
  bool serve(consumer& demand);
  block lend(const streams::input_table::ready_block& next);
  template <class Content>
  void send_to(caf::abstract_actor& actor, Content content);

  stream_registry* registry_;
  std::shared_ptr<const stream_plan> plan_;
  streams::input_table inputs_;
  protocols::keyed_list<consumer, &consumer::op> consumers_;
  std::optional<std::chrono::steady_clock::time_point> served_at_; ///< Until the next call.
  bool is_caller_slow_ = false;
  bool has_ended_ = false;
};

} // namespace troupe::actors
