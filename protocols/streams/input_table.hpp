#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "protocols/fault.hpp"
#include "protocols/streams/control_message.hpp"
#include "protocols/streams/inflow.hpp"

namespace troupe::streams {

/// A reader's inputs, one for each writer. The table admits writers within the budget of buffers,
/// keeps a receive posted in each free buffer, grants and acknowledges blocks, and notes how each
/// writer ends.
class input_table {
public:
  /// The owner's name for a posted receive.
  using receive_handle = void*;

  struct receive_result {
    std::byte* memory = nullptr;
    std::size_t bytes = 0;
    std::uint64_t key = 0;
    std::optional<errc> failure = {};
  };

  /// What the table asks of its owner. No action may call back into the table.
  class actions {
  public:
    virtual ~actions() = default;

    virtual void send_control(peer to, const control_message& message) = 0;
    virtual void break_link(peer id, const char* why) = 0;
    virtual std::string name_of(peer id) const = 0;

    /// Returns null if there is no memory.
    virtual std::shared_ptr<std::byte> allocate_buffers(std::size_t bytes) = 0;

    /// The owner reports the end of the receive, even of a cancelled receive, by `land`.
    virtual receive_handle post_receive(std::uint64_t number, peer writer, std::uint64_t context,
                                        std::byte* memory) = 0;
    virtual void cancel_receive(receive_handle handle) = 0;

    /// Frees a receive that has ended.
    virtual receive_result collect_receive(receive_handle handle) = 0;
  };

  struct settings {
    bool is_open = false; ///< Any node may write, and the stream never ends.
    std::size_t block_size = 0;
    std::size_t stride = 0; ///< From the start of one buffer to the next.
    std::size_t buffers_per_input = 0;
    std::uint64_t memory = 0; ///< The budget for all buffers, if the stream is open.
    balance reading = balance::round_robin;
    std::uint64_t seed = 0;
  };

  struct receive {
    receive_handle handle = nullptr;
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
    std::optional<std::string> loss = {}; ///< Why the link to the writer has ended.
    bool has_gap = false;                 ///< A receive has failed, so no later block counts.
    bool is_over = false;                 ///< The caller has all of the writer's blocks.
  };

  using input_at = std::map<std::uint64_t, input>::iterator;

  /// Valid until the table next changes.
  struct ready_block : inflow::tagged_block {
    input_at from;

    const input_table::input& source() const noexcept { return from->second; }
  };

  /// A writer's clean end, or with a fault its loss or refusal.
  struct event {
    peer writer;
    std::optional<protocols::fault> why;
  };

  /// `mapped` lists the writers that a stream which is not open waits for.
  input_table(actions& owner, const settings& given, std::span<const peer> mapped);

  // Events from the network.

  /// Refuses a writer, or queues the writer for `admit_writers`.
  void attach(const attach_request& request);

  /// Admits or refuses the queued writers. Call this after every change, since any may free
  /// buffers.
  void admit_writers();

  /// A receive of the input with that number has ended.
  void land(std::uint64_t number, receive_handle handle);

  /// Takes an `end` or an `abandon`. Returns false if its count is wrong, which ends the link.
  bool hear_end(peer from, const control_message& said);

  void lose(peer id, const std::string& cause);

  // Events from the reader's callers.

  /// The block to read next, of which there must be one. It stays until `consume` or `lend`.
  ready_block choose();

  /// The block has been copied, so its buffer is free.
  void consume(const ready_block& chosen);

  /// The caller keeps the block's buffer until `give_back`.
  void lend(const ready_block& chosen);

  /// Returns false if the buffer is no longer needed.
  bool give_back(std::uint64_t number, std::byte* memory);

  /// The oldest event, of which there must be one.
  event take_event();

  /// Tells every writer to leave. If `is_orderly`, the blocks that are lent count as read.
  void stop(bool is_orderly);

  bool has_block() const noexcept { return !flow_.empty(); }
  bool has_event() const noexcept { return !events_.empty(); }

  /// Whether a read would get a block, an event or the end of the stream.
  bool is_readable() const noexcept {
    return has_block() || has_event() || (!settings_.is_open && live_ == 0 && awaited_.empty());
  }

  /// Whether the table has stopped, and has no receive left.
  bool is_finished() const noexcept { return is_stopped_ && inputs_.empty(); }

  const std::optional<protocols::fault>& first_loss() const noexcept { return first_loss_; }

  /// The mapped writers that have yet to attach.
  const std::set<peer>& awaited() const noexcept { return awaited_; }

  /// For a stall report.
  std::string describe_waits() const;

private:
  void admit(const attach_request& request, std::size_t buffers);
  void refuse(const attach_request& request, control_message::purpose how, std::uint64_t amount,
              protocols::fault why);
  void note_end(peer writer, std::optional<protocols::fault> why);
  void post(input_at from, std::byte* memory);
  void send_totals(const input& to, control_message::purpose what);
  void acknowledge(input_at from, std::byte* memory);
  void retire_if_done(input_at from);

  actions& owner_;
  settings settings_;
  inflow flow_;
  std::map<std::uint64_t, input> inputs_; ///< By a number that is never used again.
  std::multimap<peer, std::uint64_t> by_peer_;
  std::uint64_t admitted_ = 0;
  std::size_t live_ = 0;    ///< Inputs that are not over.
  std::size_t buffers_ = 0; ///< Of all inputs.
  std::set<peer> awaited_;
  std::deque<attach_request> arrivals_; ///< These wait for the buffers of writers that have ended.
  std::deque<event> events_;
  std::optional<protocols::fault> first_loss_;
  bool is_stopped_ = false;
};

} // namespace troupe::streams
