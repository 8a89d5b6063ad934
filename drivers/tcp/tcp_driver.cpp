// The driver `tcp`: one connection for each link, which the node makes and watches.

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <deque>
#include <set>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <sodium.h>

#include "drivers/descriptor.hpp"
#include "drivers/ip/interfaces.hpp"
#include "drivers/pending_events.hpp"
#include "drivers/registry.hpp"
#include "drivers/tcp/receiver.hpp"
#include "protocols/batching.hpp"
#include "protocols/quantities.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
namespace {

using namespace std::chrono_literals;

class tcp_driver final : public driver, completion_source {
public:
  tcp_driver(rail_traits traits, const protocols::settings& settings)
      : traits_{std::move(traits)}, handshake_time_{std::max(settings.connect_timeout,
                                                             settings.failure_timeout)} {}

  capabilities declare() const override {
    return {.max_msg_size = protocols::max_packet_bytes,
            .supports_buf_send = true,
            .supports_buf_recv = true,
            .supports_wait_any = true,
            .no_send_poll = true,
            .writes_layouts = true,
            .needs_socket = true};
  }

  rail_traits describe() const override { return traits_; }
  completion_source& source() noexcept override { return *this; }

  /// Each link has a key of its own, which travels under the TLS of the control socket.
  driver_offer offer(link_id id) override {
    secret_key& secret = offered_[id];
    ::randombytes_buf(secret.data(), secret.size());
    const auto bytes = std::as_bytes(std::span{secret});
    return {{bytes.begin(), bytes.end()}};
  }

  void connect(link_id id, const driver_offer& theirs) override {
    if (theirs.bytes.size() != sizeof(secret_key) || theirs.socket == nullptr)
      throw std::runtime_error{"the peer's offer is malformed"};
    if (!poller_)
      poller_ = drivers::descriptor{checked(::epoll_create1(EPOLL_CLOEXEC), "epoll_create")};
    auto made = std::make_unique<link>(id, theirs.socket, events_, traits_.latency);
    if (theirs.encrypts)
      start_tls(*made, protocols::read_body<secret_key>(theirs.bytes));
    offered_.erase(id);
    link& added = *links_.emplace(id, std::move(made)).first->second;
    if (sole_ != nullptr)
      listen_to(*sole_);
    sole_ = links_.size() == 1 ? &added : nullptr;
    note_state(added);
  }

  /// Only this driver's own calls write the memory of a transfer, so the end is immediate.
  bool disconnect(link_id id) override {
    offered_.erase(id);
    auto entry = links_.extract(id);
    if (entry.empty())
      return true;
    link& ended = *retired_.emplace_back(std::move(entry.mapped()));
    if (ended.is_alive)
      guard(ended, [&] { ended.out.send(protocols::tcp_frame::bye); });
    stop(ended);
    // A child that the program has forked may hold the socket too.
    ::shutdown(*ended.socket, SHUT_RDWR);
    ended.socket.reset();
    std::erase_if(events_, [&](const driver_event& each) { return each.track.link() == id; });
    sole_ = links_.size() == 1 ? links_.begin()->second.get() : nullptr;
    recent_ = nullptr;
    return true;
  }

  send_window lend(track_id track, std::size_t bytes) override {
    link* const its = find(track.link());
    if (its == nullptr || !its->is_alive)
      return {};
    send_window window{};
    if (its->out.has_lent(track.kind()) ||
        (its->out.has_room() && (track.kind() == track_kind::large ||
                                 !its->batch.holds_back(bytes, polls_, clock::now()))))
      guard(*its, [&] { window = its->out.lend(track.kind(), bytes); });
    else
      starved_.push_back(track);
    return window;
  }

  void send_lent(track_id track, std::span<std::byte> packet) override {
    link* const its = find(track.link());
    if (its == nullptr || !its->is_alive)
      return;
    guard(*its, [&] { its->out.send(track.kind(), packet); });
    if (track.kind() == track_kind::small) {
      its->batch.note_packet(packet.size(), polls_, clock::now());
      last_sender_ = its->batch.is_bursting() ? std::nullopt : std::optional{track};
    }
  }

  std::optional<remote_key> admit(link_id id, const layout& destination,
                                  std::uint64_t token) override {
    link* const its = find(id);
    if (its == nullptr)
      return std::nullopt;
    its->in.register_target(token, destination);
    return remote_key{{token}};
  }

  void conceal(link_id id, const remote_key& key) override {
    if (link* const its = find(id))
      its->in.deregister(key.words[0]);
  }

  void write(link_id id, const remote_key& key, const const_layout& source, bool immediate,
             std::uint64_t token) override {
    if (link* const its = find(id); its != nullptr && its->is_alive)
      guard(*its, [&] { its->out.write(key.words[0], source, immediate, token); });
  }

  std::optional<remote_key> open_region(link_id id, const layout& memory, bool writable) override {
    link* const its = find(id);
    if (its == nullptr || !writable || !memory.contiguous() ||
        memory.memory() != address_space::host)
      return std::nullopt;
    return remote_key{{its->in.register_region(memory.block_at(0))}};
  }

