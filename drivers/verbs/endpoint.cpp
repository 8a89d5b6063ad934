// The queues of one RDMA port: a queue pair for each link, and one of receives and of completions.

#include <sys/epoll.h>

#include <algorithm>
#include <bit>
#include <set>

#include <fmt/format.h>

#include "drivers/control/frame.hpp"
#include "drivers/verbs/queue_pair.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers::verbs {
namespace {

constexpr int completion_depth = 8192;

struct verbs_region final : region {
  std::shared_ptr<ibv_mr> registration;
};

/// Each link has two slots: for its packets, and perhaps for its reads and writes.
constexpr std::size_t slot_of(link_id link) noexcept {
  return 2 * protocols::index_of(link);
}

std::string paging_of(const port& where, const std::string& wanted) {
  if (!where.pages_on_demand())
    return "none";
  const bool implicit = (where.device.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT) != 0;
  return wanted == "implicit_odp" && !implicit ? "explicit_odp" : wanted;
}

constexpr unsigned access_for(memory_use use) noexcept {
  switch (use) {
  case memory_use::source:
    return 0;
  case memory_use::exposed:
    return IBV_ACCESS_REMOTE_READ;
  case memory_use::admitted:
    return IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  case memory_use::shared:
    return IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  default:
    return IBV_ACCESS_LOCAL_WRITE;
  }
}

class endpoint final : public nic {
public:
  endpoint(port where, const protocols::settings& settings, bool reaches_gpu)
      : port_{std::move(where)}, settings_{settings},
        paging_{paging_of(port_, settings.ibv_odp_strategy)}, reaches_gpu_{reaches_gpu} {}

  rail_traits describe() const override { return port_.describe(); }

  limits declare() const noexcept override {
    return {.largest_transfer = port_.state.max_msg_sz,
            .most_receives = receives_for(
                settings_, true, static_cast<std::size_t>(port_.device.orig_attr.max_srq_wr)),
            .locks = true,
            .revokes = true,
            .sleeps = true,
            .reaches_gpu = reaches_gpu_,
            .batches = true};
  }

  void open() override {
    ibv_context* const device = port_.context.get();
    if (domain_ == nullptr)
      domain_ = own(::ibv_alloc_pd(device), "ibv_alloc_pd");
    if (channel_ == nullptr)
      channel_ = own(::ibv_create_comp_channel(device), "ibv_create_comp_channel");
    if (!epoll_)
      epoll_ = any_of({channel_->fd, device->async_fd});
    const int depth = settings_.net_max_cqes.value_or(
        std::max(completion_depth, 4 * static_cast<int>(declare().most_receives)));
    queue_ = own(::ibv_create_cq(device, std::min(depth, port_.device.orig_attr.max_cqe), nullptr,
                                 channel_.get(), 0),
                 "ibv_create_cq");
    ibv_srq_init_attr wanted{nullptr, {static_cast<std::uint32_t>(declare().most_receives), 1, 0}};
    receives_ = own(::ibv_create_srq(domain_.get(), &wanted), "ibv_create_srq");
    if (settings_.ibv_td_strategy == "all_qp")
      shared_threads_ = std::make_shared<thread_domain>(*domain_);
  }

  bool close() noexcept override {
    pairs_.clear();
    to_ring_.clear();
    refills_.clear();
    awaited_ = 0;
    receives_.reset();
    disarm();
    queue_.reset();
    return true;
  }

  std::vector<std::byte> offer(link_id link) override {
    // A subnet manager that restarts may give the port another address.
    check(ibv_query_port(port_.context.get(), port_.number, &port_.state), "ibv_query_port");
    if (port_.state.state != IBV_PORT_ACTIVE)
      throw std::runtime_error{
          fmt::format("its port is in the state {}", ::ibv_port_state_str(port_.state.state))};
    pairs_.resize(std::max(pairs_.size(), slot_of(link) + 2));
    std::vector<std::byte> bytes;
    append(bytes, add_pair(slot_of(link)));
    if (settings_.alloc_progress_endpoint)
      append(bytes, add_pair(slot_of(link) + 1));
    return bytes;
  }

  std::string connect(link_id link, std::span<const std::byte> theirs) override {
    const frame offered{{}, {theirs.begin(), theirs.end()}};
    std::unique_ptr<queue_pair>& second = pairs_[slot_of(link) + 1];
    if (const auto both = offered.as<std::array<queue_pair::address, 2>>();
        both && second != nullptr)
      second->connect(both->back());
    else
      second.reset();
    return pairs_[slot_of(link)]->connect(offered.read<queue_pair::address>());
  }

