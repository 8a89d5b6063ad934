#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "drivers/verbs/port.hpp"

namespace troupe::drivers::verbs {

/// The memory of `item`, as a work request names it.
inline ibv_sge segment_of(const work& item) noexcept {
  return {reinterpret_cast<std::uint64_t>(item.memory.data()),
          static_cast<std::uint32_t>(item.memory.size()),
          static_cast<const ibv_mr*>(item.registered->handle)->lkey};
}

/// A protection domain whose queue pairs one thread at a time uses, which spares the device's
/// library its locks. It is the plain domain where the device has no such thing.
class thread_domain {
public:
  explicit thread_domain(ibv_pd& plain) noexcept;

  ibv_pd& get() const noexcept { return parent_ != nullptr ? *parent_ : plain_; }

private:
  ibv_pd& plain_;
  owned<ibv_td> threads_;
  owned<ibv_pd> parent_;
};

/// A reliable connection of one link.
///
/// A short packet is copied into its request and needs no completion, so only some requests ask for
/// one. That completion frees the send queue's entries of all earlier requests. Requests are
/// gathered, and given to the NIC with one ring of its doorbell.
class queue_pair {
public:
  /// The low bits of a request's id. Above them is the pair's slot; a receive's id is its `work`.
  static constexpr std::uint64_t signalled = 1;
  static constexpr std::uint64_t unsignalled = 2;
  static constexpr int slot_shift = 2;

  /// What the peer's queue pair needs to know.
  struct address {
    std::array<std::uint8_t, 16> gid;
    std::uint32_t number;
    std::uint32_t first_packet;
    std::uint32_t lid;
    std::uint32_t mtu;
    std::uint32_t reads; ///< How many it serves at once.
    std::uint32_t routed;
  };

  struct shape {
    std::size_t slot; ///< Its place in its endpoint's table.
    std::uint32_t depth;
    std::uint32_t most_inline;
    std::uint8_t service_level;
    std::uint8_t traffic_class;
  };

  queue_pair(const port& where, const shape& wanted, ibv_pd& plain,
             std::shared_ptr<thread_domain> domain, ibv_cq& queue, ibv_srq& receives);

  const address& own_address() const noexcept { return own_; }

  /// Returns the peer's address, for people.
  std::string connect(const address& theirs);

  /// Returns false if the send queue is full.
  bool gather(work& item) noexcept;
  bool has_gathered() const noexcept { return !gathered_.empty(); }

  /// Posts what has been gathered. Work that ends at once goes to `ended`.
  void ring(completions& ended) noexcept;

  std::uint32_t number() const noexcept { return own_.number; }

  /// How many completions are to come.
  std::size_t awaited() const noexcept { return awaited_.size(); }

  /// Notes the next completion, and returns its work, if that has not ended already.
  work* complete() noexcept;

  /// From here on the peer reaches no memory through it.
  void enter_error_state() noexcept;

private:
  struct request {
    work* item;
    std::uint32_t entries;
  };

  struct gathered_request {
    work* item; ///< Null unless the work ends as soon as it is posted.
    ibv_sge memory;
    ibv_send_wr posted;
  };

  const port& port_;
  shape shape_;
  std::shared_ptr<thread_domain> domain_;
  owned<ibv_qp> pair_;
  address own_{};
  std::uint32_t entries_used_ = 0;
  std::uint32_t unsignalled_ = 0;
  std::deque<request> awaited_;
  std::vector<gathered_request> gathered_;
};

} // namespace troupe::drivers::verbs
