// A driver for any NIC: packets from a registered pool, and payloads by reads and writes.

#include <sys/resource.h>

#include <algorithm>
#include <list>
#include <set>

#include <fmt/format.h>

#include "drivers/control/frame.hpp"
#include "drivers/nic/packet_flow.hpp"
#include "drivers/nic/remote_memory.hpp"
#include "drivers/pending_events.hpp"
#include "drivers/registry.hpp"
#include "protocols/quantities.hpp"

namespace troupe::drivers {
namespace {

using namespace std::chrono_literals;

std::span<std::byte> writable(std::span<const std::byte> memory) noexcept {
  return {const_cast<std::byte*>(memory.data()), memory.size()};
}

nic::limits limits_of(const nic& endpoint, const protocols::settings& settings) noexcept {
  nic::limits limits = endpoint.declare();
  limits.largest_transfer = std::min(limits.largest_transfer, settings.max_msg_size);
  limits.largest_packet =
      std::min({limits.largest_packet, limits.largest_transfer, packet_pool::slot_bytes(limits)});
  limits.most_receives = receives_for(settings, limits.locks, limits.most_receives);
  return limits;
}

class nic_driver final : public driver, completion_source {
public:
  nic_driver(std::unique_ptr<nic> endpoint, const resources& node)
      : nic_{std::move(endpoint)}, settings_{node.settings}, limits_{limits_of(*nic_, settings_)},
        traits_{nic_->describe()}, heap_{settings_.use_reg_cache && limits_.locks ? node.heap
                                                                                  : nullptr},
        registering_{node.settings.has(protocols::lock_mode::registration) ? node.registering
                                                                           : nullptr},
        watch_{limits_.locks ? node.mappings() : nullptr} {}

  ~nic_driver() override { shut(); }

  capabilities declare() const override {
    return {.max_msg_size = largest_payload(),
            .supports_buf_send = true,
            .supports_buf_recv = true,
            .supports_send_prefetch = watch_ != nullptr,
            .supports_recv_prefetch = watch_ != nullptr,
            .supports_recv_any = true,
            .supports_wait_any = limits_.sleeps,
            .supports_cuda = limits_.reaches_gpu,
            .supports_hip = limits_.reaches_gpu,
            .no_send_poll = true,
            .needs_probe = true,
            .batches_posts = limits_.batches};
  }

  rail_traits describe() const override { return traits_; }

  completion_source& source() noexcept override { return *this; }

  void open() override {
    try {
      if (!open_) {
        nic_->open();
        limits_ = limits_of(*nic_, settings_);
        open_ = std::make_shared<endpoint_state>(*this);
        open_->packets.add_receives(receives_wanted());
      }
    } catch (const std::system_error& failure) {
      shut();
      throw_if_lock_limit(failure);
      throw;
    }
  }

  driver_offer offer(link_id link) override {
    open();
    try {
      const std::vector<std::byte> address = nic_->offer(link);
      driver_offer made{.max_msg_size = largest_payload(),
                        .needs_waking = !limits_.sleeps || nic_->descriptor() < 0};
      append(made.bytes, open_->packets.offer(link));
      made.bytes.insert(made.bytes.end(), address.begin(), address.end());
      peers_[link];
      add_receives();
      return made;
    } catch (const std::system_error& failure) {
      throw_if_lock_limit(failure);
      throw;
    }
  }

  void connect(link_id link, const driver_offer& theirs) override {
    if (!peers_.contains(link))
      throw std::runtime_error{"its endpoint has failed since it was opened"};
    const auto first = frame{{}, theirs.bytes}.read<packet_flow::header>();
    peers_.at(link) = nic_->connect(link, std::span{theirs.bytes}.subspan(sizeof first));
    open_->packets.connect(link, first);
  }

  void probe(link_id link) override {
    if (peers_.contains(link))
      open_->packets.probe(link);
    else
      report_failure(link, "it has broken before its probe");
  }

