#include "tests/support/test_driver.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <set>

#include "protocols/peer.hpp"

namespace troupe::test {

class test_driver final : public driver, completion_source {
public:
  explicit test_driver(std::shared_ptr<test_network> network)
      : network_{std::move(network)}, record_{network_->record_},
        can_{normalised(network_->declared_)}, bell_{network_->bells_.emplace_back()} {}

  capabilities declare() const override { return network_->declared_; }
  rail_traits describe() const override { return network_->traits_; }
  completion_source& source() noexcept override { return *this; }

  driver_offer offer(link_id link) override {
    const auto inside = enter();
    offered_[link] = &network_->ends_.emplace_back();
    return {bytes(network_->ends_.size())};
  }

  void connect(link_id link, const driver_offer& theirs) override {
    const auto inside = enter();
    for (const track_kind kind : {track_kind::small, track_kind::large}) {
      const track_id id{link, kind};
      tracks_[id.index()] = {id, offered_.at(link), &network_->ends_.at(theirs.bytes.size() - 1)};
    }
  }

  bool disconnect(link_id link) noexcept override {
    const auto inside = enter();
    std::erase_if(tracks_, [&](const auto& entry) { return entry.second.id.link() == link; });
    return true;
  }

  send_window lend(track_id id, std::size_t size) noexcept override {
    const auto inside = enter(id);
    require(can_.supports_buf_send, "lend without supports_buf_send");
    track& to = tracks_.at(id.index());
    to.starved = !has_room(to);
    if (to.starved)
      return {};
    to.window.resize(std::max<std::size_t>((size + 23) / 16 * 16, 1024));
    return {to.window.data(), to.window.size(), 8, 16};
  }

  void send_lent(track_id id, std::span<std::byte> packet) noexcept override {
    const auto inside = enter(id);
    ++record_.lent_sends;
    transmit(tracks_.at(id.index()), {packet.begin(), packet.end()});
  }

  void post_send(track_id id, std::span<const std::span<const std::byte>> list) override {
    const auto inside = enter(id);
    if (std::exchange(network_->send_throws_, false))
      throw std::runtime_error{"as the test has asked"};
    require(list.size() <= can_.max_iovecs, "more segments than max_iovecs");
    record_.most_segments = std::max(record_.most_segments, list.size());
    post(id, [this, segments = std::vector(list.begin(), list.end())] {
      bytes packet;
      for (const auto each : segments) {
        const std::byte* const start = reach(each.data());
        packet.insert(packet.end(), start, start + each.size());
      }
      return packet;
    });
  }

  void post_send_data(track_id id, const const_layout& data, std::uint64_t offset,
                      std::size_t size) noexcept override {
    const auto inside = enter(id);
    require(can_.supports_data, "post_send_data without supports_data");
    ++record_.data_sends;
    reach(data.block_at(offset).data());
    post(id, [=] {
      bytes packet(size);
      data.gather(offset, packet);
      return packet;
    });
  }

  bool await_send(track_id id, std::chrono::nanoseconds limit) noexcept override {
    auto inside = enter(id);
    require(can_.prefers_send_wait, "await_send without prefers_send_wait");
    ++record_.send_waits;
    blocked_on_.insert(id.index());
    const track& to = tracks_.at(id.index());
    const bool left = network_->changed_.wait_for(
        inside, limit, [&] { return !to.posted.empty() && has_room(to); });
    blocked_on_.erase(id.index());
    return left;
  }

  void prefetch_send(std::span<const std::byte> /*payload*/) noexcept override {
    const auto inside = enter();
    require(can_.supports_send_prefetch, "prefetch_send without supports_send_prefetch");
    ++record_.send_prefetches;
  }

  void prefetch_recv(std::span<std::byte> /*destination*/) noexcept override {
    const auto inside = enter();
    require(can_.supports_recv_prefetch, "prefetch_recv without supports_recv_prefetch");
    ++record_.recv_prefetches;
  }

  std::optional<remote_key> expose(link_id /*link*/,
                                   const const_layout& payload) noexcept override {
    return key_of(payload.block_at(0), network_->traits_.reads, 0);
  }

  std::optional<remote_key> admit(link_id /*link*/, const layout& destination,
                                  std::uint64_t token) noexcept override {
    return key_of(destination.block_at(0), network_->traits_.writes, token);
  }

  void conceal(link_id /*link*/, const remote_key& /*key*/) noexcept override {
    const auto inside = enter();
    --record_.open_keys;
  }

  bool read(link_id link, const remote_key& key, const layout& destination, std::uint64_t offset,
            std::uint64_t size, std::uint64_t token) noexcept override {
    const auto inside = enter();
    require(offset + size <= key.words[1], "a read past the payload");
    reach(destination.block_at(offset).data());
    destination.scatter(offset, {std::bit_cast<const std::byte*>(key.words[0]) + offset, size});
    ++record_.reads;
    end_copy(driver_event::type::read_done, link, size, token);
    return true;
  }