  /// A link that has failed takes the put, as it does a write, and its end fails both.
  bool access_region(link_id id, const remote_key& key, std::uint64_t offset,
                     std::span<std::byte> near, bool writes, std::uint64_t token) override {
    if (link* const its = find(id); writes && its != nullptr && its->is_alive)
      guard(*its, [&] { its->out.put(key.words[0], offset, near, token); });
    return writes;
  }

private:
  using clock = std::chrono::steady_clock;

  /// How long the start of a TLS record may lie here before its end is asked for.
  static constexpr auto record_timeout = 1s;

  struct link {
    link(link_id number, std::shared_ptr<const int> connected, std::vector<driver_event>& events,
         std::chrono::nanoseconds latency)
        : id{number}, socket{std::move(connected)}, stream{*socket}, out{stream, id, events},
          in{stream, out, id, events}, batch{latency} {}

    link_id id;
    std::shared_ptr<const int> socket;
    tcp_stream stream;
    tcp::sender out;
    tcp::receiver in;
    protocols::batching batch;
    bool is_alive = true;
    bool is_due = false;        ///< It is in `due_`.
    std::uint32_t listened = 0; ///< The events that the kernel reports of it.
    std::string failure;
  };

  /// A link whose TLS waits for the peer.
  struct tls_wait {
    clock::time_point until;
    std::uint64_t received;
  };

  link* find(link_id id) noexcept {
    if (recent_ == nullptr || recent_->id != id) {
      const auto found = links_.find(id);
      recent_ = found != links_.end() ? found->second.get() : nullptr;
    }
    return recent_;
  }

  /// The end with the lower secret is the client, and that secret is the key.
  void start_tls(link& its, const secret_key& theirs) {
    const secret_key mine = offered_.at(its.id);
    if (mine < theirs)
      its.stream.start_tls(std::string{"troupe link"}, mine);
    else
      its.stream.start_tls(tls_session::key_finder{[theirs](auto /*name*/) { return theirs; }});
    its.stream.flush();
    tls_waits_[its.id] = {clock::now() + handshake_time_, 0};
  }

  /// What goes wrong with one link ends that link only.
  template <class Work>
  void guard(link& its, Work work) {
    try {
      work();
      its.in.has_ended() ? stop(its) : note_state(its);
    } catch (const std::runtime_error& failure) {
      fail(its, failure.what());
    } catch (const std::bad_alloc&) {
      fail(its, "no memory is left");
    }
  }

  void fail(link& its, std::string why) {
    stop(its);
    its.failure = std::move(why);
    events_.push_back({driver_event::type::failed,
                       {its.id, track_kind::small},
                       std::as_bytes(std::span{its.failure})});
  }

  void stop(link& its) noexcept {
    its.is_alive = false;
    if (std::exchange(its.listened, 0) != 0)
      ::epoll_ctl(poller_.get(), EPOLL_CTL_DEL, *its.socket, nullptr);
    if (std::exchange(its.is_due, false))
      std::erase(due_, &its);
    std::erase_if(starved_, [&](track_id track) { return track.link() == its.id; });
    tls_waits_.erase(its.id);
  }

  void make_due(link& its) {
    if (!std::exchange(its.is_due, true))
      due_.push_back(&its);
  }

  void note_state(link& its) {
    if (its.in.has_input())
      make_due(its);
    if (&its != sole_)
      listen_to(its);
  }

  void listen_to(link& its) {
    const std::uint32_t wanted = EPOLLIN | (its.out.has_output() ? std::uint32_t{EPOLLOUT} : 0);
    if (!its.is_alive || wanted == its.listened)
      return;
    epoll_event event{wanted, {.ptr = &its}};
    checked(::epoll_ctl(poller_.get(), its.listened == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD,
                        *its.socket, &event),
            "epoll_ctl");
    its.listened = wanted;
  }

  /// One system call finds the links that are ready, however many there are. A sole link is read
  /// without asking first.
  void find_due(std::size_t most) {
    if (sole_ != nullptr)
      return sole_->is_alive ? make_due(*sole_) : void();
    std::array<epoll_event, 64> ready; // NOLINT(cppcoreguidelines-pro-type-member-init)
    const int count = links_.empty()
                          ? 0
                          : ::epoll_wait(poller_.get(), ready.data(),
                                         static_cast<int>(std::min(most, ready.size())), 0);
    for (int i = 0; i < count; ++i)
      make_due(*static_cast<link*>(ready.at(static_cast<std::size_t>(i)).data.ptr));
  }

  void serve(link& its, std::size_t most_events) {
    const std::size_t before = events_.size();
    const bool has_come = its.in.receive(most_events);
    const std::uint64_t sent = its.stream.sent();
    if (its.out.has_output())
      its.out.push();
    if (events_.size() == before && (has_come || its.stream.sent() != sent))
      events_.push_back({driver_event::type::progressed, {its.id, track_kind::large}});
    if (its.stream.tls() && its.stream.is_open())
      watch_record(its);
  }