  void disconnect(link_id link, bool /*has_transfers*/, completions& ended) noexcept override {
    for (std::unique_ptr<queue_pair>& pair : std::span{pairs_}.subspan(slot_of(link), 2)) {
      if (pair == nullptr)
        continue;
      pair->enter_error_state();
      pair->ring(ended);
      // Destroying it may take its completions off the queue, and their receives with them.
      while (read_queue(ended)) {
      }
      for (; pair->awaited() != 0; --awaited_)
        ended.push_back({pair->complete(), "disconnected"});
      pair.reset();
    }
  }

  std::unique_ptr<region> register_memory(std::span<std::byte> memory, memory_use use) override {
    const auto attempt = [&](unsigned more) {
      return ::ibv_reg_mr_iova2(domain_.get(), memory.data(), memory.size(),
                                reinterpret_cast<std::uint64_t>(memory.data()),
                                access_for(use) | ordering_for(use) | more);
    };
    const bool may_page = use != memory_use::packets && paging_ != "none";
    if (may_page && paging_ == "implicit_odp")
      return region_of(memory, everything(), false);
    if (ibv_mr* const locked = may_page && paging_ == "explicit_odp" ? nullptr : attempt(0);
        locked != nullptr || !may_page)
      return region_of(memory, own(locked, "ibv_reg_mr"), true);
    auto paged = region_of(memory, own(attempt(IBV_ACCESS_ON_DEMAND), "ibv_reg_mr"), false);
    advise(*paged, (access_for(use) & IBV_ACCESS_LOCAL_WRITE) != 0);
    return paged;
  }

  std::unique_ptr<region> register_device_memory(const detail::placement& block,
                                                 memory_use use) override {
    const std::span memory{block.base, block.size};
    const auto address = reinterpret_cast<std::uint64_t>(memory.data());
    const unsigned access = access_for(use) | ordering_for(use);
    owned<ibv_mr> made;
    if (const auto file =
            settings_.use_dmabuf ? block.form->find_dma_buf(block.base) : std::nullopt) {
      made.reset(::ibv_reg_dmabuf_mr(domain_.get(), file->offset, memory.size(), address,
                                     file->descriptor, static_cast<int>(access)));
      // A lack of memory may pass, and any other refusal would only come again.
      settings_.use_dmabuf = made != nullptr || errno == ENOMEM;
    }
    // This is peer memory. Managed pages could be pinned on the host, and then move to the device.
    if (made == nullptr && settings_.gpu_direct && !detail::backing_of(block)->is_managed)
      made.reset(::ibv_reg_mr_iova2(domain_.get(), memory.data(), memory.size(), address, access));
    return made != nullptr ? region_of(memory, std::move(made), true) : nullptr;
  }

  bool post(work& item, completions& ended) noexcept override {
    if (item.what == work::type::receive) {
      refills_.push_back(
          {segment_of(item), {reinterpret_cast<std::uint64_t>(&item), nullptr, nullptr, 1}});
      if (batches_ == 0)
        refill(ended);
      return true;
    }
    // The other half of the queue is for receives, and for failures of unsignalled sends.
    if (std::cmp_greater_equal(awaited_, queue_->cqe / 2))
      return false;
    const std::size_t slot = slot_of(item.link);
    const std::size_t used =
        item.what != work::type::send && pairs_[slot + 1] != nullptr ? slot + 1 : slot;
    queue_pair& pair = *pairs_[used];
    const std::size_t before = pair.awaited();
    if (batches_ != 0 && !pair.has_gathered())
      to_ring_.push_back(used);
    const bool taken = pair.gather(item);
    awaited_ += pair.awaited() - before;
    if (batches_ == 0)
      pair.ring(ended);
    return taken;
  }

  void batch(bool begins, completions& ended) noexcept override {
    if ((batches_ += begins ? 1 : -1) != 0)
      return;
    for (const std::size_t slot : to_ring_)
      if (pairs_[slot] != nullptr)
        pairs_[slot]->ring(ended);
    to_ring_.clear();
    if (!refills_.empty())
      refill(ended);
  }

  /// Reading the device's events takes a system call, so it is rare unless one has woken the lane.
  void poll(completions& ended) noexcept override {
    if (!read_queue(ended) && idle_polls_++ % 4096 == 0)
      read_events(ended);
  }

