#include "drivers/memory/packet_free_list.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace troupe::detail {
namespace {

/// More threads than this share caches.
constexpr std::size_t cache_count = 128;

std::size_t own_cache() noexcept {
  static constinit std::atomic<std::size_t> threads = 0;
  thread_local const std::size_t number = threads++ % cache_count;
  return number;
}

} // namespace

struct packet_free_list::shared_state {
  /// The mutex is needed since other threads steal packets, and return them.
  struct alignas(128) cache {
    std::mutex mutex;
    std::vector<packet*> free;
    bool closed = false;
  };

  static packet* take_from(cache& victim, cache& mine) {
    const std::scoped_lock lock{victim.mutex, mine.mutex};
    if (victim.free.empty())
      return nullptr;
    const auto half = victim.free.begin() + std::ssize(victim.free) / 2;
    mine.free.insert(mine.free.end(), half + 1, victim.free.end());
    packet* const taken = *half;
    victim.free.erase(half, victim.free.end());
    return taken;
  }

  packet* find() {
    cache& mine = caches[own_cache()];
    if (const std::lock_guard lock{mine.mutex}; !mine.free.empty()) {
      packet* const taken = mine.free.back();
      mine.free.pop_back();
      return taken;
    }
    for (cache& other : caches)
      if (packet* const stolen = &other != &mine ? take_from(other, mine) : nullptr)
        return stolen;
    return nullptr;
  }

  std::size_t packet_bytes = 0;
  std::size_t return_threshold = 0;
  std::size_t most = 0;
  std::atomic<std::size_t> made = 0;
  std::array<cache, cache_count> caches;
};

/// A packet's header. The payload follows it in the same allocation.
struct packet_free_list::packet {
  void give_back() noexcept {
    shared_state::cache& into = home->caches[taker.value_or(own_cache())];
    std::unique_lock lock{into.mutex};
    if (!into.closed)
      return into.free.push_back(this);
    lock.unlock();
    destroy();
  }

  void destroy() noexcept {
    this->~packet();
    ::operator delete(this);
  }

  std::shared_ptr<shared_state> home;
  std::optional<std::size_t> taker = {}; ///< The cache to which it must return.
  alignas(std::max_align_t) std::array<std::byte, 64> counts = {};
};

/// Puts a buffer's reference counts in its packet, so that taking one allocates nothing.
template <class T>
struct packet_free_list::counts_in_packet {
  using value_type = T;

  explicit counts_in_packet(packet* in) noexcept : owner{in} {}

  template <class Other>
  explicit counts_in_packet(const counts_in_packet<Other>& other) noexcept : owner{other.owner} {}

  T* allocate(std::size_t /*count*/) const noexcept {
    static_assert(sizeof(T) <= sizeof owner->counts);
    return reinterpret_cast<T*>(owner->counts.data());
  }

  void deallocate(T* /*counts*/, std::size_t /*count*/) const noexcept { owner->give_back(); }

  bool operator==(const counts_in_packet&) const = default;

  packet* owner;
};

packet_free_list::packet_free_list(const protocols::settings& settings)
    : state_{std::make_shared<shared_state>()} {
  state_->packet_bytes = settings.packet_size;
  state_->return_threshold = settings.packet_return_threshold;
  state_->most = static_cast<std::size_t>(settings.npackets);
}

packet_free_list::~packet_free_list() {
  for (shared_state::cache& each : state_->caches) {
    const std::lock_guard lock{each.mutex};
    each.closed = true;
    std::ranges::for_each(std::exchange(each.free, {}), &packet::destroy);
  }
}

std::size_t packet_free_list::packet_bytes() const noexcept {
  return state_->packet_bytes;
}

std::shared_ptr<std::byte> packet_free_list::take(std::size_t bytes) {
  packet* taken = state_->find();
  if (taken == nullptr && state_->made != state_->most) {
    // It is counted only once it exists, so that a failed allocation costs the pool nothing.
    taken = new (::operator new(sizeof(packet) + state_->packet_bytes)) packet{state_};
    std::size_t made = state_->made;
    while (made != state_->most && !state_->made.compare_exchange_weak(made, made + 1)) {
    }
    if (made == state_->most)
      std::exchange(taken, nullptr)->destroy();
  }
  if (taken == nullptr)
    return nullptr;
  taken->taker = bytes > state_->return_threshold ? std::optional{own_cache()} : std::nullopt;
  return {reinterpret_cast<std::byte*>(taken + 1), [](std::byte* /*bytes*/) {},
          counts_in_packet<std::byte>{taken}};
}

std::size_t packet_free_list::available() const {
  std::size_t count = state_->most - state_->made;
  for (shared_state::cache& each : state_->caches) {
    const std::lock_guard lock{each.mutex};
    count += each.free.size();
  }
  return count;
}

std::size_t packet_free_list::cached() const {
  shared_state::cache& mine = state_->caches[own_cache()];
  const std::lock_guard lock{mine.mutex};
  return mine.free.size();
}

} // namespace troupe::detail
