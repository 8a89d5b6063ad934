// Reaches the other processes of this host through shared memory.

#include <algorithm>
#include <bit>
#include <map>

#include "drivers/registry.hpp"
#include "drivers/shm/poll_list.hpp"

namespace troupe::drivers {
namespace {

using protocols::index_of;

class shm_driver final : public driver, completion_source {
public:
  explicit shm_driver(const resources& node)
      : ring_bytes_{std::bit_ceil(node.settings.shm_ring_size)},
        single_copy_{node.settings.shm_single_copy},
        single_copy_from_{node.settings.shm_single_copy_from}, detour_{node.settings.shm_detour},
        heap_{node.heap}, allocations_{*heap_}, rings_{ring_bytes_} {}

  capabilities declare() const override {
    return {.max_msg_size = send_pool::longest_packet,
            .supports_buf_send = true,
            .supports_buf_recv = true,
            .supports_recv_any = true,
            .supports_wait_any = true,
            .no_send_poll = true};
  }

  rail_traits describe() const override {
    return {.latency = std::chrono::nanoseconds{150},
            .bandwidth = 10'000'000'000,
            .host_only = true,
            .reads = true};
  }

  completion_source& source() noexcept override { return *this; }

  driver_offer offer(link_id link) override {
    if (!shared_)
      shared_.emplace(4 * ring_bytes_, *heap_);
    forget_departed();
    link_state& its = protocols::entry_for(links_, link);
    drivers::descriptor file = create_memory_file("troupe-inbox", inbox::file_bytes(ring_bytes_));
    its.slot = shared_->polled.reserve_slot();
    const shm_link::terms said{its.slot, static_cast<std::uint32_t>(ring_bytes_)};
    const auto bytes = std::as_bytes(std::span{&said, 1});
    driver_offer made{{bytes.begin(), bytes.end()}, {file.get(), shared_->line.far_end().get()}};
    offered_.emplace(link, std::move(file));
    return made;
  }

  void connect(link_id link, const driver_offer& theirs) override {
    link_state& its = links_[index_of(link)];
    its.link = std::make_shared<shm_link>(link, inbox{offered_.at(link), ring_bytes_}, theirs,
                                          shared_->pool, rings_, gauges_, detour_);
    offered_.erase(link);
    shared_->polled.add(its.slot, *its.link);
  }

  bool disconnect(link_id link) noexcept override {
    link_state& its = links_[index_of(link)];
    if (its.slot != no_slot)
      shared_->polled.free_slot(std::exchange(its.slot, no_slot));
    if (offered_.erase(link) != 0)
      return true;
    if (!its.link->revoke())
      return false;
    its.link->close();
    departed_.push_back(std::move(its.link));
    forget_departed();
    return true;
  }

  send_window lend(track_id track, std::size_t bytes) noexcept override {
    const link_state& its = links_[index_of(track.link())];
    const send_window window = its.link->lend(track.kind(), bytes);
    if (window.size == 0)
      list(track.link());
    return window;
  }

  [[gnu::flatten]] void send_lent(track_id track, std::span<std::byte> packet) noexcept override {
    link_of(track.link()).send(track.kind(), packet.size());
  }

  std::optional<remote_key> expose(link_id link, const const_layout& whole) noexcept override {
    const std::span<const std::byte> payload = whole.block_at(0);
    if (const auto offset = allocations_.offset_of(payload))
      return heap_key(*offset);
    if (!single_copy_ || payload.size() < single_copy_from_)
      return std::nullopt;
    shm_link& to = link_of(link);
    list(link);
    // The detour spares the next write to a buffer its misses. One that goes out several times at
    // once gains that just once, but would be copied for each.
    const bool is_shared = is_under_way(payload);
    last_long_ = {link, payload.data()};
    const bool is_occasional = !detour_ && !note_long_send(payload.size());
    if (!to.gauge_distance(payload.size()) || is_shared || is_occasional)
      return to.helper().expose(payload);
    to.expect_detour(payload.size());
    return std::nullopt;
  }

  void conceal(link_id link, const remote_key& key) noexcept override {
    link_of(link).helper().conceal(key);
  }

  bool read(link_id link, const remote_key& key, const layout& destination, std::uint64_t offset,
            std::uint64_t bytes, std::uint64_t token) noexcept override {
    list(link);
    return offset == 0 && (single_copy_ || in_heap(key)) &&
           link_of(link).reader().start(key, destination, bytes, token);
  }

  std::optional<remote_key> open_region(link_id /*link*/, const layout& memory,
                                        bool /*writable*/) noexcept override {
    const auto offset =
        memory.contiguous() ? allocations_.offset_of(memory.block_at(0)) : std::nullopt;
    return offset ? std::optional{heap_key(*offset)} : std::nullopt;
  }

