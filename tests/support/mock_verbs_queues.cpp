#include "tests/support/mock_verbs_queues.hpp"

#include <sys/eventfd.h>

#include <bit>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

namespace troupe::test::mock {
namespace {

void complete(ibv_cq* in, const ibv_wc& completion, std::uint32_t places) {
  auto& queue = static_cast<completion_queue&>(*in);
  if (std::ssize(queue.entries) == queue.cqe) {
    refuse("a completion queue has overflowed");
    return raise(context_of(in->context), {{.cq = in}, IBV_EVENT_CQ_ERR});
  }
  queue.entries.push_back({completion, places});
  if (std::exchange(queue.is_armed, false))
    ::eventfd_write(queue.channel->fd, 1);
}

bool allows(const ibv_pd* domain, std::uint32_t key, std::uint64_t address, std::uint32_t bytes,
            unsigned access) {
  const auto found = live().regions.find(key);
  if (found == live().regions.end())
    return false;
  const memory_region& region = *found->second;
  return region.context == domain->context && (region.access & access) == access &&
         address >= region.address && address - region.address + bytes <= region.length;
}

/// Returns nothing while the request must wait.
std::optional<ibv_wc_status> carry(queue_pair& from, const queue_pair::request& next) {
  if (from.state == IBV_QPS_ERR)
    return IBV_WC_WR_FLUSH_ERR;
  const auto partner = live().pairs.find(from.partner);
  if (partner == live().pairs.end() || partner->second->state == IBV_QPS_ERR)
    return IBV_WC_RETRY_EXC_ERR;
  queue_pair& to = *partner->second;
  const mock_port& near = *context_of(from.context).port;
  const mock_port& far = *context_of(to.context).port;
  if (near.is_dead || far.is_dead || near.fabric != far.fabric || from.partner_lid != lid_of(far))
    return std::nullopt;
  if (to.state < IBV_QPS_RTR)
    refuse("a packet was sent to a queue pair that is not ready");
  const ibv_wr_opcode opcode = next.posted.opcode;
  const bool reads = opcode == IBV_WR_RDMA_READ;
  const bool takes_receive = opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  auto& receives = static_cast<receive_queue&>(*to.srq).entries;
  if (takes_receive && receives.empty())
    return std::nullopt;
  const auto [address, bytes, key] = next.memory;
  if (next.inlined.empty() &&
      !allows(from.pd, key, address, bytes, reads ? IBV_ACCESS_LOCAL_WRITE : 0))
    return refuse("a request names memory outside its registration"), IBV_WC_LOC_PROT_ERR;
  const auto [far_address, far_key] = next.posted.wr.rdma;
  if (opcode == IBV_WR_SEND ? bytes > receives.front().memory.length
                            : !allows(to.pd, far_key, far_address, bytes,
                                      reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE))
    return IBV_WC_REM_ACCESS_ERR;
  void* const own = next.inlined.empty() ? std::bit_cast<void*>(address)
                                         : const_cast<std::byte*>(next.inlined.data());
  void* const other =
      std::bit_cast<void*>(opcode == IBV_WR_SEND ? receives.front().memory.addr : far_address);
  std::memcpy(reads ? own : other, reads ? other : own, bytes);
  if (takes_receive) {
    ibv_wc arrival{};
    arrival.wr_id = receives.front().id;
    arrival.opcode = opcode == IBV_WR_SEND ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    arrival.byte_len = bytes;
    arrival.imm_data = next.posted.imm_data;
    receives.pop_front();
    complete(to.recv_cq, arrival, 0);
  }
  return IBV_WC_SUCCESS;
}

int post_send(ibv_qp* in, ibv_send_wr* first, ibv_send_wr** refused) {
  const std::lock_guard lock{mock_verbs_mutex()};
  auto& pair = static_cast<queue_pair&>(*in);
  ++mock_verbs().doorbells;
  for (*refused = first; *refused != nullptr; *refused = (*refused)->next) {
    const ibv_send_wr& next = **refused;
    const bool is_inline = (next.send_flags & IBV_SEND_INLINE) != 0;
    const std::span data{std::bit_cast<const std::byte*>(next.sg_list->addr), next.sg_list->length};
    if (pair.state < IBV_QPS_RTS)
      return refuse("a request was posted before RTS");
    if (pair.places_taken++ == pair.limits.max_send_wr)
      return refuse("a send queue has overflowed", ENOMEM);
    if (is_inline && (data.size() > pair.limits.max_inline_data || next.opcode == IBV_WR_RDMA_READ))
      return refuse("a request cannot be inline");
    mock_verbs().posted.push_back({pair.qp_num, next.opcode, is_inline});
    pair.waiting.push_back(
        {next, *next.sg_list, {data.begin(), is_inline ? data.end() : data.begin()}});
  }
  work_off(pair);
  return 0;
}

int post_receives(ibv_srq* in, ibv_recv_wr* first, ibv_recv_wr** refused) {
  const std::lock_guard lock{mock_verbs_mutex()};
  auto& queue = static_cast<receive_queue&>(*in);
  ++mock_verbs().refills;
  for (*refused = first; *refused != nullptr; *refused = (*refused)->next) {
    const ibv_sge& memory = *(*refused)->sg_list;
    if (queue.entries.size() == queue.depth)
      return refuse("a receive queue has overflowed", ENOMEM);
    if (!allows(queue.pd, memory.lkey, memory.addr, memory.length, IBV_ACCESS_LOCAL_WRITE))
      return refuse("a receive names memory outside its registration");
    queue.entries.push_back({(*refused)->wr_id, memory});
    ++mock_verbs().receives;
  }
  for (const auto& each : live().pairs)
    work_off(*each.second);
  return 0;
}

int poll(ibv_cq* in, int most, ibv_wc* out) {
  const std::lock_guard lock{mock_verbs_mutex()};
  auto& entries = static_cast<completion_queue&>(*in).entries;
  int count = 0;
  for (; count < most && !entries.empty() && !mock_verbs().fails_polls &&
         !mock_verbs().holds_completions;
       entries.pop_front()) {
    const auto [completion, places] = entries.front();
    if (const auto pair = live().pairs.find(completion.qp_num); pair != live().pairs.end())
      pair->second->places_taken -= places;
    out[count++] = completion;
  }
  return mock_verbs().fails_polls ? -EIO : count;
}

} // namespace

objects& live() {
  static objects all;
  return all;
}

device_context& context_of(ibv_context* context) {
  return static_cast<device_context&>(*verbs_get_ctx(context));
}

std::uint16_t lid_of(const mock_port& port) {
  return static_cast<std::uint16_t>(&port - mock_verbs().ports.data() + 1);
}

int refuse(const std::string& what, int code) {
  mock_verbs().refusals.push_back(what);
  return errno = code;
}

void raise(device_context& in, const ibv_async_event& event) {
  in.events.push_back(event);
  ::eventfd_write(in.context.async_fd, 1);
}

void work_off(queue_pair& pair) {
  for (; !pair.waiting.empty(); pair.waiting.pop_front()) {
    const ibv_send_wr& posted = pair.waiting.front().posted;
    const auto status = carry(pair, pair.waiting.front());
    if (!status)
      return;
    if (*status != IBV_WC_SUCCESS)
      pair.state = IBV_QPS_ERR;
    ++pair.unsignalled;
    if (*status == IBV_WC_SUCCESS && (posted.send_flags & IBV_SEND_SIGNALED) == 0)
      continue;
    ibv_wc done{};
    done.wr_id = posted.wr_id;
    done.status = *status;
    done.vendor_err = *status != IBV_WC_SUCCESS ? 0x81 : 0;
    done.qp_num = pair.qp_num;
    complete(pair.send_cq, done, std::exchange(pair.unsignalled, 0));
  }
}

void add_data_path(ibv_context_ops& calls) {
  calls.post_send = post_send;
  calls.post_srq_recv = post_receives;
  calls.poll_cq = poll;
  calls.req_notify_cq = [](ibv_cq* queue, int /*solicited_only*/) {
    const std::lock_guard lock{mock_verbs_mutex()};
    static_cast<completion_queue&>(*queue).is_armed = true;
    return 0;
  };
}

} // namespace troupe::test::mock
