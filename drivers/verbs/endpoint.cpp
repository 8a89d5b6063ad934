// The queues of one RDMA port: a queue pair for each link, and one of receives and of completions.

#include <algorithm>
#include <bit>

#include "drivers/control/frame.hpp"
#include "drivers/verbs/queue_pair.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers::verbs {
namespace {

constexpr int receive_depth = 128;
constexpr int completion_depth = 8192;

struct verbs_region final : region {
  owned<ibv_mr> registration;
};

constexpr unsigned access_for(memory_use use) noexcept {
  switch (use) {
  case memory_use::source:
    return 0;
  case memory_use::exposed:
    return IBV_ACCESS_REMOTE_READ;
  case memory_use::admitted:
    return IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  default:
    return IBV_ACCESS_LOCAL_WRITE;
  }
}

class endpoint final : public nic {
public:
  endpoint(port where, const protocols::settings& settings)
      : port_{std::move(where)}, threads_{settings.ibv_td_strategy},
        paging_{port_.pages_on_demand() ? settings.ibv_odp_strategy : "none"},
        prefetch_{settings.ibv_prefetch_strategy} {}

  rail_traits describe() const override { return port_.describe(); }

  limits declare() const noexcept override {
    return {.largest_transfer = port_.state.max_msg_sz,
            .most_receives = static_cast<std::size_t>(
                std::min(receive_depth, port_.device.orig_attr.max_srq_wr)),
            .locks = true,
            .revokes = true,
            .sleeps = true};
  }

  void open() override {
    ibv_context* const device = port_.context.get();
    if (domain_ == nullptr)
      domain_ = own(::ibv_alloc_pd(device), "ibv_alloc_pd");
    if (channel_ == nullptr)
      channel_ = own(::ibv_create_comp_channel(device), "ibv_create_comp_channel");
    checked(::fcntl(channel_->fd, F_SETFL, O_NONBLOCK), "fcntl");
    queue_ = own(::ibv_create_cq(device, std::min(completion_depth, port_.device.orig_attr.max_cqe),
                                 nullptr, channel_.get(), 0),
                 "ibv_create_cq");
    ibv_srq_init_attr wanted{nullptr, {static_cast<std::uint32_t>(declare().most_receives), 1, 0}};
    receives_ = own(::ibv_create_srq(domain_.get(), &wanted), "ibv_create_srq");
    if (threads_ == "all_qp")
      shared_threads_ = std::make_shared<thread_domain>(*domain_);
  }

  void close() noexcept override {
    pairs_.clear();
    awaited_ = 0;
    receives_.reset();
    disarm();
    queue_.reset();
  }

  std::vector<std::byte> offer(link_id link) override {
    auto& pair = protocols::entry_for(pairs_, link);
    pair = std::make_unique<queue_pair>(
        port_, *domain_,
        threads_ == "per_qp" ? std::make_shared<thread_domain>(*domain_) : shared_threads_, *queue_,
        *receives_);
    std::vector<std::byte> bytes;
    append(bytes, pair->own_address());
    return bytes;
  }

  std::string connect(link_id link, std::span<const std::byte> theirs) override {
    return find(link)->connect(
        frame{{}, {theirs.begin(), theirs.end()}}.read<queue_pair::address>());
  }

  void disconnect(link_id link, completions& ended) noexcept override {
    queue_pair& pair = *find(link);
    pair.break_off();
    // Destroying a queue pair may take its completions off the queue, and their receives with them.
    while (read_queue(ended)) {
    }
    for (; pair.awaited() != 0; --awaited_)
      ended.push_back({pair.complete(), "disconnected"});
    pairs_[protocols::index_of(link)].reset();
  }

  std::unique_ptr<region> enrol(std::span<std::byte> memory, memory_use use) override {
    const auto attempt = [&](unsigned more) {
      return ::ibv_reg_mr_iova2(domain_.get(), memory.data(), memory.size(),
                                reinterpret_cast<std::uint64_t>(memory.data()),
                                access_for(use) | more);
    };
    auto made = std::make_unique<verbs_region>();
    const bool may_page = use != memory_use::packets && paging_ != "none";
    ibv_mr* registration = may_page && paging_ == "explicit_odp" ? nullptr : attempt(0);
    made->locked = registration != nullptr;
    if (registration == nullptr && may_page)
      registration = attempt(IBV_ACCESS_ON_DEMAND);
    made->registration = own(registration, "ibv_reg_mr");
    made->memory = memory;
    made->handle = registration;
    made->key = registration->rkey;
    made->address = reinterpret_cast<std::uint64_t>(memory.data());
    if (!made->locked)
      advise(*made, (access_for(use) & IBV_ACCESS_LOCAL_WRITE) != 0);
    return made;
  }