  bool disconnect(link_id link) noexcept override {
    end(link);
    orphaned_.erase(link);
    std::erase_if(events_, [&](const driver_event& event) { return event.track.link() == link; });
    if (!open_)
      return true;
    const bool is_writable = unfenced_.contains(link);
    const bool busy = open_->remote.has_transfers(link);
    // A NIC that has never carried a message is likely to be dead, and need not lock any memory.
    const bool is_unused = !has_sent_ && peers_.empty() && !settings_.alloc_default_endpoint;
    if (!is_writable && !is_unused && (!busy || !peers_.empty()))
      return !busy;
    // Only closing the endpoint is sure to stop that peer, even if it costs the other links.
    close_endpoint(
        "its endpoint was closed, since a lost peer could still have written through it");
    return true;
  }

  send_window lend(track_id track, std::size_t /*bytes*/) noexcept override {
    has_sent_ = true;
    return open_ ? open_->packets.lend(track) : send_window{};
  }

  void send_lent(track_id track, std::span<std::byte> packet) noexcept override {
    if (peers_.contains(track.link()))
      open_->packets.send(track, packet.size());
  }

  void prefetch_send(std::span<const std::byte> payload) noexcept override {
    if (open_)
      open_->cache.acquire(writable(payload), memory_use::source);
  }

  void prefetch_recv(std::span<std::byte> destination) noexcept override {
    if (open_)
      open_->cache.acquire(destination, expects_writes_ ? memory_use::admitted : memory_use::sink);
  }

  std::optional<remote_key> expose(link_id link, const const_layout& payload) noexcept override {
    if (!peers_.contains(link))
      return std::nullopt;
    return open_->remote.expose(link, detail::placement_of(payload), memory_use::exposed, 0);
  }

  std::optional<remote_key> admit(link_id link, const layout& destination,
                                  std::uint64_t token) noexcept override {
    if (!peers_.contains(link))
      return std::nullopt;
    return open_->remote.expose(link, detail::placement_of(destination), memory_use::admitted,
                                token);
  }

  void conceal(link_id link, const remote_key& key) noexcept override {
    if (peers_.contains(link))
      open_->remote.deregister(key);
  }

  bool read(link_id link, const remote_key& key, const layout& destination, std::uint64_t offset,
            std::uint64_t bytes, std::uint64_t token) noexcept override {
    return peers_.contains(link) && detail::is_one_block(detail::placement_of(destination)) &&
           open_->remote.start(work::type::read, link, key, offset,
                               detail::part_of(detail::placement_of(destination), offset, bytes),
                               token);
  }

  void write(link_id link, const remote_key& key, const const_layout& source, bool immediate,
             std::uint64_t token) noexcept override {
    if (peers_.contains(link))
      open_->remote.start(immediate ? work::type::write_immediate : work::type::write, link, key, 0,
                          detail::placement_of(source), token);
  }

  std::optional<remote_key> open_region(link_id link, const layout& memory,
                                        bool is_writable) noexcept override {
    // Where the peer could not be cut off again, it gets its puts done by messages.
    const bool is_safe = !is_writable || limits_.revokes || limits_.fences_by_key;
    return peers_.contains(link) && is_safe ? open_->remote.open(link, memory, is_writable)
                                            : std::nullopt;
  }

  bool access_region(link_id link, const remote_key& key, std::uint64_t offset,
                     std::span<std::byte> near, bool writes,
                     std::uint64_t token) noexcept override {
    return peers_.contains(link) &&
           open_->remote.start(writes ? work::type::write : work::type::read, link, key, offset,
                               {near.data(), near.size()}, token);
  }

private:
  /// All that needs the endpoint.
  struct endpoint_state {
    explicit endpoint_state(nic_driver& owner)
        : pool{*owner.nic_, owner.limits_}, bounce{*owner.nic_, owner.limits_},
          queue{*owner.nic_, owner.ended_, owner.settings_.connect_timeout},
          cache{*owner.nic_, owner.watch_,
                owner.settings_.use_reg_cache ? owner.settings_.reg_cache_size : 0,
                owner.registering_.get(), owner.heap_},
          remote{cache, queue, owner.events_, bounce, owner.limits_.largest_transfer},
          packets{pool,
                  queue,
                  owner.events_,
                  owner.traits_.latency,
                  owner.settings_.connect_timeout,
                  static_cast<std::size_t>(owner.settings_.net_max_sends),
                  owner.limits_.largest_packet} {}

