#pragma once

#include <memory>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "actors/services/rma/exposed_regions.hpp"
#include "actors/services/rma/handlers.hpp"

namespace troupe::actors {

/// Does the one-sided operations of each peer in order. Owns a lane's handlers and regions.
class rma_target
    : public service_actor<add_handler, brief_arrived, rma_arrived, transfer_done, calls_made,
                           room_made, peer_up, peer_down, drain, start_operation, cancel,
                           memory_opened, drain_link, borrow_memory, return_memory> {
public:
  using service_actor::service_actor;

  void on(add_handler handler);
  void on(brief_arrived message);
  [[gnu::noinline]] void on(rma_arrived message);
  [[gnu::noinline]] void on(transfer_done transfer);
  [[gnu::noinline]] void on(calls_made calls);
  void on(room_made queue);
  void on(peer_up link);
  void on(const peer_down& link);
  void on(drain request);

  // For the regions.
  void on(start_operation region) { regions_.expose(rma_of(*region.op)); }
  void on(cancel request);
  [[gnu::noinline]] void on(memory_opened memory);
  void on(drain_link link);
  void on(borrow_memory request) { request.borrower.send(regions_.lend(request.loan)); }
  void on(return_memory memory) { regions_.end_loan(memory.loan); }

private:
  rma_source& source_of(link_id link) noexcept { return *sources_[protocols::index_of(link)]; }

  // These return false if a full queue makes the one-sided operation wait. `kept` may be the memory
  // of `held`.
  bool run(rma_source& from, const protocols::rma_header& what, std::span<const std::byte> held,
           const buffer& kept);
  bool hand_over(rma_source& from, std::uint32_t number, detail::arrived_call call);
  [[gnu::noinline]] bool hand_over_copy(detail::arrived_call call);

  [[gnu::noinline]] void store(rma_source& from, const protocols::rma_header& what,
                               std::span<const std::byte> held) const;
  void advance(link_id link);
  void count(rma_source& from, std::uint64_t bytes) noexcept;
  void resolve(const rma_source& from, std::uint64_t key);
  void fetch_message(rma_source& from, const protocols::rma_header& what);
  void receive(rma_source& from, const protocols::rma_header& what, detail::placement into,
               buffer memory = {});

  rma_sources sources_;
  std::vector<std::shared_ptr<handler_entry>> handlers_;
  handler_calls calls_{known_, this};
  std::uint64_t refund_at_ = protocols::rma_credit(known_.settings.credit) / 4;
  absl::flat_hash_map<std::uint64_t, std::uint32_t> numbers_; ///< Of the handlers, by key.
  exposed_regions regions_{transport_, sources_};
  bool closed_ = false;
};

} // namespace troupe::actors
