#include "drivers/verbs/queue_pair.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include <fmt/format.h>
#include <sodium.h>

#include "drivers/ip/address.hpp"

namespace troupe::drivers::verbs {
namespace {

constexpr std::uint32_t signal_every = 16;
constexpr int most_reads = 16;

ibv_wr_opcode opcode_of(work::type what) noexcept {
  switch (what) {
  case work::type::read:
    return IBV_WR_RDMA_READ;
  case work::type::write:
    return IBV_WR_RDMA_WRITE;
  case work::type::write_immediate:
    return IBV_WR_RDMA_WRITE_WITH_IMM;
  default:
    return IBV_WR_SEND;
  }
}

} // namespace

thread_domain::thread_domain(ibv_pd& plain) noexcept : plain_{plain} {
  ibv_td_init_attr none{};
  threads_.reset(::ibv_alloc_td(plain.context, &none));
  if (threads_ == nullptr)
    return;
  ibv_parent_domain_init_attr both{};
  both.pd = &plain;
  both.td = threads_.get();
  parent_.reset(::ibv_alloc_parent_domain(plain.context, &both));
}

queue_pair::queue_pair(const port& where, const shape& wanted, ibv_pd& plain,
                       std::shared_ptr<thread_domain> domain, ibv_cq& queue, ibv_srq& receives)
    : port_{where}, shape_{wanted}, domain_{std::move(domain)} {
  ibv_qp_init_attr asked{nullptr, &queue, &queue, &receives, {}, IBV_QPT_RC, 0};
  // A device does not tell how much it takes inline, except by refusing.
  ibv_qp* made = nullptr;
  for (const std::uint32_t inline_bytes : {wanted.most_inline, 220U, 64U, 0U}) {
    asked.cap = {wanted.depth, 0, 1, 0, std::min(inline_bytes, wanted.most_inline)};
    made = ::ibv_create_qp(domain_ != nullptr ? &domain_->get() : &plain, &asked);
    if (made != nullptr)
      break;
  }
  pair_ = own(made, "ibv_create_qp");
  shape_.most_inline = std::min(asked.cap.max_inline_data, wanted.most_inline);

  ibv_qp_attr initial{};
  initial.qp_state = IBV_QPS_INIT;
  initial.port_num = where.number;
  initial.pkey_index = where.partition_index;
  initial.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  check(::ibv_modify_qp(pair_.get(), &initial,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
        "ibv_modify_qp to INIT");
  own_ = {std::bit_cast<decltype(own_.gid)>(where.gid.gid),
          pair_->qp_num,
          ::randombytes_uniform(1 << 24),
          where.state.lid,
          where.state.active_mtu,
          static_cast<std::uint32_t>(std::min(where.device.orig_attr.max_qp_rd_atom, most_reads)),
          where.routed ? 1U : 0U};
}

std::string queue_pair::connect(const address& theirs) {
  if (theirs.mtu < IBV_MTU_256)
    throw std::runtime_error{"the peer's port has no MTU"};
  ibv_qp_attr next{};
  next.qp_state = IBV_QPS_RTR;
  next.path_mtu = static_cast<ibv_mtu>(std::min(own_.mtu, theirs.mtu));
  next.dest_qp_num = theirs.number;
  next.rq_psn = theirs.first_packet;
  next.max_dest_rd_atomic = static_cast<std::uint8_t>(own_.reads);
  next.min_rnr_timer = 6; // 0.08 ms
  next.ah_attr.dlid = static_cast<std::uint16_t>(theirs.lid);
  next.ah_attr.port_num = port_.number;
  next.ah_attr.is_global = port_.routed || theirs.routed != 0 ? 1 : 0;
  next.ah_attr.grh.dgid = std::bit_cast<ibv_gid>(theirs.gid);
  next.ah_attr.grh.sgid_index = static_cast<std::uint8_t>(port_.gid.gid_index);
  next.ah_attr.grh.hop_limit = 64;
  next.ah_attr.grh.traffic_class = shape_.traffic_class;
  next.ah_attr.sl = shape_.service_level;
  std::string peer = next.ah_attr.is_global != 0 ? ip_address{theirs.gid}.text()
                                                 : fmt::format("LID {}", theirs.lid);
  check(::ibv_modify_qp(pair_.get(), &next,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
        ("cannot find the way to " + peer).c_str());
  next.qp_state = IBV_QPS_RTS;
  next.sq_psn = own_.first_packet;
  next.timeout = 18; // About a second, for each of eight attempts.
  next.retry_cnt = 7;
  next.rnr_retry = 7; // For ever: a peer without a free receive is only slow.
  next.max_rd_atomic = static_cast<std::uint8_t>(
      std::min(theirs.reads, static_cast<std::uint32_t>(std::min(
                                 port_.device.orig_attr.max_qp_init_rd_atom, most_reads))));
  check(::ibv_modify_qp(pair_.get(), &next,
                        IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                            IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC),
        "ibv_modify_qp to RTS");
  return peer;
}

bool queue_pair::gather(work& item) noexcept {
  if (entries_used_ == shape_.depth)
    return false;
  const bool is_inline = item.what != work::type::read && item.memory.size() <= shape_.most_inline;
  // Only its completion tells that a write has landed.
  const bool ends_at_once = is_inline && item.what == work::type::send;
  const bool signals = !ends_at_once || unsignalled_ + 1 == std::min(signal_every, shape_.depth);
  ibv_send_wr& posted =
      gathered_.emplace_back(gathered_request{ends_at_once ? &item : nullptr, segment_of(item), {}})
          .posted;
  posted.wr_id = shape_.slot << slot_shift | (signals ? signalled : unsignalled);
  posted.num_sge = 1;
  posted.opcode = opcode_of(item.what);
  posted.send_flags = (is_inline ? IBV_SEND_INLINE : 0) | (signals ? IBV_SEND_SIGNALED : 0);
  posted.imm_data = htobe32(item.immediate);
  posted.wr.rdma = {item.remote_address, static_cast<std::uint32_t>(item.remote_key)};
  ++entries_used_;
  ++unsignalled_;
  if (signals)
    awaited_.push_back({ends_at_once ? nullptr : &item, std::exchange(unsignalled_, 0)});
  return true;
}

/// A refusal ends the link, which gives back the work that is awaited.
void queue_pair::ring(completions& ended) noexcept {
  ibv_send_wr* first = nullptr;
  // NOLINTNEXTLINE(modernize-loop-convert): clang 14 cannot compile libstdc++'s reverse view.
  for (auto each = gathered_.rbegin(); each != gathered_.rend(); ++each) {
    each->posted.sg_list = &each->memory;
    each->posted.next = std::exchange(first, &each->posted);
  }
  ibv_send_wr* refused = nullptr;
  const int result = first != nullptr ? ::ibv_post_send(pair_.get(), first, &refused) : 0;
  if (result != 0) [[unlikely]]
    ended.push_back({.item = nullptr,
                     .failure = std::abs(result) == ENOMEM ? "its queue of sends is full"
                                                           : "the NIC has refused a work request",
                     .link = static_cast<link_id>(shape_.slot / 2)});
  for (const gathered_request& each : gathered_)
    if (each.item != nullptr)
      ended.push_back({each.item});
  gathered_.clear();
}

work* queue_pair::complete() noexcept {
  const request oldest = awaited_.front();
  awaited_.pop_front();
  entries_used_ -= oldest.entries;
  return oldest.item;
}

void queue_pair::enter_error_state() noexcept {
  ibv_qp_attr broken{};
  broken.qp_state = IBV_QPS_ERR;
  ::ibv_modify_qp(pair_.get(), &broken, IBV_QP_STATE);
}

} // namespace troupe::drivers::verbs
