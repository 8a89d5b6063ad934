// The calls of the mock of libibverbs that make, change and destroy its objects.

#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>

#include "tests/support/mock_verbs_queues.hpp"

// The header hides these behind macros.
#undef ibv_query_port
#undef ibv_get_device_list

using namespace troupe::test;

verbs_world& troupe::test::mock_verbs() {
  static verbs_world world;
  return world;
}

std::recursive_mutex& troupe::test::mock_verbs_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

void troupe::test::raise_verbs_event(ibv_event_type kind) {
  const std::lock_guard lock{mock_verbs_mutex()};
  if (kind != IBV_EVENT_QP_FATAL)
    for (mock::device_context* const each : mock::live().contexts)
      mock::raise(*each, {{.port_num = 1}, kind});
  else
    for (const auto& [number, pair] : mock::live().pairs)
      mock::raise(mock::context_of(pair->context), {{.qp = pair}, kind});
}

namespace {

using mock::refuse;

constexpr int most_reads = 16;
constexpr std::uint32_t most_inline = 256;

struct listed_device : ibv_device {
  mock_port* port;
};

std::unique_lock<std::recursive_mutex> enter() {
  return std::unique_lock{mock_verbs_mutex()};
}

template <class Object>
Object* make_in(ibv_context* context) {
  auto* const made = new Object{};
  made->context = context;
  return made;
}

template <class Object>
int destroy(Object* made) {
  delete made;
  return 0;
}

template <class Queue>
int destroy_unused(Queue* queue) {
  const auto lock = enter();
  return queue->users != 0 ? refuse("a queue was destroyed before its pairs", EBUSY)
                           : destroy(queue);
}

void add_extensions(verbs_context& made) {
  made.query_device_ex = [](ibv_context*, const ibv_query_device_ex_input*,
                            ibv_device_attr_ex* device, std::size_t) {
    *device = {};
    ibv_device_attr& most = device->orig_attr;
    most.phys_port_cnt = 1;
    most.max_cqe = most.max_srq_wr = most.max_qp_wr = 1 << 20;
    most.max_qp_rd_atom = most.max_qp_init_rd_atom = most_reads;
    device->odp_caps = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT, {~0U, 0, 0}};
    return 0;
  };
  made.query_port = [](ibv_context* context, std::uint8_t, ibv_port_attr* port, std::size_t) {
    const auto lock = enter();
    const mock_port& own = *mock::context_of(context).port;
    *port = {};
    port->state = own.state;
    port->active_mtu = IBV_MTU_4096;
    port->gid_tbl_len = 4;
    port->pkey_tbl_len = static_cast<std::uint16_t>(own.partitions.size());
    port->lid = mock::lid_of(own);
    port->flags = own.flags;
    port->max_msg_sz = 1 << 30;
    port->active_width = 2;
    port->active_speed = 32;
    return 0;
  };
  made.alloc_td = [](ibv_context* context, ibv_td_init_attr*) {
    const auto lock = enter();
    ++mock_verbs().thread_domains;
    return make_in<ibv_td>(context);
  };
  made.dealloc_td = destroy<ibv_td>;
  made.alloc_parent_domain = [](ibv_context* context, ibv_parent_domain_init_attr*) {
    return make_in<ibv_pd>(context);
  };
  made.advise_mr = [](ibv_pd*, ibv_advise_mr_advice advice, std::uint32_t, ibv_sge*,
                      std::uint32_t) {
    mock_verbs().advice.push_back(advice);
    return 0;
  };
}

/// What ibv_modify_qp(3) requires for a reliable connection to reach `state`. Nothing more may be
/// set.
int attributes_for(ibv_qp_state state) {
  if (state == IBV_QPS_INIT)
    return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  if (state == IBV_QPS_RTR)
    return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  return state == IBV_QPS_RTS ? IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                    IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT
                              : IBV_QP_STATE;
}

int check_change(const mock::queue_pair& pair, const ibv_qp_attr& next, int changed) {
  const mock_port& port = *mock::context_of(pair.context).port;
  if (changed != attributes_for(next.qp_state) ||
      (next.qp_state != IBV_QPS_ERR && next.qp_state != pair.state + 1))
    return refuse("a queue pair cannot make that transition");
  if (next.qp_state == IBV_QPS_INIT &&
      (next.port_num != 1 || next.pkey_index >= port.partitions.size()))
    return refuse("there is no such port or partition");
  if (next.max_dest_rd_atomic > most_reads || next.max_rd_atomic > most_reads ||
      next.ah_attr.sl > 15)
    return refuse("an attribute is out of range");
  if (next.qp_state == IBV_QPS_RTR && (port.flags & IBV_QPF_GRH_REQUIRED) != 0 &&
      next.ah_attr.is_global == 0)
    return refuse("the port needs a global route header");
  return 0;
}

