#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "actors/services/rma/handlers.hpp"
#include "actors/services/rma/operation.hpp"
#include "protocols/rma/region_table.hpp"

namespace troupe::actors {

/// Does the one-sided operations of each peer in order. Owns a lane's handlers and regions.
class rma_target
    : public service_actor<add_handler, brief_arrived, rma_arrived, transfer_done, calls_made,
                           room_made, peer_up, peer_down, drain, start_operation, cancel,
                           memory_opened, drain_link, borrow_memory, return_memory> {
public:
  using service_actor::service_actor;

  // In target.cpp.
  void on(add_handler handler);
  void on(brief_arrived message);
  [[gnu::noinline]] void on(rma_arrived message);
  [[gnu::noinline]] void on(transfer_done transfer);
  [[gnu::noinline]] void on(calls_made calls);
  void on(room_made queue);
  void on(peer_up link);
  void on(const peer_down& link);
  void on(drain request);

  // In target_regions.cpp.
  void on(start_operation region);
  void on(cancel request);
  [[gnu::noinline]] void on(memory_opened memory);
  void on(drain_link link);
  void on(borrow_memory request);
  void on(return_memory memory);

private:
  struct waiting_message {
    protocols::rma_header what;
    buffer held;
  };

  struct source {
    link_id link;
    protocols::peer_id id;
    const rail_route* rail; ///< Null once the link is down.

    std::list<waiting_message> waiting = {};
    bool busy = false; ///< A payload is landing, or a region is being opened.
    /// Why a payload has not landed, after which no signal or flush may say that all have.
    std::optional<errc> spoilt = {};

    protocols::rma_header landing = {};
    std::uint64_t owed = 0;
    std::uint64_t stored = 0; ///< What those that wait cost.
    /// Whether a one-sided operation that has come, and is unfinished, names this region.
    bool needs(std::uint64_t secret) const noexcept;
  };

  source& source_of(link_id link) noexcept { return *sources_[protocols::index_of(link)]; }

  // These return false if a full queue makes the one-sided operation wait. `kept` may be the memory
  // of `held`.
  bool run(source& from, const protocols::rma_header& what, std::span<const std::byte> held,
           const buffer& kept);
  bool hand_over(source& from, std::uint32_t number, detail::arrived_call call);
  [[gnu::noinline]] bool hand_over_copy(detail::arrived_call call);

  [[gnu::noinline]] void store(source& from, const protocols::rma_header& what,
                               std::span<const std::byte> held);
  void advance(link_id link);
  void count(source& from, std::uint64_t bytes) noexcept;
  void answer(const source& to, const protocols::rma_header& what, buffer held = {});
  [[gnu::noinline]] void complain(const source& from, const char* why);
  void resolve(const source& from, std::uint64_t key);
  void fetch_message(source& from, const protocols::rma_header& what);
  void receive(source& from, const protocols::rma_header& what, detail::placement into,
               buffer memory = {});

  // In target_regions.cpp.
  void access(source& from, const protocols::rma_header& what, std::span<const std::byte> held);
  void send_part(const source& to, const protocols::rma_header& get, detail::placement part);
  void refuse_get(const source& to, const protocols::rma_header& get, errc why);
  void open(source& from, std::uint64_t secret);
  void take_back_unneeded(const source& from);
  void follow_regions();
  std::vector<std::unique_ptr<source>> sources_; ///< By link.
  std::vector<std::shared_ptr<handler_entry>> handlers_;
  handler_calls calls_{known_, this};
  std::uint64_t refund_at_ = protocols::rma_credit(known_.settings.credit) / 4;
  absl::flat_hash_map<std::uint64_t, std::uint32_t> numbers_; ///< Of the handlers, by key.
  protocols::region_table regions_;
  std::map<std::uint64_t, operation*> exposures_; ///< By secret.
  bool closed_ = false;
};

} // namespace troupe::actors
