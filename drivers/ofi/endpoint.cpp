#include "drivers/ofi/endpoint.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>
#include <thread>

#include <fmt/format.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_rma.h>
#include <sodium.h>

#include "drivers/ofi/provider_rules.hpp"
#include "drivers/ofi/provider_sockets.hpp"
#include "drivers/service_thread.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers::ofi {
namespace {

using namespace std::chrono_literals;

static_assert(sizeof(work::reserved) >= sizeof(fi_context2) && offsetof(work, reserved) == 0);

struct ofi_region final : region {
  ~ofi_region() override {
    if (bound != nullptr)
      bound->erase(this);
  }

  owned<fid_mr> registration;
  /// The set that lists this region, if it is bound to the endpoint.
  std::set<ofi_region*>* bound = nullptr;
};

constexpr std::uint64_t access_for(memory_use use) noexcept {
  switch (use) {
  case memory_use::packets:
    return FI_SEND | FI_RECV | FI_WRITE | FI_READ;
  case memory_use::source:
    return FI_WRITE;
  case memory_use::exposed:
    return FI_WRITE | FI_REMOTE_READ;
  case memory_use::sink:
    return FI_READ;
  case memory_use::shared:
    return FI_REMOTE_READ | FI_REMOTE_WRITE;
  case memory_use::admitted:
    break;
  }
  return FI_READ | FI_REMOTE_WRITE;
}

/// Whether an error that belongs to no work only tells of a peer's end, which the node sees too.
constexpr bool is_about_a_peer(int code) noexcept {
  return code == FI_ECANCELED || code == FI_ECONNABORTED || code == FI_ECONNREFUSED ||
         code == FI_ECONNRESET || code == FI_EHOSTUNREACH || code == FI_ENOTCONN;
}

class endpoint final : public nic {
public:
  endpoint(const fi_info& info, rail_traits traits, const protocols::settings& settings)
      : info_{libfabric().dupinfo(&info)}, traits_{std::move(traits)},
        rules_{rules_of(info_->fabric_attr->prov_name)},
        largest_packet_{info.ep_attr->max_msg_size}, largest_transfer_{largest_packet_},
        most_injected_{std::min(info.tx_attr->inject_size, settings.max_inject_size)},
        failure_timeout_{settings.failure_timeout},
        queue_depth_{settings.net_max_cqes ? static_cast<std::size_t>(*settings.net_max_cqes)
                                           : info.tx_attr->size + info.rx_attr->size} {}

  rail_traits describe() const override { return traits_; }

  /// Whether there is a wait object shows only on opening, as a descriptor of -1.
  limits declare() const noexcept override {
    return {.largest_transfer = largest_transfer_,
            .most_receives = info_->rx_attr->size,
            .locks = needs(FI_MR_LOCAL) || needs(FI_MR_ALLOCATED),
            .revokes = false,
            .sleeps = true,
            .reaches_gpu = (info_->caps & FI_HMEM) != 0,
            .fences_by_key = rules_.fences_by_key && !libfabric().may_cache,
            .largest_packet = largest_packet_};
  }