ibv_mr* add_region(ibv_pd* domain, std::uint64_t address, std::size_t bytes, unsigned access) {
  if ((access & IBV_ACCESS_REMOTE_WRITE) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0)
    return refuse("remote writes need local ones"), nullptr;
  auto* const made = make_in<mock::memory_region>(domain->context);
  made->length = bytes;
  made->address = address;
  made->access = access;
  mock::live().regions[made->lkey = made->rkey = ++mock::live().last_key] = made;
  ++mock_verbs().live_registrations;
  return made;
}

/// The kernel could not pin a device's addresses.
bool is_host_memory(void* address) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{address, 1};
  return ::process_vm_readv(::getpid(), &to, 1, &from, 1, 0) == 1;
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  const auto lock = enter();
  static std::array<listed_device, 32> devices{};
  static std::array<ibv_device*, devices.size() + 1> list{};
  *count = 0;
  for (std::size_t index = 0; mock_port & each : mock_verbs().ports) {
    devices.at(index).port = &each;
    list.at(index) = &devices.at(index);
    *count = static_cast<int>(++index);
  }
  return list.data();
}

const char* ibv_get_device_name(ibv_device* device) {
  return static_cast<listed_device*>(device)->port->name.c_str();
}

ibv_context* ibv_open_device(ibv_device* device) {
  const auto lock = enter();
  auto* const made = new mock::device_context{};
  made->port = static_cast<listed_device*>(device)->port;
  made->sz = sizeof(verbs_context);
  made->context.abi_compat = __VERBS_ABI_IS_EXTENDED; // NOLINT(performance-no-int-to-ptr)
  made->context.async_fd = ::eventfd(0, EFD_SEMAPHORE);
  add_extensions(*made);
  mock::add_data_path(made->context.ops);
  mock::live().contexts.insert(made);
  return &made->context;
}

int ibv_close_device(ibv_context* context) {
  const auto lock = enter();
  ::close(context->async_fd);
  mock::live().contexts.erase(&mock::context_of(context));
  return destroy(&mock::context_of(context));
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const auto lock = enter();
  mock::device_context& own = mock::context_of(context);
  for (eventfd_t one = 0; ::eventfd_read(context->async_fd, &one) == 0;) {
    if (own.events.empty())
      continue;
    *event = own.events.front();
    own.events.pop_front();
    own.unacknowledged += event->event_type == IBV_EVENT_QP_FATAL ? 1 : 0;
    return 0;
  }
  return -1;
}

void ibv_ack_async_event(ibv_async_event* event) {
  const auto lock = enter();
  if (event->event_type == IBV_EVENT_QP_FATAL)
    --mock::context_of(event->element.qp->context).unacknowledged;
}

// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier,readability-identifier-naming)
int _ibv_query_gid_ex(ibv_context*, std::uint32_t, std::uint32_t index, ibv_gid_entry* entry,
                      std::uint32_t, std::size_t) {
  *entry = {{}, index, 1, IBV_GID_TYPE_IB, 0};
  return 0;
}