    packet_pool pool;
    bounce_pool bounce;
    post_queue queue;
    registration_cache cache;
    remote_memory remote;
    packet_flow packets;
    /// Points to itself if the NIC may still write its packets.
    std::shared_ptr<endpoint_state> leaked;
  };

  std::uint64_t largest_payload() const noexcept {
    return limits_.largest_packet - sizeof(packet_flow::header);
  }

  /// A sender pauses when it finds no receive, so there are more for more peers.
  std::size_t receives_wanted() const noexcept {
    constexpr std::size_t step = 64;
    constexpr std::size_t peers_per_step = 8;
    return settings_.net_max_recvs
               ? limits_.most_receives
               : std::min(limits_.most_receives, step * (1 + peers_.size() / peers_per_step));
  }

  void add_receives() noexcept try {
    if (const std::size_t have = open_->pool.receives(); have < receives_wanted())
      open_->packets.add_receives(receives_wanted() - have);
  } catch (const std::system_error&) {
    // No more memory can be locked, and the receives that there are will do.
  }

  void throw_if_lock_limit(const std::system_error& failure) const {
    rlimit limit{};
    if (limits_.locks && ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
        limit.rlim_cur != RLIM_INFINITY &&
        (failure.code() == std::errc::not_enough_memory ||
         failure.code() == std::errc::operation_not_permitted))
      throw std::runtime_error{
          fmt::format("cannot lock {} for {} (limit is {}); raise it with ulimit -l",
                      protocols::format_size((packet_pool::sends + receives_wanted()) *
                                                 packet_pool::slot_bytes(limits_) +
                                             bounce_pool::bytes(limits_)),
                      traits_.device, protocols::format_size(limit.rlim_cur))};
  }

  /// Stops a link's traffic as far as the NIC can.
  void end(link_id link) noexcept {
    if (peers_.erase(link) == 0)
      return;
    open_->packets.disconnect(link);
    open_->queue.drop(link, "disconnected");
    nic_->disconnect(link, open_->remote.has_transfers(link), ended_);
    for (completion& each : ended_)
      each.link = each.link == link ? std::nullopt : each.link;
    const remote_memory::access had = open_->remote.deregister_all(link);
    if (limits_.revokes || (!had.reads && !had.writes))
      return;
    open_->cache.clear();
    if (had.writes && !limits_.fences_by_key)
      unfenced_.insert(link);
  }

  /// Closing the endpoint is the one sure way to end what a silent peer has left unfinished.
  void shut() noexcept {
    if (!nic_->close() && open_)
      open_->leaked = open_;
    open_.reset();
    ended_.clear();
    unfenced_.clear();
    events_.clear();
  }

  /// Fails all links with `why`. The next `offer` opens another endpoint.
  void close_endpoint(std::string_view why) {
    const std::shared_ptr<endpoint_state> last = open_;
    shut();
    for (const auto& each : std::exchange(peers_, {})) {
      orphaned_.emplace(each.first, last);
      report_failure(each.first, std::string{why});
    }
  }

  void report_failure(link_id link, std::string why) {
    events_.push_back({driver_event::type::failed,
                       {link, track_kind::small},
                       std::as_bytes(std::span{failure_texts_.emplace_back(std::move(why))})});
  }

  void fail(link_id link, const char* why) {
    const auto peer = peers_.find(link);
    if (peer == peers_.end())
      return;
    report_failure(link, fmt::format("{} ({})", why, peer->second));
    end(link);
  }