  std::optional<std::chrono::nanoseconds> arm() noexcept override {
    if (::ibv_req_notify_cq(queue_.get(), 0) != 0)
      return std::chrono::milliseconds{1};
    return std::nullopt;
  }

  void disarm() noexcept override {
    ibv_cq* signalled = nullptr;
    void* context = nullptr;
    while (queue_ != nullptr && ::ibv_get_cq_event(channel_.get(), &signalled, &context) == 0)
      ::ibv_ack_cq_events(signalled, 1);
    idle_polls_ = signalled == nullptr ? 0 : idle_polls_;
  }

  int descriptor() const noexcept override { return epoll_.get(); }

private:
  struct refill_request {
    ibv_sge memory;
    ibv_recv_wr posted;
  };

  /// Turns readable when one of `sources` does. Reading those never blocks afterwards.
  static drivers::descriptor any_of(std::initializer_list<int> sources) {
    drivers::descriptor all{checked(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
    for (const int each : sources) {
      epoll_event wanted{EPOLLIN, {}};
      checked(::fcntl(each, F_SETFL, O_NONBLOCK), "fcntl");
      checked(::epoll_ctl(all.get(), EPOLL_CTL_ADD, each, &wanted), "epoll_ctl");
    }
    return all;
  }

  /// A completion still implies that all bytes are in place. But the owner of a region gets none,
  /// and may watch its memory. A device that lacks this flag ignores it.
  unsigned ordering_for(memory_use use) const noexcept {
    return settings_.ibv_relaxed_ordering && use != memory_use::shared ? IBV_ACCESS_RELAXED_ORDERING
                                                                       : 0;
  }

  static std::unique_ptr<verbs_region>
  region_of(std::span<std::byte> memory, std::shared_ptr<ibv_mr> registration, bool locked) {
    auto made = std::make_unique<verbs_region>();
    made->memory = memory;
    made->handle = registration.get();
    made->key = registration->rkey;
    made->address = reinterpret_cast<std::uint64_t>(memory.data());
    made->locked = locked;
    made->registration = std::move(registration);
    return made;
  }

  /// The registration of every address, which is asked for with null and the greatest length.
  const std::shared_ptr<ibv_mr>& everything() {
    if (everything_ == nullptr)
      everything_ = own(::ibv_reg_mr_iova2(domain_.get(), nullptr, SIZE_MAX, 0,
                                           access_for(memory_use::shared) | IBV_ACCESS_ON_DEMAND),
                        "ibv_reg_mr");
    return everything_;
  }

  const queue_pair::address& add_pair(std::size_t slot) {
    const int depth = std::min(settings_.net_max_sends, port_.device.orig_attr.max_qp_wr);
    pairs_[slot] = std::make_unique<queue_pair>(
        port_,
        queue_pair::shape{slot, static_cast<std::uint32_t>(depth),
                          static_cast<std::uint32_t>(settings_.max_inject_size),
                          static_cast<std::uint8_t>(settings_.ibv_service_level),
                          static_cast<std::uint8_t>(settings_.ibv_traffic_class)},
        *domain_,
        settings_.ibv_td_strategy == "per_qp" ? std::make_shared<thread_domain>(*domain_)
                                              : shared_threads_,
        *queue_, *receives_);
    return pairs_[slot]->own_address();
  }

  /// A hint, so its failure does not matter. One entry covers less than 4 GiB.
  void advise(const verbs_region& paged, bool writable) const noexcept {
    const auto advice = advice_for(settings_.ibv_prefetch_strategy, writable);
    ibv_sge start{paged.address,
                  static_cast<std::uint32_t>(std::min<std::size_t>(paged.memory.size(), 1U << 31)),
                  paged.registration->lkey};
    if (advice)
      ::ibv_advise_mr(domain_.get(), *advice, 0, &start, 1);
  }

  void refill(completions& ended) noexcept {
    ibv_recv_wr* first = nullptr;
    for (refill_request& each : refills_) {
      each.posted.sg_list = &each.memory;
      each.posted.next = std::exchange(first, &each.posted);
    }
    ibv_recv_wr* refused = nullptr;
    if (::ibv_post_srq_recv(receives_.get(), first, &refused) != 0)
      ended.push_back(fault_of_nic("it has refused a receive"));
    refills_.clear();
  }

  static completion fault_of_nic(const char* why) noexcept {
    return {.item = nullptr, .failure = why, .ends_all_links = true};
  }

  const char* describe(const ibv_wc& failed) {
    std::string text = ::ibv_wc_status_str(failed.status);
    if (failed.vendor_err != 0)
      text += fmt::format(", vendor error {:#x}", failed.vendor_err);
    if (last_port_event_)
      text += fmt::format(", after the event {:?}",
                          std::string_view{::ibv_event_type_str(*last_port_event_)});
    return texts_.insert(std::move(text)).first->c_str();
  }

  /// Destroying an object waits until its events have been acknowledged.
  void read_events(completions& ended) noexcept {
    for (ibv_async_event event{}; ::ibv_get_async_event(port_.context.get(), &event) == 0;) {
      note(event, ended);
      ::ibv_ack_async_event(&event);
    }
  }

  void note(const ibv_async_event& event, completions& ended) noexcept {
    const char* const what = ::ibv_event_type_str(event.event_type);
    switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_DEVICE_FATAL:
      return ended.push_back(fault_of_nic(what));
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      for (std::size_t slot = 0; slot < pairs_.size(); ++slot)
        if (pairs_[slot] != nullptr && pairs_[slot]->number() == event.element.qp->qp_num)
          ended.push_back(
              {.item = nullptr, .failure = what, .link = static_cast<link_id>(slot / 2)});
      return;
    // Connections outlast a short outage, so these only explain a later failure.
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_GID_CHANGE:
      if (event.element.port_num == port_.number)
        last_port_event_ = event.event_type != IBV_EVENT_PORT_ACTIVE
                               ? std::optional{event.event_type}
                               : std::nullopt;
      return;
    default:
      return;
    }
  }

  /// Returns whether there was anything.
  bool read_queue(completions& ended) noexcept {
    const int count =
        ::ibv_poll_cq(queue_.get(), static_cast<int>(entries_.size()), entries_.data());
    for (const ibv_wc& entry :
         std::span{entries_}.first(static_cast<std::size_t>(std::max(count, 0))))
      ended.push_back(completion_of(entry));
    if (count < 0) [[unlikely]]
      ended.push_back(fault_of_nic("its completions cannot be read"));
    return count > 0;
  }

  /// Of an entry that has failed, only the id and the status mean anything.
  completion completion_of(const ibv_wc& entry) noexcept {
    completion done{nullptr, entry.status != IBV_WC_SUCCESS ? describe(entry) : nullptr};
    if ((entry.wr_id & (queue_pair::signalled | queue_pair::unsignalled)) == 0) {
      done.item = std::bit_cast<work*>(entry.wr_id);
      done.bytes = entry.byte_len;
      if (done.failure == nullptr && entry.opcode == IBV_WC_RECV_RDMA_WITH_IMM)
        done.immediate = be32toh(entry.imm_data);
      return done;
    }
    const std::size_t slot = entry.wr_id >> queue_pair::slot_shift;
    done.link = static_cast<link_id>(slot / 2);
    if (queue_pair* const pair = pairs_[slot].get();
        pair != nullptr && (entry.wr_id & queue_pair::signalled) != 0 && pair->awaited() != 0) {
      done.item = pair->complete();
      --awaited_;
    }
    return done;
  }

  port port_;
  protocols::settings settings_;
  std::string paging_;
  bool reaches_gpu_;
  owned<ibv_pd> domain_;
  std::shared_ptr<ibv_mr> everything_;
  owned<ibv_comp_channel> channel_;
  drivers::descriptor epoll_;
  owned<ibv_cq> queue_;
  owned<ibv_srq> receives_;
  std::shared_ptr<thread_domain> shared_threads_;
  std::vector<std::unique_ptr<queue_pair>> pairs_; ///< By slot.
  std::size_t awaited_ = 0;                        ///< Completions to come, over all pairs.
  std::array<ibv_wc, 32> entries_{};
  int batches_ = 0;                  ///< The depth of nested batches.
  std::vector<std::size_t> to_ring_; ///< The slots that have gathered requests in a batch.
  std::vector<refill_request> refills_;
  std::uint32_t idle_polls_ = 0;
  std::optional<ibv_event_type> last_port_event_; ///< Since the port last came up.
  std::set<std::string> texts_;                   ///< Of failures.
};

} // namespace

std::unique_ptr<nic> make_endpoint(port where, const protocols::settings& settings,
                                   bool reaches_gpu) {
  return std::make_unique<endpoint>(std::move(where), settings, reaches_gpu);
}

} // namespace troupe::drivers::verbs
