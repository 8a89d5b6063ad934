#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "collectives/signature.hpp"
#include "drivers/collective/counted_call.hpp"
#include "drivers/collective/segment_call.hpp"
#include "drivers/collective/wakeup_socket.hpp"
#include "drivers/shm/memory_file.hpp"

namespace troupe::drivers {

/// Runs one group's calls on a shared segment that its rank 0 makes, one after another; waitalls go
/// at once.
class segment_session final : public collective_session {
public:
  /// What the sessions of one driver share.
  struct driver_state {
    std::optional<bool> detour; ///< The setting `shm_detour`.
    wakeup_socket bell = {};
    std::vector<segment_session*> busy = {}; ///< An idle session may stay until the next poll.
    std::size_t sessions = 0;
  };

  segment_session(driver_state& driver, const collective_topology& topology);
  segment_session(const segment_session&) = delete;
  segment_session& operator=(const segment_session&) = delete;
  ~segment_session() override;

  collective_offer offer() override;
  void connect(std::span<const collective_offer> offers) override;
  void confirm() override;
  [[gnu::noinline]] void start(const collective_request& request) noexcept override;
  bool run(const collective_request& request, int looks) noexcept override;
  bool abandon(const collective_request& request) noexcept override;
  std::optional<int> awaited(const collective_request& request) noexcept override;
  std::string difference(const collective_request& request, int rank) override;

  /// Returns whether it did any work.
  bool poll(std::vector<collective_outcome>& finished) noexcept;

  /// Returns true if it has no call, and so must be taken off the list.
  bool rest() noexcept {
    return current_ == nullptr && waitalls_.empty() && std::exchange(listed_, false);
  }

  /// Asks the awaited rank to wake this rank. Returns false if the call can go on already.
  bool arm() noexcept;
  void disarm() noexcept;

private:
  struct addresses {
    std::uint64_t bell;
    wakeup_socket::address file_socket;
  };

  /// Whether `counted_` runs the current call, and not `call_`.
  bool is_counted() const noexcept { return collectives::has_counts(current_->kind); }

  void begin(const collective_request& request) noexcept;
  void list() noexcept;
  segment_outcome advance() noexcept;
  bool is_audit_due() const noexcept;
  collective_outcome outcome_of(segment_outcome result) noexcept;
  [[gnu::noinline]] bool end_or_keep(segment_outcome result) noexcept;
  void end_call() noexcept;
  void wake_sleepers() noexcept;
  [[gnu::noinline]] void queue(const collective_request& request) noexcept;
  [[gnu::noinline]] void start_next() noexcept;
  [[gnu::noinline]] void send_wakeups() noexcept;
  [[gnu::noinline]] void poll_waitalls(std::vector<collective_outcome>& finished) noexcept;
  [[gnu::noinline]] void explain(collective_outcome& outcome, segment_outcome result) noexcept;
  [[gnu::noinline]] void audit(collective_outcome& outcome) noexcept;
  bool watch(const collective_request& request) noexcept;

  driver_state& driver_;
  const collective_topology& topology_;
  /// Receives the segment's file, and then closes.
  std::optional<wakeup_socket> file_socket_{std::in_place};
  descriptor file_;
  mapping memory_;
  std::vector<std::uint64_t> bells_; ///< By rank.
  shared_segment segment_;
  segment_call call_{segment_, topology_.is_crowded};
  counted_call counted_{segment_};
  const collective_request* current_ = nullptr;
  std::optional<collective_outcome>
      unreported_; ///< Of the current call, which `run` has seen fail.
  std::deque<const collective_request*> waiting_;
  std::vector<const collective_request*> waitalls_;
  bool listed_ = false;
  bool has_given_ = false; ///< In the latest call that has come by `run`.
  std::vector<int> watched_;
  std::string complaint_;
};

} // namespace troupe::drivers