  void open() override {
    const signals_blocked for_its_threads;
    const handlers_kept for_the_application;
    if (queue_ == nullptr)
      open_domain();
    fi_av_attr table{};
    table.type = info_->domain_attr->av_type;
    addresses_ = opened<fid_av>(
        "fi_av_open", [&](auto out) { return ::fi_av_open(domain_.get(), &table, out, nullptr); });
    endpoint_ = opened<fid_ep>("fi_endpoint", [&](auto out) {
      return ::fi_endpoint(domain_.get(), info_.get(), out, nullptr);
    });
    check(::fi_ep_bind(endpoint_.get(), &addresses_->fid, 0), "fi_ep_bind");
    check(::fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    // Without this queue, efa aborts at an error that belongs to no operation. Others refuse it.
    if (errors_ != nullptr)
      ::fi_ep_bind(endpoint_.get(), &errors_->fid, 0);
    check(::fi_enable(endpoint_.get()), "fi_enable");
    // FI_OPT_MAX_MSG_SIZE and FI_OPT_MAX_RMA_SIZE, which older headers lack.
    lower_to_option(largest_packet_, 12);
    lower_to_option(largest_transfer_, 14);
  }

  bool close() noexcept override {
    if (endpoint_ == nullptr)
      return true;
    if (std::string_view{info_->fabric_attr->prov_name} == "verbs;ofi_rxm")
      await_silence();
    if (own_listener_)
      drop_unidentified_connections(*std::exchange(own_listener_, std::nullopt));
    const bool has_closed = close_endpoint();
    for (completions abandoned; read_queue(abandoned) && has_closed;)
      abandoned.clear();
    addresses_.reset();
    return has_closed;
  }

  std::vector<std::byte> offer(link_id /*link*/) override {
    std::vector<std::byte> name(longest_address);
    std::size_t length = name.size();
    check(::fi_getname(&endpoint_->fid, name.data(), &length), "fi_getname");
    own_listener_ = listener_in(name.data());
    name.resize(length);
    return name;
  }

  std::string connect(link_id link, std::span<const std::byte> theirs) override {
    // The provider decides how much to read, and an address may be text that needs an end.
    alignas(sockaddr_storage) std::array<std::byte, longest_address + 1> name{};
    std::copy_n(theirs.begin(), std::min(theirs.size(), longest_address), name.begin());
    // Such endpoints share mappings: 1.17 crashes as one closes, and 2.6 on a long message.
    if (std::string_view{reinterpret_cast<const char*>(name.data())}.starts_with(
            fmt::format("fi_shm://{}:", ::getpid())))
      throw std::runtime_error{"libfabric's shm provider cannot link two nodes of one process"};
    fi_addr_t& address = protocols::entry_for(peers_, link);
    if (::fi_av_insert(addresses_.get(), name.data(), 1, &address, 0, nullptr) != 1)
      throw std::runtime_error{"the provider does not accept the peer's address"};
    if (const auto listener = listener_in(name.data()))
      listeners_[link] = *listener;
    std::array<char, longest_address> text{};
    std::size_t length = text.size() - 1;
    ::fi_av_straddr(addresses_.get(), name.data(), text.data(), &length);
    return text.data();
  }

  /// libfabric cannot end one connection, and an address must stay while work for it is posted.
  void disconnect(link_id link, bool has_transfers, completions& /*ended*/) noexcept override {
    const auto listener = listeners_.extract(link);
    if (!has_transfers || !listener || !own_listener_)
      return;
    // A read whose request has arrived has nothing to send again, so TCP would wait for ever.
    const ip_endpoint& lost = listener.mapped();
    const bool has_others = std::ranges::any_of(
        listeners_, [&](const auto& each) { return each.second.address == lost.address; });
    break_connections(*own_listener_, lost, has_others, failure_timeout_);
  }

  std::unique_ptr<region> register_memory(std::span<std::byte> memory, memory_use use) override {
    return register_in(FI_HMEM_SYSTEM, 0, memory, use);
  }

  std::unique_ptr<region> register_device_memory(const detail::placement& block,
                                                 memory_use use) override {
    if (!declare().reaches_gpu)
      return nullptr;
    return register_in(block.memory() == address_space::cuda ? FI_HMEM_CUDA : FI_HMEM_ROCR,
                       detail::backing_of(block)->device, {block.base, block.size}, use);
  }

  std::unique_ptr<region> register_in(fi_hmem_iface space, int device, std::span<std::byte> memory,
                                      memory_use use) {
    auto made = std::make_unique<ofi_region>();
    made->memory = memory;
    if (space == FI_HMEM_SYSTEM && !needs(FI_MR_LOCAL) && use != memory_use::exposed &&
        use != memory_use::admitted && use != memory_use::shared)
      return made;
    made->registration = opened<fid_mr>("fi_mr_reg", [&](auto out) {
      int result = -FI_ENOKEY;
      const iovec range{memory.data(), memory.size()};
      fi_mr_attr wanted{};
      wanted.mr_iov = &range;
      wanted.iov_count = 1;
      wanted.access = access_for(use);
      wanted.iface = space;
      wanted.device.cuda = device;
      for (int attempt = 0; attempt < 16 && result == -FI_ENOKEY; ++attempt) {
        wanted.requested_key = fresh_key();
        result = ::fi_mr_regattr(domain_.get(), &wanted, 0, out);
      }
      return result;
    });
    fid_mr* const registration = made->registration.get();
    if (needs(FI_MR_ENDPOINT)) {
      check(::fi_mr_bind(registration, &endpoint_->fid, 0), "fi_mr_bind");
      check(::fi_mr_enable(registration), "fi_mr_enable");
      (made->bound = &bound_)->insert(made.get());
    }
    made->handle = ::fi_mr_desc(registration);
    made->key = ::fi_mr_key(registration);
    made->address = needs(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uint64_t>(memory.data()) : 0;
    made->locked = declare().locks;
    return made;
  }

  bool post(work& item, completions& ended) noexcept override {
    const ssize_t result = start(item);
    if (result != 0 && result != -FI_EAGAIN)
      ended.push_back({.item = &item,
                       .failure = libfabric().strerror(static_cast<int>(-result)),
                       .ends_all_links = item.what == work::type::receive});
    return result != -FI_EAGAIN;
  }

  void poll(completions& ended) noexcept override {
    read_queue(ended);
    if (polls_++ % 256 == 0)
      read_errors(ended);
  }

  std::optional<std::chrono::nanoseconds> arm() noexcept override {
    polls_ = 0;
    if (descriptor_ < 0)
      return std::nullopt;
    if (wait_set_ != nullptr)
      return wait_set_->ops->wait(wait_set_.get(), 0) == -FI_ETIMEDOUT ? std::nullopt
                                                                       : std::optional{0ms};
    fid* waited = &queue_->fid;
    const int result = ::fi_trywait(fabric_.get(), &waited, 1);
    if (result == FI_SUCCESS)
      return std::nullopt;
    return result == -FI_EAGAIN ? 0ms : 1ms;
  }

  void disarm() noexcept override {}
  int descriptor() const noexcept override { return descriptor_; }

private:
  static constexpr std::size_t longest_address = 256;

  void lower_to_option(std::size_t& limit, int option) const noexcept {
    std::size_t value = 0;
    std::size_t length = sizeof value;
    if (::fi_getopt(&endpoint_->fid, FI_OPT_ENDPOINT, option, &value, &length) == 0 && value != 0)
      limit = std::min(limit, value);
  }

  /// Version 1 wants an endpoint closed before its registrations. Version 2 wants it closed after
  /// them, as cxi always has.
  bool close_endpoint() noexcept {
    fid* const closing = &endpoint_.release()->fid;
    if (libfabric().version() < FI_VERSION(2, 0))
      if (const int result = ::fi_close(closing); result != -FI_EBUSY)
        return result == 0;
    for (ofi_region* const each : bound_)
      each->registration.reset();
    return ::fi_close(closing) == 0;
  }

  /// Where the endpoint with this name listens, if the provider is one of those over TCP.
  std::optional<ip_endpoint> listener_in(const std::byte* name) const noexcept {
    return rules_.uses_sockets ? ip_endpoint::of(reinterpret_cast<const sockaddr*>(name))
                               : std::nullopt;
  }

  bool needs(int mode) const noexcept { return (info_->domain_attr->mr_mode & mode) != 0; }

  fi_addr_t peer_of(const work& item) const noexcept {
    return peers_[protocols::index_of(item.link)];
  }

  /// Random, since the key is all that keeps a stranger from the memory.
  std::uint64_t fresh_key() const noexcept {
    std::uint64_t key = 0;
    if (!needs(FI_MR_PROV_KEY))
      ::randombytes_buf(&key, std::min(sizeof key, info_->domain_attr->mr_key_size));
    return key;
  }

  /// The TCP providers' close forgets the calls that have been accepted but have yet to say who
  /// they are. Those keep a pointer to the freed endpoint, and the next poll would follow it.
  void drop_unidentified_connections(const ip_endpoint& listener) noexcept {
    completions abandoned;
    for (int polls = 1 + shut_down_listener(listener); polls != 0; --polls)
      while (read_queue(abandoned))
        abandoned.clear();
  }

  /// If a packet waits unread as a connection closes, rxm posts its buffer to the freed connection.
  void await_silence() noexcept {
    using clock = std::chrono::steady_clock;
    const auto limit = clock::now() + 500ms;
    completions abandoned;
    for (auto heard = clock::now(); clock::now() < std::min(limit, heard + 50ms);
         abandoned.clear()) {
      std::this_thread::sleep_for(1ms);
      while (read_queue(abandoned))
        heard = clock::now();
    }
  }

  /// Until 1.19, the plain TCP provider's `fi_trywait` leaves the descriptor readable for good.
  /// Waiting on a set clears it.
  bool needs_wait_set() const noexcept {
    const std::string_view provider = info_->fabric_attr->prov_name;
    return libfabric().version() < FI_VERSION(1, 19) && (provider == "net" || provider == "tcp");
  }

  void open_domain() {
    domain_.reset();
    errors_.reset();
    wait_set_.reset();
    fabric_ = opened<fid_fabric>("fi_fabric", [&](auto out) {
      return libfabric().fabric(info_->fabric_attr, out, nullptr);
    });
    domain_ = opened<fid_domain>("fi_domain", [&](auto out) {
      return ::fi_domain(fabric_.get(), info_.get(), out, nullptr);
    });
    fid_eq* errors = nullptr;
    if (fi_eq_attr plain{}; ::fi_eq_open(fabric_.get(), &plain, &errors, nullptr) == 0)
      errors_.reset(errors);
    if (needs_wait_set())
      wait_set_ = opened<fid_wait>("fi_wait_open", [&](auto out) {
        fi_wait_attr wanted{FI_WAIT_FD, 0};
        return fabric_->ops->wait_open(fabric_.get(), &wanted, out);
      });
    queue_ = opened<fid_cq>("fi_cq_open", [&](auto out) {
      fi_cq_attr wanted{};
      wanted.size = queue_depth_;
      wanted.format = FI_CQ_FORMAT_DATA;
      wanted.wait_obj = wait_set_ != nullptr ? FI_WAIT_SET : FI_WAIT_FD;
      wanted.wait_set = wait_set_.get();
      if (rules_.signals && ::fi_cq_open(domain_.get(), &wanted, out, nullptr) == 0)
        return 0;
      wanted.wait_obj = FI_WAIT_NONE;
      return ::fi_cq_open(domain_.get(), &wanted, out, nullptr);
    });
    if (!rules_.signals || ::fi_control(&queue_->fid, FI_GETWAIT, &descriptor_) != 0)
      descriptor_ = -1;
  }

  ssize_t start(work& item) noexcept {
    fid_ep* const from = endpoint_.get();
    void* handle = item.registered->handle;
    const iovec near{item.memory.data(), item.memory.size()};
    if (item.what == work::type::receive)
      return ::fi_recv(from, near.iov_base, near.iov_len, handle, FI_ADDR_UNSPEC, &item);
    // `fi_inject` would give no completion, and so leave a failure without its peer.
    const std::uint64_t flags = FI_COMPLETION | (near.iov_len <= most_injected_ ? FI_INJECT : 0);
    if (const fi_msg packet{&near, &handle, 1, peer_of(item), &item, 0};
        item.what == work::type::send)
      return ::fi_sendmsg(from, &packet, flags);
    const fi_rma_iov far{item.remote_address, near.iov_len, item.remote_key};
    const fi_msg_rma copy{&near, &handle, 1, peer_of(item), &far, 1, &item, item.immediate};
    if (item.what == work::type::read)
      return ::fi_readmsg(from, &copy, FI_COMPLETION);
    // What follows a write, a packet or another write, may take it as landed.
    return ::fi_writemsg(from, &copy,
                         FI_COMPLETION | FI_DELIVERY_COMPLETE |
                             (item.what == work::type::write_immediate ? FI_REMOTE_CQ_DATA : 0));
  }

  /// A peer's write has a context here only if it uses up a receive.
  work* work_of(void* context, std::uint64_t flags) const noexcept {
    const bool has_none = (flags & FI_REMOTE_WRITE) != 0 && (info_->mode & FI_RX_CQ_DATA) == 0;
    return has_none ? nullptr : static_cast<work*>(context);
  }

  const char* keep(std::string text) { return texts_.insert(std::move(text)).first->c_str(); }

  /// libfabric's own code is often only "Input/output error". The provider's tells the cause.
  template <class Entry, class Explain, class Queue>
  const char* describe(const Entry& fault, Explain explain, Queue* queue) {
    std::array<char, 256> room{};
    const std::string_view general = libfabric().strerror(fault.err);
    // rxm asks the queue's endpoint, and so crashes once that has been closed.
    const char* const own =
        fault.prov_errno != 0 && endpoint_ != nullptr
            ? explain(queue, fault.prov_errno, fault.err_data, room.data(), room.size() - 1)
            : nullptr;
    return own == nullptr || own == general ? general.data()
                                            : keep(fmt::format("{}: {}", general, own));
  }

  void read_errors(completions& ended) noexcept {
    std::uint32_t kind = 0;
    fi_eq_err_entry fault{};
    if (errors_ != nullptr &&
        ::fi_eq_read(errors_.get(), &kind, &fault, sizeof fault, 0) == -FI_EAVAIL &&
        ::fi_eq_readerr(errors_.get(), &(fault = {}), 0) > 0 && !is_about_a_peer(fault.err))
      ended.push_back({.item = nullptr,
                       .failure = describe(fault, ::fi_eq_strerror, errors_.get()),
                       .ends_all_links = true});
  }

  /// Returns whether there was anything.
  bool read_queue(completions& ended) noexcept {
    const ssize_t count = ::fi_cq_read(queue_.get(), entries_.data(), entries_.size());
    if (count == -FI_EAVAIL) {
      fi_cq_err_entry fault{};
      if (::fi_cq_readerr(queue_.get(), &fault, 0) != 1)
        return false;
      work* const item = work_of(fault.op_context, fault.flags);
      const bool is_a_peers = (fault.flags & (FI_REMOTE_READ | FI_REMOTE_WRITE)) != 0;
      ended.push_back(
          {.item = item,
           .failure = describe(fault, ::fi_cq_strerror, queue_.get()),
           .ends_all_links = item == nullptr && !is_a_peers && !is_about_a_peer(fault.err)});
      return true;
    }
    if (count < 0 && count != -FI_EAGAIN && count != -FI_EINTR)
      ended.push_back({.item = nullptr,
                       .failure = keep(fmt::format("its completions cannot be read: {}",
                                                   libfabric().strerror(static_cast<int>(-count)))),
                       .ends_all_links = true});
    constexpr std::uint64_t immediate = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
    for (const fi_cq_data_entry& entry :
         std::span{entries_}.first(static_cast<std::size_t>(std::max<ssize_t>(count, 0)))) {
      ended.push_back({work_of(entry.op_context, entry.flags), nullptr, entry.len});
      if ((entry.flags & immediate) == immediate)
        ended.back().immediate = static_cast<std::uint32_t>(entry.data);
    }
    return count > 0;
  }

  owned_info info_;
  rail_traits traits_;
  provider_rules rules_;
  std::size_t largest_packet_;
  std::size_t largest_transfer_;
  std::size_t most_injected_;
  std::chrono::nanoseconds failure_timeout_;
  std::size_t queue_depth_;
  owned<fid_fabric> fabric_;
  owned<fid_wait> wait_set_;
  owned<fid_eq> errors_;
  owned<fid_domain> domain_;
  owned<fid_cq> queue_;
  owned<fid_av> addresses_;
  owned<fid_ep> endpoint_;
  std::set<ofi_region*> bound_;
  int descriptor_ = -1;
  std::uint32_t polls_ = 0;
  std::set<std::string> texts_;  ///< Of failures.
  std::vector<fi_addr_t> peers_; ///< By link.
  std::optional<ip_endpoint> own_listener_;
  std::map<link_id, ip_endpoint> listeners_;
  std::array<fi_cq_data_entry, 32> entries_{};
};

} // namespace

std::unique_ptr<nic> make_endpoint(const fi_info& info, rail_traits traits,
                                   const protocols::settings& settings) {
  return std::make_unique<endpoint>(info, std::move(traits), settings);
}

} // namespace troupe::drivers::ofi
