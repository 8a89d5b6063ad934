#pragma once

#include <optional>

#include <absl/container/flat_hash_map.h>

#include "actors/services/rma/backlog.hpp"
#include "actors/services/rma/mapped_access.hpp"
#include "protocols/credit.hpp"
#include "protocols/pending_calls.hpp"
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

  template <rma_operation::action What>
  bool on(const bare_copy<What>& access) noexcept {
    return apply_at_once(access);
  }
  bool on(const bare_atomic& access) noexcept { return apply_at_once(access); }
  bool on(const bare_update& update) noexcept;
  bool on(bare_flush request) noexcept;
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
  [[gnu::noinline]] void on(memory_mapped memory);
  [[gnu::noinline]] void on(access_ended access);

  responsibility responsible_for() const noexcept override { return {.link = to_.id}; }

private:
  using action = rma_operation::action;
  using open_region = protocols::open_regions::region;

  /// An operation that has started, and waits for the peer or a driver.
  struct started {
    rma_operation* op;
    std::uint64_t context; ///< The caller's context and tag, which a payload's transfer replaces.
    std::uint64_t tag;
    bool is_moving = false; ///< A track or the matcher has it, as the transfer of its payload.
  };

  /// Whatever it declines, errors included, comes again as an operation.
  template <class Access>
  bool apply_at_once(const Access& access) noexcept {
    if (!backlog_.empty()) [[unlikely]]
      return false;
    const open_region* const region = regions_.usable(access.region);
    if (rail_ == nullptr || region == nullptr || region->mapped == nullptr ||
        protocols::check_access(region->bytes, region->terms, rma_operation::right_for(access.what),
                                access.offset, access.bytes()) ||
        !mapped_.apply(access, region->mapped.get() + access.offset)) [[unlikely]]
      return false;
    known_.progress.note_mapped_access();
    return true;
  }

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

  void ask(const rma_operation& op, const protocols::rma_header& question);
  void advance();
  void send(const protocols::rma_header& what, buffer held = {});
  void spend(std::uint64_t bytes) noexcept {
    window_ -= static_cast<std::int64_t>(protocols::credit_cost(bytes));
  }
  [[gnu::noinline]] void send_signal(rma_operation& op, std::uint64_t tag);
  [[gnu::noinline]] std::uint64_t track(rma_operation& op);
  void move_payload(rma_operation& op, std::uint64_t id);
  void conclude(std::uint64_t id, std::optional<std::uint64_t> found = {});
  bool take_result(const protocols::rma_header& answer, std::span<const std::byte> held);
  [[gnu::noinline]] bool has_unanswered_access() const noexcept;
  void access_by_message(rma_operation& op, std::uint64_t id);
  void take_opened(const protocols::rma_header& answer, std::span<const std::byte> held);
  void give_back(std::uint64_t secret) {
    send({.kind = protocols::rma_kind::give_back, .region = secret});
  }

  const route& to_;
  rma_target* target_;
  const rail_route* rail_ = nullptr; ///< Null until the link is up, and once it is ending.
  rma_backlog backlog_{known_};
  std::int64_t window_ = 0;
  std::uint64_t most_held_ = 0; ///< Longer payloads follow their one-sided operations.
  std::uint64_t recent_handler_ = 0;
  std::uint32_t recent_number_ = 0;
  protocols::open_regions regions_;
  mapped_access mapped_;
  std::uint8_t crowded_flushes_ = 0;
  bool unflushed_ = false; ///< A put since the last flush is not known to have landed.
  bool is_draining_ = false;
  absl::flat_hash_map<std::uint64_t, std::uint32_t> handlers_; ///< Their numbers, by key.
  protocols::pending_calls<started> started_;
  protocols::brief_format brief_;
  std::string driver_name_; ///< For the counters, which outlast `rail_`.
  shared_loss lost_;
};

} // namespace troupe::actors