  void write(link_id link, const remote_key& key, const const_layout& whole, bool immediate,
             std::uint64_t token) noexcept override {
    const std::span<const std::byte> source = whole.block_at(0);
    const auto inside = enter();
    require(source.size() == key.words[1], "a write of another size than was admitted");
    require(!immediate || network_->traits_.immediate, "an immediate on a rail without them");
    std::memcpy(std::bit_cast<std::byte*>(key.words[0]), reach(source.data()), source.size());
    ++(immediate ? record_.immediates : record_.writes);
    if (immediate)
      tracks_.at(track_id{link, track_kind::large}.index()).far->written.push_back(key.words[2]);
    end_copy(driver_event::type::write_done, link, source.size(), token);
  }

private:
  struct track {
    track_id id;
    test_network::end* near;
    test_network::end* far;
    std::deque<std::function<bytes()>> posted = {}; ///< Read only as they leave, as a NIC would.
    std::deque<std::span<std::byte>> buffers = {};
    std::deque<driver_event> copies = {};
    bytes window = {};
    bytes lent = {};
    bool starved = false;

    std::deque<bytes>& inbound() const { return near->inbound.at(protocols::index_of(id.kind())); }
    std::deque<bytes>& outbound() const { return far->inbound.at(protocols::index_of(id.kind())); }
    bool was_written() const { return id.kind() == track_kind::large && !near->written.empty(); }
  };

  void require(bool holds, const char* violation) {
    if (!holds)
      record_.violations.emplace_back(violation);
  }

  /// Begins a call, which sends on `id` if one is given. Only a call that blocks lets others in.
  std::unique_lock<std::mutex> enter(std::optional<track_id> id = {}) {
    std::unique_lock inside{network_->mutex_};
    const bool same = id ? blocked_on_.contains(id->index()) : blocked_;
    require(can_.reentrance == reentrance_level::concurrent ||
                (can_.reentrance == reentrance_level::per_track ? !same
                                                                : !blocked_ && blocked_on_.empty()),
            "more threads inside than reentrance allows");
    network_->changed_.notify_all();
    return inside;
  }

  /// What a NIC finds at `address`.
  std::byte* reach(const std::byte* address) {
    const test_device* const device = network_->device_;
    if (device == nullptr || !device->owns(address))
      return const_cast<std::byte*>(address);
    require(device->kind() == address_space::cuda ? can_.supports_cuda : can_.supports_hip,
            "a pointer of a device that it does not support");
    ++record_.device_pointers;
    return device->reach(address);
  }

  remote_key key_of(std::span<const std::byte> memory, bool allowed, std::uint64_t token) {
    const auto inside = enter();
    require(allowed, "remote access that the rail does not have");
    ++record_.open_keys;
    return {{std::bit_cast<std::uint64_t>(reach(memory.data())), memory.size(), token}};
  }

  void end_copy(driver_event::type what, link_id link, std::size_t size, std::uint64_t token) {
    const track_id id{link, track_kind::large};
    tracks_.at(id.index()).copies.push_back({what, id, {}, token});
    record_.large_bytes += size;
    network_->wake_all();
  }

  bool has_room(const track& to) const { return !network_->paused_ && to.outbound().size() < 8; }

  std::deque<std::span<std::byte>>& buffers_for(track& from) {
    return can_.supports_recv_any ? shared_buffers_ : from.buffers;
  }

  bool can_receive(track& from) {
    return !from.inbound().empty() && (can_.supports_buf_recv || !buffers_for(from).empty());
  }

  void post(track_id id, std::function<bytes()> packet) {
    require(!can_.supports_buf_send, "a posted send despite supports_buf_send");
    auto& posted = tracks_.at(id.index()).posted;
    posted.push_back(std::move(packet));
    require(posted.size() <= can_.max_pkt_sends, "more sends than max_pkt_sends");
    record_.most_in_flight = std::max(record_.most_in_flight, posted.size());
    record_.sends_while_blocked += blocked_ ? 1 : 0;
  }

  void transmit(track& to, bytes packet) {
    require(packet.size() <= can_.max_msg_size, "a packet longer than max_msg_size");
    if (to.id.kind() == track_kind::small) {
      require(!can_.trk_rdv, "a small track despite trk_rdv");
      record_.small_packets.push_back(packet);
    } else {
      ++record_.large_packets;
      record_.large_bytes += packet.size();
    }
    to.outbound().push_back(std::move(packet));
    network_->wake_all();
  }

  std::span<const std::byte> receive(track& from) {
    from.lent = std::move(from.inbound().front());
    from.inbound().pop_front();
    network_->wake_all();
    if (can_.supports_buf_recv)
      return from.lent;
    const std::span<std::byte> buffer = buffers_for(from).front().first(from.lent.size());
    buffers_for(from).pop_front();
    --buffers_;
    std::memcpy(buffer.data(), from.lent.data(), buffer.size());
    return buffer;
  }

  void check_period() {
    const auto now = std::chrono::steady_clock::now();
    polls_.push_back(now);
    // A thread may stall before it reads the clock, so the check spans ten polls and not two.
    if (polls_.size() > 10) {
      require(now - polls_.front() >= 9 * can_.min_period, "polls closer than min_period");
      polls_.pop_front();
    }
  }

