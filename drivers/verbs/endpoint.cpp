// The queues of one RDMA port: a queue pair for each link, and one of receives and of completions.

#include <algorithm>
#include <bit>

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
  endpoint(port where, const protocols::settings& settings)
      : port_{std::move(where)}, settings_{settings}, paging_{paging_of(
                                                          port_, settings.ibv_odp_strategy)} {}

  rail_traits describe() const override { return port_.describe(); }

  limits declare() const noexcept override {
    return {.largest_transfer = port_.state.max_msg_sz,
            .most_receives = receives_for(
                settings_, true, static_cast<std::size_t>(port_.device.orig_attr.max_srq_wr)),
            .locks = true,
            .revokes = true,
            .sleeps = true,
            .reaches_gpu = settings_.gpu_direct && settings_.use_dmabuf};
  }

  void open() override {
    ibv_context* const device = port_.context.get();
    if (domain_ == nullptr)
      domain_ = own(::ibv_alloc_pd(device), "ibv_alloc_pd");
    if (channel_ == nullptr)
      channel_ = own(::ibv_create_comp_channel(device), "ibv_create_comp_channel");
    checked(::fcntl(channel_->fd, F_SETFL, O_NONBLOCK), "fcntl");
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

  void close() noexcept override {
    pairs_.clear();
    awaited_ = 0;
    receives_.reset();
    disarm();
    queue_.reset();
  }

  std::vector<std::byte> offer(link_id link) override {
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
      pair->break_off();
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
                                access_for(use) | more);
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
    const auto file = settings_.use_dmabuf ? block.form->find_dma_buf(block.base) : std::nullopt;
    if (!file)
      return nullptr;
    const std::span memory{block.base, block.size};
    owned<ibv_mr> made{::ibv_reg_dmabuf_mr(domain_.get(), file->offset, memory.size(),
                                           reinterpret_cast<std::uint64_t>(memory.data()),
                                           file->descriptor, static_cast<int>(access_for(use)))};
    settings_.use_dmabuf = made != nullptr;
    return made != nullptr ? region_of(memory, std::move(made), true) : nullptr;
  }

  bool post(work& item, completions& ended) noexcept override {
    if (item.what == work::type::receive)
      return post_receive(item);
    // The other half of the queue is for receives, and for failures of unsignalled sends.
    if (std::cmp_greater_equal(awaited_, queue_->cqe / 2))
      return false;
    const std::size_t slot = slot_of(item.link);
    queue_pair& pair =
        *pairs_[item.what != work::type::send && pairs_[slot + 1] != nullptr ? slot + 1 : slot];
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
                          static_cast<std::uint32_t>(settings_.max_inject_size)},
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

  bool post_receive(work& item) noexcept {
    ibv_sge memory = segment_of(item);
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
  owned<ibv_pd> domain_;
  std::shared_ptr<ibv_mr> everything_;
  owned<ibv_comp_channel> channel_;
  owned<ibv_cq> queue_;
  owned<ibv_srq> receives_;
  std::shared_ptr<thread_domain> shared_threads_;
  std::vector<std::unique_ptr<queue_pair>> pairs_; ///< By slot.
  std::size_t awaited_ = 0;                        ///< By all of them.
  std::array<ibv_wc, 32> entries_{};
};

} // namespace

std::unique_ptr<nic> make_endpoint(port where, const protocols::settings& settings) {
  return std::make_unique<endpoint>(std::move(where), settings);
}

} // namespace troupe::drivers::verbs