int ibv_query_pkey(ibv_context* context, std::uint8_t, int index, __be16* key) {
  *key = htobe16(mock::context_of(context).port->partitions.at(static_cast<std::size_t>(index)));
  return 0;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return new ibv_comp_channel{context, ::eventfd(0, 0), 0};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  ::close(channel->fd);
  return destroy(channel);
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void**) {
  static ibv_cq any{};
  eventfd_t count = 0;
  if (::eventfd_read(channel->fd, &count) != 0)
    return -1;
  *queue = &any;
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int depth, void*, ibv_comp_channel* channel, int) {
  const auto lock = enter();
  auto* const queue = make_in<mock::completion_queue>(context);
  queue->cqe = mock_verbs().queue_depths.emplace_back(depth);
  queue->channel = channel;
  return queue;
}

ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  const auto lock = enter();
  auto* const queue = make_in<mock::receive_queue>(domain->context);
  queue->pd = domain;
  queue->depth = mock_verbs().receive_depths.emplace_back(wanted->attr.max_wr);
  return queue;
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  const auto lock = enter();
  if (wanted->cap.max_inline_data > most_inline)
    return errno = EINVAL, nullptr;
  auto* const pair = make_in<mock::queue_pair>(domain->context);
  pair->pd = domain;
  pair->limits = mock_verbs().pairs.emplace_back(wanted->cap);
  pair->qp_num = static_cast<std::uint32_t>(mock_verbs().pairs.size());
  pair->send_cq = pair->recv_cq = wanted->send_cq;
  pair->srq = wanted->srq;
  ++static_cast<mock::completion_queue*>(pair->send_cq)->users;
  ++static_cast<mock::receive_queue*>(pair->srq)->users;
  return mock::live().pairs[pair->qp_num] = pair;
}

int ibv_modify_qp(ibv_qp* in, ibv_qp_attr* next, int changed) {
  const auto lock = enter();
  auto& pair = static_cast<mock::queue_pair&>(*in);
  if (const int refusal = check_change(pair, *next, changed))
    return refusal;
  pair.state = next->qp_state;
  if (pair.state == IBV_QPS_INIT)
    mock_verbs().partition_indexes.push_back(next->pkey_index);
  if (pair.state == IBV_QPS_RTR) {
    pair.partner = next->dest_qp_num;
    pair.partner_lid = mock_verbs().paths.emplace_back(next->ah_attr).dlid;
  }
  mock::work_off(pair);
  return 0;
}

int ibv_destroy_qp(ibv_qp* in) {
  const auto lock = enter();
  mock::device_context& own = mock::context_of(in->context);
  if (own.unacknowledged != 0)
    refuse("destroying a queue pair would wait for ever for an event's acknowledgement");
  std::erase_if(own.events, [&](const ibv_async_event& each) {
    return each.event_type == IBV_EVENT_QP_FATAL && each.element.qp == in;
  });
  --static_cast<mock::completion_queue*>(in->send_cq)->users;
  --static_cast<mock::receive_queue*>(in->srq)->users;
  mock::live().pairs.erase(in->qp_num);
  return destroy(static_cast<mock::queue_pair*>(in));
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, std::size_t bytes, std::uint64_t address,
                         unsigned access) {
  const auto lock = enter();
  if ((access & IBV_ACCESS_ON_DEMAND) == 0 && !mock_verbs().has_peer_memory &&
      !is_host_memory(start))
    return errno = EFAULT, nullptr;
  mock_verbs().registrations.push_back({address, bytes, access});
  return add_region(domain, address, bytes, access);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, std::uint64_t offset, std::size_t bytes,
                          std::uint64_t address, int file, int access) {
  const auto lock = enter();
  if (!mock_verbs().knows_dma_bufs || file < 0)
    return errno = mock_verbs().knows_dma_bufs ? EBADF : EOPNOTSUPP, nullptr;
  mock_verbs().dma_buf_offsets.push_back(offset);
  if (mock_verbs().dma_buf_error != 0)
    return errno = mock_verbs().dma_buf_error, nullptr;
  return add_region(domain, address, bytes, static_cast<unsigned>(access));
}

int ibv_dereg_mr(ibv_mr* region) {
  const auto lock = enter();
  mock::live().regions.erase(region->lkey);
  --mock_verbs().live_registrations;
  return destroy(static_cast<mock::memory_region*>(region));
}

int ibv_fork_init() {
  const auto lock = enter();
  mock_verbs().forking = IBV_FORK_ENABLED;
  return 0;
}

// clang-format off
ibv_fork_status ibv_is_fork_initialized() { return enter(), mock_verbs().forking; }
void ibv_free_device_list(ibv_device**) {}
void ibv_ack_cq_events(ibv_cq*, unsigned) {}
ibv_pd* ibv_alloc_pd(ibv_context* context) { return make_in<ibv_pd>(context); }
int ibv_dealloc_pd(ibv_pd* domain) { return destroy(domain); }
int ibv_destroy_cq(ibv_cq* queue) { return destroy_unused(static_cast<mock::completion_queue*>(queue)); }
int ibv_destroy_srq(ibv_srq* queue) { return destroy_unused(static_cast<mock::receive_queue*>(queue)); }
// clang-format on
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