  void watch_record(link& its) {
    if (!its.stream.tls()->is_amid_record()) {
      if (!tls_waits_.empty())
        tls_waits_.erase(its.id);
    } else if (tls_wait& wait = tls_waits_[its.id]; wait.received != its.stream.received()) {
      wait = {clock::now() + record_timeout, its.stream.received()};
    }
  }

  /// A record whose length was changed on the way would wait for ever for bytes that never were.
  void end_tls_waits() {
    const auto now = clock::now();
    std::vector<link*> overdue;
    for (auto& [id, wait] : tls_waits_) {
      if (now < wait.until)
        continue;
      wait.until = clock::time_point::max();
      overdue.push_back(find(id));
    }
    for (link* const each : overdue) {
      if (each->stream.is_open())
        guard(*each, [&] { each->out.send(protocols::tcp_frame::nudge); });
      else
        fail(*each, "the TLS handshake has not ended within " +
                        protocols::format_duration(handshake_time_));
    }
  }

  bool can_lend(track_id track) noexcept { return find(track.link())->out.has_room(); }

  void wake_starved() {
    // The track that sent last is the likeliest to send next. Lending it a window now takes that
    // step out of its next message's latency. If it is amid a burst, the window would only let the
    // first message of the next one leave alone.
    if (const auto track = std::exchange(last_sender_, std::nullopt);
        track && starved_.empty() && find(track->link()) != nullptr)
      events_.push_back({driver_event::type::writable, *track});
    std::erase_if(starved_, [&](track_id track) {
      if (!can_lend(track))
        return false;
      events_.push_back({driver_event::type::writable, track});
      return true;
    });
  }

  /// Packets are only ever added while they fit, since the next poll may overwrite them.
  std::size_t poll(std::span<driver_event> events) override {
    ++polls_;
    retired_.clear();
    // What waits to be sent leaves first, but a sender that never pauses must still hear its peer.
    has_skipped_read_ =
        !has_skipped_read_ && sole_ != nullptr && !starved_.empty() && can_lend(starved_.front());
    if (!has_skipped_read_)
      find_due(events.size());
    for (std::size_t turns = due_.size(); turns != 0 && events_.size() < events.size(); --turns) {
      link& next = *due_.front();
      due_.pop_front();
      next.is_due = false;
      guard(next, [&] { serve(next, events.size()); });
    }
    if (!tls_waits_.empty()) [[unlikely]]
      end_tls_waits();
    wake_starved();
    return take_events(events_, events);
  }

  /// The sockets need no check here: the epoll descriptor stays readable while any is ready.
  bool peek() override {
    return !events_.empty() || !due_.empty() ||
           std::ranges::any_of(starved_, [&](track_id track) { return can_lend(track); });
  }

  std::optional<std::chrono::nanoseconds> arm() override {
    if (sole_ != nullptr)
      listen_to(*sole_);
    auto next = clock::time_point::max();
    for (const auto& each : tls_waits_)
      next = std::min(next, each.second.until);
    if (next == clock::time_point::max())
      return std::nullopt;
    return std::max<std::chrono::nanoseconds>(next - clock::now(), 0s);
  }

  int descriptor() const noexcept override { return poller_.get(); }

  rail_traits traits_;
  std::chrono::nanoseconds handshake_time_;
  drivers::descriptor poller_;
  std::map<link_id, secret_key> offered_;
  std::vector<driver_event> events_;
  absl::flat_hash_map<link_id, std::unique_ptr<link>> links_;
  std::vector<std::unique_ptr<link>> retired_; ///< Their packets stay valid until the next poll.
  link* sole_ = nullptr;                       ///< The link, if there is just one.
  link* recent_ = nullptr;
  std::deque<link*> due_;
  std::vector<track_id> starved_;
  std::optional<track_id> last_sender_;
  std::map<link_id, tls_wait> tls_waits_;
  std::uint64_t polls_ = 1;
  bool has_skipped_read_ = false;
};

} // namespace

std::vector<named_driver> make_tcp_drivers(const resources& node) {
  std::set<std::string> interfaces{std::string{loopback_interface}};
  for (const interface_address& each : rail_addresses())
    interfaces.insert(each.name);
  std::vector<named_driver> rails;
  for (const std::string& name : interfaces) {
    const bool is_loopback = name == loopback_interface;
    // Just slower than libfabric's TCP, which is there only if it has been asked for.
    const rail_traits traits{.latency = 16us,
                             .bandwidth = interface_speed(name).value_or(1'250'000'000),
                             .writes = true,
                             .immediate = true,
                             .address = name,
                             .device = is_loopback ? "" : name,
                             .encrypts = !node.settings.trusted_network};
    rails.push_back(
        {"tcp:" + name, std::make_unique<tcp_driver>(traits, node.settings), name, is_loopback});
  }
  return rails;
}

} // namespace troupe::drivers
