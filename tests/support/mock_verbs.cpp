#include "tests/support/mock_verbs.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

// The header hides these behind macros.
#undef ibv_query_port
#undef ibv_get_device_list

troupe::test::verbs_requests& troupe::test::verbs_asked() {
  static verbs_requests requests;
  return requests;
}

namespace {

using troupe::test::verbs_asked;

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

verbs_context make_context() {
  verbs_context made{};
  made.sz = sizeof made;
  made.context.abi_compat = __VERBS_ABI_IS_EXTENDED; // NOLINT(performance-no-int-to-ptr)
  made.query_device_ex = [](ibv_context*, const ibv_query_device_ex_input*,
                            ibv_device_attr_ex* device, std::size_t) {
    *device = {};
    ibv_device_attr& most = device->orig_attr;
    most.phys_port_cnt = 1;
    most.max_cqe = most.max_srq_wr = most.max_qp_wr = 1 << 20;
    most.max_qp_rd_atom = most.max_qp_init_rd_atom = 16;
    device->odp_caps = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT, {~0U, 0, 0}};
    return 0;
  };
  made.query_port = [](ibv_context*, std::uint8_t, ibv_port_attr* port, std::size_t) {
    *port = {};
    port->state = IBV_PORT_ACTIVE;
    port->active_mtu = IBV_MTU_4096;
    port->gid_tbl_len = 4;
    port->max_msg_sz = 1 << 30;
    port->active_width = port->active_speed = 2;
    return 0;
  };
  made.alloc_td = [](ibv_context* context, ibv_td_init_attr*) {
    ++verbs_asked().thread_domains;
    return make_in<ibv_td>(context);
  };
  made.dealloc_td = destroy<ibv_td>;
  made.alloc_parent_domain = [](ibv_context* context, ibv_parent_domain_init_attr*) {
    return make_in<ibv_pd>(context);
  };
  made.advise_mr = [](ibv_pd*, ibv_advise_mr_advice advice, std::uint32_t, ibv_sge*,
                      std::uint32_t) {
    verbs_asked().advice.push_back(advice);
    return 0;
  };
  made.context.ops.post_srq_recv = [](ibv_srq*, ibv_recv_wr*, ibv_recv_wr**) { return 0; };
  made.context.ops.poll_cq = [](ibv_cq*, int, ibv_wc*) { return 0; };
  made.context.ops.post_send = [](ibv_qp* pair, ibv_send_wr*, ibv_send_wr**) {
    verbs_asked().posted_to.push_back(pair->qp_num);
    return 0;
  };
  return made;
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  static ibv_device device{};
  static std::array<ibv_device*, 2> list{&device};
  *count = 1;
  return list.data();
}

ibv_context* ibv_open_device(ibv_device*) {
  static verbs_context opened = make_context();
  return &opened.context;
}

// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier,readability-identifier-naming)
int _ibv_query_gid_ex(ibv_context*, std::uint32_t, std::uint32_t index, ibv_gid_entry* entry,
                      std::uint32_t, std::size_t) {
  *entry = {{}, index, 1, IBV_GID_TYPE_IB, 0};
  return 0;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return new ibv_comp_channel{context, ::eventfd(0, 0), 0};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  ::close(channel->fd);
  return destroy(channel);
}

ibv_cq* ibv_create_cq(ibv_context* context, int depth, void*, ibv_comp_channel*, int) {
  auto* const queue = make_in<ibv_cq>(context);
  queue->cqe = verbs_asked().queue_depths.emplace_back(depth);
  return queue;
}

ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  verbs_asked().receive_depths.push_back(wanted->attr.max_wr);
  return make_in<ibv_srq>(domain->context);
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  verbs_asked().pairs.push_back(wanted->cap);
  auto* const pair = make_in<ibv_qp>(domain->context);
  pair->qp_num = static_cast<std::uint32_t>(verbs_asked().pairs.size());
  return pair;
}

int ibv_modify_qp(ibv_qp*, ibv_qp_attr* next, int changed) {
  if ((changed & IBV_QP_AV) != 0)
    verbs_asked().paths.push_back(next->ah_attr);
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void*, std::size_t bytes, std::uint64_t address,
                         unsigned access) {
  verbs_asked().registrations.push_back({address, bytes, access});
  return make_in<ibv_mr>(domain->context);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, std::uint64_t offset, std::size_t, std::uint64_t, int,
                          int) {
  verbs_asked().dma_buf_offsets.push_back(offset);
  return verbs_asked().refuses_dma_bufs ? nullptr : make_in<ibv_mr>(domain->context);
}

// clang-format off
void ibv_free_device_list(ibv_device**) {}
const char* ibv_get_device_name(ibv_device*) { return "mock0"; }
int ibv_close_device(ibv_context*) { return 0; }
ibv_pd* ibv_alloc_pd(ibv_context* context) { return make_in<ibv_pd>(context); }
int ibv_get_cq_event(ibv_comp_channel*, ibv_cq**, void**) { return -1; }
int ibv_dealloc_pd(ibv_pd* domain) { return destroy(domain); }
int ibv_destroy_cq(ibv_cq* queue) { return destroy(queue); }
int ibv_destroy_srq(ibv_srq* queue) { return destroy(queue); }
int ibv_destroy_qp(ibv_qp* pair) { return destroy(pair); }
int ibv_dereg_mr(ibv_mr* registration) { return destroy(registration); }
// clang-format on
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
