#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <utility>

#include <troupe/buffer.hpp>

#include "protocols/credit.hpp"
#include "protocols/rma/header.hpp"

namespace troupe::protocols {

/// Keeps one peer's one-sided operations in order at their target. They wait here while an earlier
/// operation is unfinished, or while a handler's queue is full.
class inbound_queue {
public:
  /// Whether an operation that arrives now may run at once.
  bool is_idle() const noexcept { return !is_paused_ && waiting_.empty(); }

  /// How much of the peer's window the waiting operations take.
  std::uint64_t cost() const noexcept { return cost_; }

  void add(const rma_header& what, buffer held) {
    cost_ += credit_cost(held.size());
    waiting_.push_back({what, std::move(held)});
  }

  /// Runs nothing until `resume`, as while a region is being opened.
  void pause() noexcept { is_paused_ = true; }
  void resume() noexcept { is_paused_ = false; }

  /// Pauses while the payload of `what` lands.
  void await_payload(const rma_header& what) noexcept {
    pause();
    landing_ = what;
  }

  /// The whole payload has landed. If it is an active message's, that message is the next to run.
  void payload_landed(buffer& payload) {
    if (landing_.kind != rma_kind::long_active)
      return;
    cost_ += credit_cost(payload.size());
    waiting_.push_front({{rma_kind::active, landing_.handler, landing_.tag}, std::move(payload)});
  }

  /// Offers the operations to `run` in order, until it returns false or pauses the queue.
  template <class Run>
  void run_each(Run run) {
    for (; !is_paused_ && !waiting_.empty(); waiting_.pop_front()) {
      const auto& [what, held] = waiting_.front();
      if (!run(what, held))
        break;
      cost_ -= credit_cost(held.size());
    }
  }

  /// Whether an access that has arrived, and is unfinished, names this region.
  bool needs(std::uint64_t secret) const noexcept {
    return (is_paused_ && landing_.region == secret) ||
           std::ranges::any_of(waiting_, [&](const entry& each) {
             return each.what.region == secret && each.what.kind != rma_kind::open;
           });
  }

private:
  struct entry {
    rma_header what;
    buffer held;
  };

  std::list<entry> waiting_;
  bool is_paused_ = false;
  rma_header landing_ = {};
  std::uint64_t cost_ = 0;
};

} // namespace troupe::protocols