  void handle(const completion& done) {
    if (done.immediate)
      open_->remote.on_immediate(*done.immediate);
    work* const item = done.item;
    const bool receives = item != nullptr && item->what == work::type::receive;
    if (const auto link = item != nullptr && !receives ? item->link : done.link;
        link && done.failure != nullptr)
      fail(*link, done.failure);
    if (receives || (item != nullptr && item->what == work::type::send))
      open_->packets.complete(done);
    else if (item != nullptr)
      open_->remote.complete(*item, peers_.contains(item->link));
  }

  /// Turns what the NIC has done into events.
  void collect() noexcept {
    nic_->poll(ended_);
    if (!open_->queue.empty())
      open_->queue.as_batch([&] { open_->queue.retry(); });
    const char* fault = nullptr;
    // Handling one can add another, and so can the end of a batch.
    for (std::size_t next = 0; next < ended_.size();)
      open_->queue.as_batch([&] {
        for (; next < ended_.size(); ++next)
          ended_[next].ends_all_links ? void(fault = ended_[next].failure)
                                      : handle(completion{ended_[next]});
      });
    ended_.clear();
    if (fault != nullptr) [[unlikely]]
      return close_endpoint(fault);
    if (open_->packets.has_gaps()) [[unlikely]]
      if (const auto link = open_->packets.overdue())
        fail(*link, "a packet has been lost");
  }

  std::size_t poll(std::span<driver_event> events) noexcept override {
    if (open_ && events_.empty()) {
      failure_texts_.clear();
      open_->packets.recycle();
      open_->cache.purge();
      collect();
      if (open_)
        open_->packets.end_poll();
    }
    return take_events(events_, events);
  }

  bool peek() noexcept override {
    if (!open_)
      return !events_.empty();
    if (events_.empty())
      collect();
    return !events_.empty() || (open_ && open_->packets.has_work());
  }

  std::optional<std::chrono::nanoseconds> arm() noexcept override {
    if (!open_)
      return std::nullopt;
    open_->cache.sweep();
    const auto soon = nic_->arm();
    // No NIC promises a signal when it can take work again. One that has no descriptor may move
    // a payload only while it is polled.
    const bool moves_by_polls = nic_->descriptor() < 0 && open_->remote.is_busy();
    return open_->queue.empty() && !open_->packets.has_gaps() && !moves_by_polls
               ? soon
               : std::min<std::chrono::nanoseconds>(soon.value_or(1ms), 1ms);
  }

  /// The endpoint may close or open between the two calls, so the NIC must get both regardless.
  void batch(bool begins) noexcept override { nic_->batch(begins, ended_); }

  void disarm() noexcept override { nic_->disarm(); }
  int descriptor() const noexcept override { return nic_->descriptor(); }

  std::unique_ptr<nic> nic_;
  protocols::settings settings_;
  nic::limits limits_;
  rail_traits traits_;
  std::shared_ptr<const shared_heap> heap_; ///< Null unless its registrations are to be kept.
  std::shared_ptr<std::mutex> registering_;
  bool expects_writes_ = settings_.rdv_protocol.starts_with("write");
  std::shared_ptr<mapping_watch> watch_;
  std::map<link_id, std::string> peers_; ///< The links that have not ended, with addresses.
  std::set<link_id> unfenced_;           ///< Ended links whose peers may still be writing.
  completions ended_;
  std::vector<driver_event> events_;
  std::list<std::string> failure_texts_; ///< Lent to events.
  bool has_sent_ = false;
  std::shared_ptr<endpoint_state> open_;
  /// Keeps a closed endpoint's memory for each of its links, whose tracks may still hold packets.
  std::map<link_id, std::shared_ptr<endpoint_state>> orphaned_;
};

} // namespace

std::unique_ptr<driver> make_nic_driver(std::unique_ptr<nic> endpoint, const resources& node) {
  return std::make_unique<nic_driver>(std::move(endpoint), node);
}

} // namespace troupe::drivers