  bool post(work& item, completions& ended) noexcept override {
    if (item.what == work::type::receive)
      return post_receive(item);
    // The other half of the queue is for receives, and for failures of unsignalled sends.
    if (std::cmp_greater_equal(awaited_, queue_->cqe / 2))
      return false;
    queue_pair& pair = *find(item.link);
    const std::size_t before = pair.awaited();
    const bool taken = pair.post(item, ended);
    awaited_ += pair.awaited() - before;
    return taken;
  }

  void poll(completions& ended) noexcept override { read_queue(ended); }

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
  }

  int descriptor() const noexcept override { return channel_->fd; }

private:
  queue_pair* find(link_id link) const noexcept { return pairs_[protocols::index_of(link)].get(); }

  /// A hint, so its failure does not matter. One entry covers less than 4 GiB.
  void advise(const verbs_region& paged, bool writable) const noexcept {
    const auto advice = advice_for(prefetch_, writable);
    ibv_sge start{paged.address,
                  static_cast<std::uint32_t>(std::min<std::size_t>(paged.memory.size(), 1U << 31)),
                  paged.registration->lkey};
    if (advice)
      ::ibv_advise_mr(domain_.get(), *advice, 0, &start, 1);
  }

  bool post_receive(work& item) noexcept {
    ibv_sge memory{reinterpret_cast<std::uint64_t>(item.memory.data()),
                   static_cast<std::uint32_t>(item.memory.size()),
                   static_cast<const ibv_mr*>(item.registered->handle)->lkey};
    ibv_recv_wr posted{reinterpret_cast<std::uint64_t>(&item), nullptr, &memory, 1};
    ibv_recv_wr* refused = nullptr;
    return ::ibv_post_srq_recv(receives_.get(), &posted, &refused) == 0;
  }

  /// Returns whether there was anything.
  bool read_queue(completions& ended) noexcept {
    const int count =
        ::ibv_poll_cq(queue_.get(), static_cast<int>(entries_.size()), entries_.data());
    for (const ibv_wc& entry :
         std::span{entries_}.first(static_cast<std::size_t>(std::max(count, 0))))
      ended.push_back(completion_of(entry));
    return count > 0;
  }

  /// Of an entry that has failed, only the id and the status mean anything.
  completion completion_of(const ibv_wc& entry) noexcept {
    completion done{nullptr,
                    entry.status != IBV_WC_SUCCESS ? ::ibv_wc_status_str(entry.status) : nullptr};
    if ((entry.wr_id & (queue_pair::signalled | queue_pair::unsignalled)) == 0) {
      done.item = std::bit_cast<work*>(entry.wr_id);
      done.bytes = entry.byte_len;
      if (done.failure == nullptr && entry.opcode == IBV_WC_RECV_RDMA_WITH_IMM)
        done.immediate = be32toh(entry.imm_data);
      return done;
    }
    done.link = static_cast<link_id>(entry.wr_id >> queue_pair::link_shift);
    if (queue_pair* const pair = find(*done.link);
        pair != nullptr && (entry.wr_id & queue_pair::signalled) != 0 && pair->awaited() != 0) {
      done.item = pair->complete();
      --awaited_;
    }
    return done;
  }

  port port_;
  std::string threads_;
  std::string paging_;
  std::string prefetch_;
  owned<ibv_pd> domain_;
  owned<ibv_comp_channel> channel_;
  owned<ibv_cq> queue_;
  owned<ibv_srq> receives_;
  std::shared_ptr<thread_domain> shared_threads_;
  std::vector<std::unique_ptr<queue_pair>> pairs_; ///< By link.
  std::size_t awaited_ = 0;                        ///< By all of them.
  std::array<ibv_wc, 32> entries_{};
};

} // namespace

std::unique_ptr<nic> make_endpoint(port where, const protocols::settings& settings) {
  return std::make_unique<endpoint>(std::move(where), settings);
}

} // namespace troupe::drivers::verbs