  std::size_t poll(std::span<driver_event> events) override {
    const auto inside = enter();
    if (network_->polls_throw_)
      throw std::runtime_error{"as the test has asked"};
    check_period();
    ++record_.polls;
    record_.polls_while_blocked += blocked_ ? 1 : 0;
    std::size_t count = 0;
    for (auto& [index, each] : tracks_) {
      if (!each.posted.empty() && has_room(each)) {
        transmit(each, each.posted.front()());
        each.posted.pop_front();
        events[count++] = {driver_event::type::sent, each.id};
      }
      if (has_room(each) && std::exchange(each.starved, false))
        events[count++] = {driver_event::type::writable, each.id};
      if (can_receive(each))
        events[count++] = {driver_event::type::received, each.id, receive(each)};
      if (!each.copies.empty()) {
        events[count++] = each.copies.front();
        each.copies.pop_front();
      }
      if (each.was_written()) {
        events[count++] = {driver_event::type::written, each.id, {}, each.near->written.front()};
        each.near->written.pop_front();
      }
    }
    return count;
  }

  bool has_work() {
    return std::ranges::any_of(tracks_, [&](auto& entry) {
      track& each = entry.second;
      return can_receive(each) || !each.copies.empty() || each.was_written() ||
             (has_room(each) && (each.starved || !each.posted.empty()));
    });
  }

  bool peek() noexcept override {
    const auto inside = enter();
    return has_work();
  }

  bool await_recv(std::chrono::nanoseconds limit) noexcept override {
    auto inside = enter();
    require(can_.supports_recv_wait, "await_recv without supports_recv_wait");
    ++record_.recv_waits;
    blocked_ = true;
    const bool ready = network_->changed_.wait_for(inside, limit, [&] { return has_work(); });
    blocked_ = false;
    return ready;
  }

  std::optional<std::chrono::nanoseconds> arm() noexcept override {
    const auto inside = enter();
    require(can_.supports_wait_any, "arm without supports_wait_any");
    ++record_.arms;
    return std::nullopt;
  }

  void disarm() noexcept override { bell_.clear(); }
  int descriptor() const noexcept override { return bell_.get(); }

  void take_buffer(std::deque<std::span<std::byte>>& buffers, std::span<std::byte> buffer) {
    buffers.push_back(buffer);
    record_.most_buffers = std::max(record_.most_buffers, ++buffers_);
    require(!can_.supports_buf_recv, "a posted receive despite supports_buf_recv");
    require(buffers.size() <= can_.max_pkt_recvs, "more receives than max_pkt_recvs");
  }

  void post_recv(track_id id, std::span<std::byte> buffer) noexcept override {
    const auto inside = enter();
    require(!can_.supports_recv_any, "post_recv despite supports_recv_any");
    take_buffer(tracks_.at(id.index()).buffers, buffer);
  }

  void post_recv_any(std::span<std::byte> buffer) noexcept override {
    const auto inside = enter();
    require(can_.supports_recv_any, "post_recv_any without supports_recv_any");
    take_buffer(shared_buffers_, buffer);
  }

  std::shared_ptr<test_network> network_;
  test_network::record& record_;
  capabilities can_;
  const drivers::doorbell& bell_;
  std::map<link_id, test_network::end*> offered_;
  std::map<std::size_t, track> tracks_;
  std::deque<std::span<std::byte>> shared_buffers_;
  std::size_t buffers_ = 0;
  std::deque<std::chrono::steady_clock::time_point> polls_;
  bool blocked_ = false;
  std::set<std::size_t> blocked_on_;
};

std::unique_ptr<driver> test_network::make_driver() {
  const std::lock_guard lock{mutex_};
  return std::make_unique<test_driver>(shared_from_this());
}

node_options test_network::options(const std::string& name) {
  return {.drivers = {{name, [network = shared_from_this()] { return network->make_driver(); }}}};
}

test_network::record test_network::seen() const {
  const std::lock_guard lock{mutex_};
  return record_;
}

bool test_network::eventually(const std::function<bool(const record&)>& wanted) const {
  std::unique_lock lock{mutex_};
  return changed_.wait_for(lock, std::chrono::minutes{1}, [&] { return wanted(record_); });
}

void test_network::pause(bool paused) {
  const std::lock_guard lock{mutex_};
  paused_ = paused;
  wake_all();
}

void test_network::make_throw(bool in_poll) {
  const std::lock_guard lock{mutex_};
  (in_poll ? polls_throw_ : send_throws_) = true;
}

void test_network::inject(track_kind track, const bytes& packet) {
  const std::lock_guard lock{mutex_};
  for (end& each : ends_)
    each.inbound.at(protocols::index_of(track)).push_back(packet);
  wake_all();
}

void test_network::wake_all() const {
  for (const drivers::doorbell& bell : bells_)
    bell.ring();
  changed_.notify_all();
}

} // namespace troupe::test
