#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "protocols/fault.hpp"
#include "protocols/streams/control_message.hpp"
#include "protocols/streams/outflow.hpp"

namespace troupe::streams {

/// A writer's outputs, one for each reader, and the buffer slots that they share. The table follows
/// each block from its slot to its acknowledgement, notes lost readers, and ends the outputs.
class output_table {
public:
  /// What the table asks of its owner. No action may call back into the table.
  class actions {
  public:
    virtual ~actions() = default;

    virtual void send_control(peer to, const control_message& message) = 0;
    virtual void break_link(peer id, const char* why) = 0;
    virtual std::string name_of(peer id) const = 0;

    /// The owner reports the end of the link to that peer by `lose`.
    virtual void watch_link(peer id) = 0;

    /// The owner reports the end of the send by `finish_send`.
    virtual void send_block(peer to, const outflow::tagged_block& leaving) = 0;
  };

  struct settings {
    std::uint64_t name = 0;   ///< The hash of the stream's name.
    std::uint64_t writer = 0; ///< This writer's number.
    std::size_t block_size = 0;
    std::size_t slots = 0;
    balance writing = balance::round_robin;
    std::uint64_t seed = 0;
  };

  /// There must be at least one reader.
  output_table(actions& owner, const settings& given, std::span<const peer> readers);

  /// Asks every reader to admit this writer.
  void attach();

  // Slots and blocks.

  bool has_free_slot() const noexcept { return !free_.empty(); }

  /// The slot that `take_slot` will return.
  std::size_t next_slot() const noexcept { return free_.back(); }
  std::size_t take_slot() noexcept;
  void return_slot(std::size_t slot) { free_.push_back(slot); }

  /// Why no block with `key` can be written, if that is so. A reservation has no key yet.
  std::optional<protocols::fault> obstacle_to(std::uint64_t key, bool has_key) const;

  /// Queues a block in a slot that has been taken. The block must have no obstacle.
  void enqueue(const outflow::tagged_block& filled);

  /// As `enqueue`, for a reserved block. If its reader has been lost, it counts as unacknowledged.
  void commit(const outflow::tagged_block& filled);

  /// Sends the queued blocks that have a grant. Call this after every change.
  void send_granted();

  // Events from the network.

  /// `why` is null if the send has succeeded.
  void finish_send(peer reader, std::size_t slot, const protocols::fault* why);

  /// Takes a reader's message. Returns false if that was ignored, or has ended the link.
  bool hear(peer from, const control_message& said);

  /// A link has ended. Returns false if that changes nothing.
  bool lose(peer id, const std::string& cause, bool is_orderly);

  // Flushing and ending.

  /// How many blocks have been queued so far.
  std::uint64_t written() const noexcept { return written_; }

  /// Whether the first `blocks` that were queued have all freed their slots.
  bool has_sent(std::uint64_t blocks) const noexcept {
    return unsent_.empty() || *unsent_.begin() >= blocks;
  }
  bool has_sent_all() const noexcept { return unsent_.empty(); }

  /// The caller has closed the stream, so readers get `end` in place of `abandon`.
  void mark_clean() noexcept { is_clean_ = true; }

  /// No more blocks will come. Ends every output once no block is queued, and returns whether all
  /// sends have finished too. Call this again after every change.
  bool try_end();

  /// After `try_end`: whether every reader has acknowledged all of its blocks, or has been lost.
  bool is_settled() const noexcept { return settled_ == outputs_.size(); }

  bool has_unreported_loss() const noexcept { return !unreported_.empty(); }

  /// The fault of a flush or a close. A loss is reported once, and a refusal every time.
  std::optional<protocols::fault> take_losses();

  std::vector<lost_reader> lost_readers() const;

  /// For a stall report.
  std::string describe_waits() const;

private:
  struct output {
    peer reader;
    bool has_answered = false;
    bool is_ended = false;                  ///< The reader has been sent the end, or needs none.
    std::vector<std::size_t> stranded = {}; ///< Slots whose sends failed before the loss was known.
    std::optional<protocols::fault> loss = {};
    std::uint64_t unacknowledged = 0; ///< Set when the reader is lost.
  };

  void send_to(const output& to, control_message::purpose what, std::uint64_t amount);
  void free_slot(std::size_t slot);
  bool has_read_all(std::size_t index) const noexcept;
  protocols::fault fault_of_refusal(const control_message& said) const;
  void lose_output(std::size_t index, const protocols::fault& why, bool is_orderly);
  void end_output(std::size_t index);
  protocols::fault fault_of_output(std::size_t index) const;

  actions& owner_;
  settings settings_;
  std::vector<output> outputs_;
  std::map<peer, std::size_t> indices_;
  outflow flow_;

  std::vector<std::size_t> free_;      ///< The last slot is the most likely to be in the cache.
  std::vector<std::uint64_t> serials_; ///< By slot: the number of the block in that slot.
  std::set<std::uint64_t> unsent_;     ///< The numbers of the blocks that still hold a slot.
  std::uint64_t written_ = 0;

  std::set<std::size_t> unreported_; ///< Lost outputs that no flush or close has reported.
  std::optional<std::size_t> refused_by_;
  bool is_clean_ = false;
  bool has_ended_ = false;  ///< Every output has been ended.
  std::size_t settled_ = 0; ///< Outputs, from the first, that owe nothing after the end.
};

} // namespace troupe::streams
