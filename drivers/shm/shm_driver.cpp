// Reaches the other processes of this host through shared memory.

#include <algorithm>
#include <bit>
#include <map>

#include "drivers/registry.hpp"
#include "drivers/shm/link.hpp"

namespace troupe::drivers {
namespace {

using protocols::index_of;

class shm_driver final : public driver, completion_source {
public:
  explicit shm_driver(const resources& node)
      : ring_bytes_{std::bit_ceil(node.settings.shm_ring_size)},
        single_copy_{node.settings.shm_single_copy},
        single_copy_from_{node.settings.shm_single_copy_from}, detour_{node.settings.shm_detour},
        heap_{node.heap}, allocations_{*heap_} {}

  capabilities declare() const override {
    return {.max_msg_size = inbox::smallest_ring / 4,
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
    drivers::descriptor file = create_memory_file("troupe-inbox", inbox::file_bytes(ring_bytes_));
    driver_offer made{
        .descriptors = {file.get(), bell_.get(), lifeline_[1].get(), heap_->file().get()}};
    offered_.emplace(link, std::move(file));
    return made;
  }

  void connect(link_id link, const driver_offer& theirs) override {
    auto& made = protocols::entry_for(links_, link);
    made = std::make_shared<shm_link>(link, inbox{offered_.at(link), ring_bytes_}, theirs, detour_);
    offered_.erase(link);
    connected_.push_back(made.get());
  }

  bool disconnect(link_id link) noexcept override {
    if (offered_.erase(link) != 0)
      return true;
    std::erase(connected_, links_[index_of(link)].get());
    if (!links_[index_of(link)]->revoke())
      return false;
    links_[index_of(link)].reset();
    return true;
  }

  send_window lend(track_id track, std::size_t bytes) noexcept override {
    return links_[index_of(track.link())]->lend(track.kind(), bytes);
  }

  void send_lent(track_id track, std::span<std::byte> packet) noexcept override {
    links_[index_of(track.link())]->send(track.kind(), packet.size());
  }

  std::optional<remote_key> expose(link_id link, const const_layout& whole) noexcept override {
    const std::span<const std::byte> payload = whole.block_at(0);
    if (const auto offset = allocations_.offset_of(payload))
      return heap_key(*offset);
    if (!single_copy_ || payload.size() < single_copy_from_)
      return std::nullopt;
    shm_link& to = *links_[index_of(link)];
    to.gauge().measure();
    return to.gauge().far() ? std::nullopt : std::optional{to.helper().expose(payload)};
  }

  void conceal(link_id link, const remote_key& key) noexcept override {
    links_[index_of(link)]->helper().conceal(key);
  }

  bool read(link_id link, const remote_key& key, const layout& destination, std::uint64_t offset,
            std::uint64_t bytes, std::uint64_t token) noexcept override {
    return offset == 0 && (single_copy_ || in_heap(key)) &&
           links_[index_of(link)]->reader().start(key, destination, bytes, token);
  }

  std::optional<remote_key> open_region(link_id /*link*/, const layout& memory,
                                        bool /*writable*/) noexcept override {
    const auto offset =
        memory.contiguous() ? allocations_.offset_of(memory.block_at(0)) : std::nullopt;
    return offset ? std::optional{heap_key(*offset)} : std::nullopt;
  }

  std::shared_ptr<std::byte> map_region(link_id link, const remote_key& key, std::uint64_t bytes,
                                        bool writable) noexcept override {
    return links_[index_of(link)]->reader().heap().map(key.words[0], bytes, writable);
  }

  std::shared_ptr<mapping_guard> guard_of(link_id link) noexcept override {
    return {links_[index_of(link)], &links_[index_of(link)]->guard()};
  }

private:
  [[gnu::flatten]] std::size_t poll(std::span<driver_event> events) noexcept override {
    event_batch batch{events};
    for (auto link = connected_.begin(); link != connected_.end(); ++link) {
      if (!(*link)->has_work()) {
        (*link)->use_idle_time();
        continue;
      }
      if (batch.room() < shm_link::turn_events) [[unlikely]] {
        std::rotate(connected_.begin(), link, connected_.end());
        break;
      }
      (*link)->poll(batch);
    }
    return batch.size();
  }

  bool peek() noexcept override { return std::ranges::any_of(connected_, &shm_link::has_work); }

  std::optional<std::chrono::nanoseconds> arm() noexcept override {
    for (shm_link* link : connected_)
      link->set_asleep(true);
    // Peers must see the flags before `peek` decides that there is nothing.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return std::nullopt;
  }

  void disarm() noexcept override {
    for (shm_link* link : connected_)
      link->set_asleep(false);
    bell_.clear();
  }

  int descriptor() const noexcept override { return bell_.get(); }

  std::size_t ring_bytes_;
  bool single_copy_;
  std::uint64_t single_copy_from_;
  std::optional<bool> detour_;
  std::shared_ptr<shared_heap> heap_;
  heap_index allocations_;
  doorbell bell_;
  std::array<drivers::descriptor, 2> lifeline_ = make_lifeline();
  std::map<link_id, drivers::descriptor> offered_;
  std::vector<std::shared_ptr<shm_link>> links_;
  std::vector<shm_link*> connected_;
};

} // namespace

std::unique_ptr<driver> make_shm_driver(const resources& node) {
  return std::make_unique<shm_driver>(node);
}

} // namespace troupe::drivers
