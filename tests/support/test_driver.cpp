#include "tests/support/test_driver.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "protocols/peer.hpp"

namespace troupe::test {

class test_driver final : public driver, completion_source {
public:
  explicit test_driver(std::shared_ptr<test_network> network)
      : network_{std::move(network)}, can_{normalised(network_->declared_)},
        bell_{network_->bells_.emplace_back()} {}

  capabilities declare() const override { return network_->declared_; }
  std::chrono::nanoseconds latency() const override { return network_->latency_; }
  completion_source& source() noexcept override { return *this; }

  driver_offer offer(link_id link) override {
    const std::lock_guard lock{network_->mutex_};
    test_network::end& mine = network_->ends_.emplace_back();
    for (const track_kind kind : {track_kind::small, track_kind::large})
      offered_[track_id{link, kind}.index()] = &mine.inbound.at(protocols::index_of(kind));
    return {bytes(network_->ends_.size())};
  }

  void connect(link_id link, const driver_offer& theirs) override {
    const std::lock_guard lock{network_->mutex_};
    for (const track_kind kind : {track_kind::small, track_kind::large}) {
      const track_id id{link, kind};
      auto& outbound = network_->ends_.at(theirs.bytes.size() - 1).inbound;
      tracks_[id.index()] = {id, offered_.at(id.index()), &outbound.at(protocols::index_of(kind))};
    }
  }

  bool disconnect(link_id link) noexcept override {
    std::erase_if(tracks_, [&](const auto& entry) { return entry.second.id.link() == link; });
    return true;
  }

  send_window lend(track_id id, std::size_t size) noexcept override {
    const std::lock_guard lock{network_->mutex_};
    require(can_.supports_buf_send, "lend without supports_buf_send");
    track& to = tracks_.at(id.index());
    to.starved = !has_room(to);
    if (to.starved)
      return {};
    to.window.resize(std::max<std::size_t>((size + 23) / 16 * 16, 1024));
    return {to.window.data(), to.window.size(), 8, 16};
  }

  void send_lent(track_id id, std::span<std::byte> packet) noexcept override {
    const std::lock_guard lock{network_->mutex_};
    transmit(tracks_.at(id.index()), {packet.begin(), packet.end()});
  }

  void post_send(track_id id, std::span<const std::span<const std::byte>> list) noexcept override {
    const std::lock_guard lock{network_->mutex_};
    require(list.size() <= can_.max_iovecs, "more segments than max_iovecs");
    network_->record_.most_segments = std::max(network_->record_.most_segments, list.size());
    post(id, [segments = std::vector(list.begin(), list.end())] {
      bytes packet;
      for (const auto each : segments)
        packet.insert(packet.end(), each.begin(), each.end());
      return packet;
    });
  }

  void post_send_data(track_id id, const const_layout& data, std::uint64_t offset,
                      std::size_t size) noexcept override {
    const std::lock_guard lock{network_->mutex_};
    require(can_.supports_data, "post_send_data without supports_data");
    ++network_->record_.data_sends;
    post(id, [=] {
      bytes packet(size);
      data.gather(offset, packet);
      return packet;
    });
  }

private:
  struct track {
    track_id id;
    std::deque<bytes>* inbound;
    std::deque<bytes>* outbound;
    std::deque<std::function<bytes()>> posted = {}; ///< Read only as they leave, as a NIC would.
    std::deque<std::span<std::byte>> buffers = {};
    bytes window = {};
    bytes lent = {};
    bool starved = false;
  };

  void require(bool holds, const char* violation) {
    if (!holds)
      network_->record_.violations.emplace_back(violation);
  }

  bool has_room(const track& to) const { return !network_->paused_ && to.outbound->size() < 8; }

  bool can_receive(const track& from) const {
    return !from.inbound->empty() && (can_.supports_buf_recv || !from.buffers.empty());
  }

  void post(track_id id, std::function<bytes()> packet) {
    require(!can_.supports_buf_send, "a posted send despite supports_buf_send");
    auto& posted = tracks_.at(id.index()).posted;
    posted.push_back(std::move(packet));
    require(posted.size() <= can_.max_pkt_sends, "more sends than max_pkt_sends");
    network_->record_.most_in_flight = std::max(network_->record_.most_in_flight, posted.size());
  }

  void transmit(track& to, bytes packet) {
    require(packet.size() <= can_.max_msg_size, "a packet longer than max_msg_size");
    if (to.id.kind() == track_kind::small)
      network_->record_.small_packets.push_back(packet);
    else
      ++network_->record_.large_packets;
    to.outbound->push_back(std::move(packet));
    network_->wake_all();
  }

  std::span<const std::byte> receive(track& from) {
    from.lent = std::move(from.inbound->front());
    from.inbound->pop_front();
    network_->wake_all();
    if (can_.supports_buf_recv)
      return from.lent;
    const std::span<std::byte> buffer = from.buffers.front().first(from.lent.size());
    from.buffers.pop_front();
    std::memcpy(buffer.data(), from.lent.data(), buffer.size());
    return buffer;
  }

  std::size_t poll(std::span<driver_event> events) noexcept override {
    const std::lock_guard lock{network_->mutex_};
    const auto now = std::chrono::steady_clock::now();
    polls_.push_back(now);
    // Two polls can be timed closer than they began, but ten cannot.
    if (polls_.size() > 10) {
      require(now - polls_.front() >= 9 * can_.min_period, "polls closer than min_period");
      polls_.pop_front();
    }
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
    }
    return count;
  }

  bool peek() noexcept override {
    const std::lock_guard lock{network_->mutex_};
    return std::ranges::any_of(tracks_, [&](const auto& entry) {
      const track& each = entry.second;
      return can_receive(each) || (has_room(each) && (each.starved || !each.posted.empty()));
    });
  }

  void arm() noexcept override {
    const std::lock_guard lock{network_->mutex_};
    require(can_.supports_wait_any, "arm without supports_wait_any");
  }

  void disarm() noexcept override { bell_.clear(); }
  int descriptor() const noexcept override { return bell_.get(); }

  void post_recv(track_id id, std::span<std::byte> buffer) noexcept override {
    const std::lock_guard lock{network_->mutex_};
    auto& buffers = tracks_.at(id.index()).buffers;
    buffers.push_back(buffer);
    require(!can_.supports_buf_recv, "post_recv despite supports_buf_recv");
    require(buffers.size() <= can_.max_pkt_recvs, "more receives than max_pkt_recvs");
  }

  std::shared_ptr<test_network> network_;
  capabilities can_;
  const drivers::doorbell& bell_;
  std::map<std::size_t, std::deque<bytes>*> offered_;
  std::map<std::size_t, track> tracks_;
  std::deque<std::chrono::steady_clock::time_point> polls_;
};

std::unique_ptr<driver> test_network::make_driver() {
  const std::lock_guard lock{mutex_};
  return std::make_unique<test_driver>(shared_from_this());
}

node_options test_network::options() {
  return {.drivers = {{"test", [network = shared_from_this()] { return network->make_driver(); }}}};
}

test_network::record test_network::seen() const {
  const std::lock_guard lock{mutex_};
  return record_;
}

void test_network::pause(bool paused) {
  const std::lock_guard lock{mutex_};
  paused_ = paused;
  wake_all();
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
}

} // namespace troupe::test
