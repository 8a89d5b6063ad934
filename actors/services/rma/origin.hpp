#pragma once

#include <list>
#include <memory>
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/services/rma/operation.hpp"
#include "actors/transport/try_post.hpp"
#include "protocols/rma/open_regions.hpp"

namespace troupe::actors {

class rma_target;

/// Starts the active messages and accesses that go to one peer, in order and within its window.
/// Knows the peer's handlers and regions that have been used.
class rma_origin
    : public service_actor<start_operation, reconsider, cancel, rma_arrived, transfer_done,
                           memory_mapped, access_ended, peer_up, drain_link, link_ending, peer_down,
                           report_waits, collect_counters> {
public:
  rma_origin(caf::actor_config& config, const service_context& transport, const route* to,
             rma_target* target)
      : service_actor{config, transport}, to_{*to}, target_{target} {}

  // In origin.cpp.
  void on(start_operation request);
  [[gnu::noinline]] void on(reconsider request);
  [[gnu::noinline]] void on(cancel request);
  [[gnu::noinline]] void on(rma_arrived answer);
  [[gnu::noinline]] void on(transfer_done transfer);
  void on(peer_up link);
  void on(drain_link request);
  void on(link_ending link);
  void on(peer_down link);
  void on(const report_waits& request);
  void on(collect_counters request);

  // In origin_regions.cpp.
  [[gnu::noinline]] void on(memory_mapped memory);
  [[gnu::noinline]] void on(access_ended access);

  responsibility responsible_for() const noexcept override { return {.link = to_.id}; }

private:
  using action = rma_operation::action;

  using open_region = protocols::open_regions::region;
  /// An operation that has started, and waits for the peer or a driver.
  struct started {
    rma_operation* op;
    std::uint64_t context; ///< These two are the caller's, for which a payload has others.
    std::uint64_t tag;
    bool is_moving = false; ///< A track or the matcher has it, as the transfer of its payload.
  };

  // These return false if the one-sided operation must wait.
  bool start(rma_operation& op);
  bool start_message(rma_operation& op);
  bool start_access(rma_operation& op);
  bool start_flush(rma_operation& op);
  [[gnu::noinline]] bool start_long_message(rma_operation& op);
  [[gnu::noinline]] bool start_distant_access(rma_operation& op, const open_region& region);
  [[gnu::noinline]] bool start_distant_flush(rma_operation& op);
  [[gnu::noinline]] bool recall_handler(rma_operation& op);
  [[gnu::noinline]] bool open_region_of(const rma_operation& op);

  bool has_room() const noexcept {
    return window_ > 0 && started_.size() < protocols::max_unanswered;
  }

  [[gnu::noinline]] void add_to_backlog(rma_operation& op);
  void take_from_backlog(std::list<rma_operation*>::iterator entry);
  void ask(const rma_operation& op, const protocols::rma_header& question);
  void refuse_asker(errc why);
  void advance();
  void send(const protocols::rma_header& what, buffer held = {});
  void spend(std::uint64_t bytes) noexcept;
  [[gnu::noinline]] void send_signal(rma_operation& op, std::uint64_t tag);
  [[gnu::noinline]] std::uint64_t track(rma_operation& op);
  void move_payload(rma_operation& op, std::uint64_t id);
  void conclude(std::uint64_t id, std::optional<std::uint64_t> found = {});
  bool take_result(const protocols::rma_header& answer, std::span<const std::byte> held);

  // In origin_regions.cpp.
  [[gnu::noinline]] bool has_unanswered_access() const noexcept;
  void count_direct(const rma_operation& op) noexcept;
  bool access_in_place(rma_operation& op, std::byte* place);
  void access_by_message(rma_operation& op, std::uint64_t id);
  void take_opened(const protocols::rma_header& answer, std::span<const std::byte> held);
  void give_back(std::uint64_t secret);

  const route& to_;
  rma_target* target_;
  const rail_route* rail_ = nullptr; ///< Null before the link has one, and once it is ending.
  std::list<rma_operation*> backlog_;
  std::int64_t window_ = 0;
  std::uint64_t most_held_ = 0; ///< Longer payloads follow their one-sided operations.
  std::uint64_t recent_handler_ = 0;
  std::uint32_t recent_number_ = 0;
  protocols::open_regions regions_;
  std::shared_ptr<mapping_guard> guard_ = std::make_shared<mapping_guard>();
  protocols::meter direct_meter_;
  bool unfenced_ = false;  ///< A put has gone to mapped memory since the last flush.
  bool unflushed_ = false; ///< One has gone as a message.
  bool asking_ = false;
  bool flushing_ = false;
  const rma_operation* asker_ =
      nullptr; ///< For which it is asking, unless that has been cancelled.
  std::uint64_t last_id_ = 0;
  backlog_census census_;
  absl::flat_hash_map<std::uint64_t, std::uint32_t> handlers_; ///< Their numbers, by key.

  absl::flat_hash_map<std::uint64_t, started> started_; ///< By id.
  protocols::brief_format brief_;
  std::string driver_name_; ///< It outlasts `rail_`.
  shared_loss lost_;
};

} // namespace troupe::actors