  std::shared_ptr<std::byte> map_region(link_id link, const remote_key& key, std::uint64_t bytes,
                                        bool writable) noexcept override {
    return link_of(link).reader().heap().map(key.words[0], bytes, writable);
  }

  std::shared_ptr<mapping_guard> guard_of(link_id link) noexcept override {
    return {links_[index_of(link)].link, &link_of(link).guard()};
  }

private:
  static constexpr std::uint32_t no_slot = ready_set::slots;

  struct link_state {
    std::shared_ptr<shm_link> link;
    std::uint32_t slot = no_slot;
  };

  struct for_all_peers {
    for_all_peers(std::size_t pool_bytes, const shared_heap& heap)
        : pool{pool_bytes}, line{pool.file(), heap.file()} {}

    send_pool pool;
    lifeline line;
    poll_list polled{pool.ready()};
  };

  shm_link& link_of(link_id link) noexcept { return *links_[index_of(link)].link; }

  /// Whether the last long send was of this memory too, and seems not to have finished.
  bool is_under_way(std::span<const std::byte> payload) noexcept {
    const auto [link, start] = last_long_;
    return start == payload.data() && links_[index_of(link)].link != nullptr &&
           link_of(link).has_long_sends();
  }

  /// Returns whether it follows the last one closely. After a pause of several times its own
  /// length, other work has swept the caches, so that the detour would spare no miss.
  bool note_long_send(std::uint64_t bytes) noexcept {
    constexpr std::uint64_t nanoseconds_per_byte = 1;
    const auto now = std::chrono::steady_clock::now();
    const bool continues = now < busy_until_;
    busy_until_ = now + std::chrono::nanoseconds{bytes * nanoseconds_per_byte};
    return continues;
  }

  void list(link_id link) noexcept {
    if (const std::uint32_t slot = links_[index_of(link)].slot; slot != no_slot)
      shared_->polled.list(slot);
  }

  void forget_departed() noexcept {
    shared_->pool.reclaim();
    std::erase_if(departed_, [](const auto& each) { return each->has_left_pool(); });
  }

  [[gnu::flatten]] std::size_t poll(std::span<driver_event> events) noexcept override {
    if (!shared_) [[unlikely]]
      return 0;
    if (shared_->pool.is_short()) [[unlikely]]
      shared_->pool.relieve();
    const std::size_t count = shared_->polled.poll(events);
    if (count == 0 && shared_->pool.cold())
      shared_->pool.warm();
    return count;
  }

  [[gnu::flatten]] std::span<const std::byte> await_packet(link_id link,
                                                           int looks) noexcept override {
    return link_of(link).await_packet(looks);
  }

  void take_packet(link_id link) noexcept override { link_of(link).take_packet(); }

  bool peek() noexcept override {
    if (!shared_)
      return false;
    if (shared_->pool.is_short())
      shared_->pool.relieve();
    return shared_->polled.has_work();
  }

  std::optional<std::chrono::nanoseconds> arm() noexcept override {
    if (!shared_)
      return std::nullopt;
    // Peers must see the flag before `peek` decides that there is nothing.
    if (std::atomic<std::uint32_t>& asleep = shared_->pool.ready().asleep; asleep == 0) {
      asleep = 1;
      std::atomic_thread_fence(std::memory_order_seq_cst);
    }
    if (!departed_.empty())
      forget_departed();
    return shared_->pool.is_short() ? std::optional{send_pool::stall_time} : std::nullopt;
  }

  void disarm() noexcept override {
    if (!shared_)
      return;
    shared_->pool.ready().asleep.store(0, std::memory_order_relaxed);
    shared_->line.clear();
  }

  int descriptor() const noexcept override { return shared_ ? shared_->line.bell() : -1; }

  std::size_t ring_bytes_;
  bool single_copy_;
  std::uint64_t single_copy_from_;
  std::optional<bool> detour_;
  std::shared_ptr<shared_heap> heap_;
  heap_index allocations_;
  ring_budget rings_;
  gauge_panel gauges_;
  std::pair<link_id, const std::byte*> last_long_{};
  std::chrono::steady_clock::time_point busy_until_;
  std::optional<for_all_peers> shared_; ///< From the first offer on.
  std::map<link_id, drivers::descriptor> offered_;
  std::vector<link_state> links_;
  std::vector<std::shared_ptr<shm_link>> departed_; ///< Their peers may still read from the pool.
};

} // namespace

std::unique_ptr<driver> make_shm_driver(const resources& node) {
  return std::make_unique<shm_driver>(node);
}

} // namespace troupe::drivers
