// Puts a profile's rules in front of the real provider's calls, by giving each object other tables.

#include <sys/eventfd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "tests/fabric/wrapper.hpp"

namespace troupe::test::fabric {
namespace {

/// What the wrapper knows of an object. Each starts as a copy of the one that it was opened from.
struct state {
  const profile* rules;
  const fid* parent = nullptr;
  bool is_dead = false;
  fid_wait* wait_set = nullptr;          ///< Of a completion queue.
  std::optional<void*> failed_send = {}; ///< Likewise: the context that it has yet to report.
  bool has_error = false;                ///< Of an event queue.
  fid* queue = nullptr;                  ///< Of an endpoint.
  fid* event_queue = nullptr;            ///< Likewise.
  const fid* bound_to = nullptr;         ///< Of a registration.
  std::uint64_t key = 0;                 ///< Likewise.
};

std::recursive_mutex mutex;
std::map<const fid*, state>& states = *new std::map<const fid*, state>;
std::atomic<fault> next_fault = fault::none;

state& state_of(const fid& object) {
  const std::lock_guard lock{mutex};
  return states.at(&object);
}

void adopt(const fid& made, const fid& parent) {
  const std::lock_guard lock{mutex};
  states[&made] = {state_of(parent).rules, &parent, state_of(parent).is_dead};
}

[[noreturn]] void break_rule(const char* what) {
  std::fprintf(stderr, "a rule of the fabric is broken: %s\n", what);
  std::abort();
}

/// The real provider's table of calls, for objects of one kind.
template <class Object, class Table>
Table original{};

/// Points `table` at a copy that `change` has edited.
template <class Object, class Table, class Change>
void patch(Table*& table, Change change) {
  static Table changed = [&] {
    Table copy = original<Object, Table> = *table;
    change(copy);
    return copy;
  }();
  table = &changed;
}

template <class Object>
int close_object(fid* object) {
  const std::lock_guard lock{mutex};
  for (const auto& [other, its] : states) {
    if (its.bound_to == object)
      return -FI_EBUSY;
    if (its.parent == object)
      break_rule("an object is closed while one of its own is open");
  }
  fid_wait* const wait_set = states.extract(object).mapped().wait_set;
  const int result = original<Object, fi_ops>.close(object);
  if (wait_set != nullptr)
    ::fi_close(&wait_set->fid);
  return result;
}

// Registrations. The real provider counts from a region's start, so a key holds that address.

constexpr std::uint64_t address_bits = (std::uint64_t{1} << 48) - 1;

int register_memory(fid* domain, const fi_mr_attr* wanted, std::uint64_t flags, fid_mr** made) {
  static std::atomic<std::uint16_t> count = 0;
  const int mode = state_of(*domain).rules->mr_mode;
  fi_mr_attr asked = *wanted;
  if ((mode & FI_MR_PROV_KEY) != 0)
    asked.requested_key =
        std::uint64_t{++count} << 48 | reinterpret_cast<std::uint64_t>(asked.mr_iov->iov_base);
  if (const int result = original<fid_domain, fi_ops_mr>.regattr(domain, &asked, flags, made))
    return result;
  fid_mr& registration = **made;
  adopt(registration.fid, *domain);
  registration.mem_desc = &registration;
  state_of(registration.fid).key = registration.key;
  if ((mode & FI_MR_ENDPOINT) != 0)
    registration.key = FI_KEY_NOTAVAIL;
  patch<fid_mr>(registration.fid.ops, [](fi_ops& calls) {
    calls.close = close_object<fid_mr>;
    calls.bind = [](fid* self, fid* endpoint, std::uint64_t) {
      const std::lock_guard lock{mutex};
      state_of(*self).bound_to = endpoint;
      return 0;
    };
    calls.control = [](fid* self, int command, void*) {
      if (command != FI_ENABLE || state_of(*self).bound_to == nullptr)
        return -FI_EINVAL;
      reinterpret_cast<fid_mr*>(self)->key = state_of(*self).key;
      return 0;
    };
  });
  return 0;
}

// Posts.

void check_post(const profile& rules, const void* descriptor, void* context) {
  if ((rules.mr_mode & FI_MR_LOCAL) != 0 && descriptor == nullptr)
    break_rule("a buffer has no registration");
  if ((rules.mode & (FI_CONTEXT | FI_CONTEXT2)) != 0)
    std::memset(context, 0xa5, rules.mode == FI_CONTEXT ? sizeof(fi_context) : sizeof(fi_context2));
}

ssize_t send_message(fid_ep* endpoint, const fi_msg* message, std::uint64_t flags) {
  const state& own = state_of(endpoint->fid);
  const std::size_t bytes = message->msg_iov->iov_len;
  check_post(*own.rules, *message->desc, message->context);
  if ((own.rules->longest_send != 0 && bytes > own.rules->longest_send) ||
      ((flags & FI_INJECT) != 0 && bytes > own.rules->inject_size))
    return -FI_EINVAL;
  if (own.is_dead)
    return 0;
  if (fault expected = fault::send; next_fault.compare_exchange_strong(expected, fault::none)) {
    state_of(*own.queue).failed_send = message->context;
    return 0;
  }
  if (fault expected = fault::internal; next_fault.compare_exchange_strong(expected, fault::none)) {
    if (own.event_queue == nullptr)
      break_rule("the provider has an error, and no event queue for it");
    state_of(*own.event_queue).has_error = true;
    return 0;
  }
  return original<fid_ep, fi_ops_msg>.sendmsg(endpoint, message, flags);
}

template <auto fi_ops_rma::*call>
ssize_t access_memory(fid_ep* endpoint, const fi_msg_rma* message, std::uint64_t flags) {
  const profile& rules = *state_of(endpoint->fid).rules;
  check_post(rules, *message->desc, message->context);
  if ((flags & FI_REMOTE_CQ_DATA) != 0 && rules.immediate == immediates::refused)
    return -FI_EBADFLAGS;
  if (rules.immediate == immediates::dropped)
    flags &= ~FI_REMOTE_CQ_DATA;
  fi_rma_iov far = *message->rma_iov;
  if ((rules.mr_mode & FI_MR_VIRT_ADDR) != 0)
    far.addr -= far.key & address_bits;
  fi_msg_rma real = *message;
  real.rma_iov = &far;
  return (original<fid_ep, fi_ops_rma>.*call)(endpoint, &real, flags);
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** made, void* context) {
  // The real provider opens each of its connections through this call too.
  if (info->ep_attr->type == FI_EP_MSG)
    return original<fid_domain, fi_ops_domain>.endpoint(domain, info, made, context);
  if (const int result =
          original<fid_domain, fi_ops_domain>.endpoint(domain, &real_info(), made, context))
    return result;
  fid_ep& endpoint = **made;
  adopt(endpoint.fid, domain->fid);
  patch<fid_ep>(endpoint.fid.ops, [](fi_ops& calls) {
    calls.close = close_object<fid_ep>;
    calls.bind = [](fid* self, fid* other, std::uint64_t flags) {
      if (other->fclass == FI_CLASS_EQ)
        return state_of(*self).event_queue = other, 0;
      if (other->fclass == FI_CLASS_CQ)
        state_of(*self).queue = other;
      return original<fid_ep, fi_ops>.bind(self, other, flags);
    };
  });
  patch<fid_ep>(endpoint.ops, [](fi_ops_ep& calls) {
    calls.getopt = [](fid* self, int level, int name, void* value, std::size_t*) {
      constexpr int max_msg_size = 12;
      const std::size_t longest = state_of(*self).rules->longest_send;
      if (level != FI_OPT_ENDPOINT || name != max_msg_size || longest == 0)
        return -FI_ENOPROTOOPT;
      *static_cast<std::size_t*>(value) = longest;
      return 0;
    };
  });
  patch<fid_ep>(endpoint.msg, [](fi_ops_msg& calls) {
    calls.sendmsg = send_message;
    calls.recv = [](fid_ep* self, void* buffer, std::size_t bytes, void* descriptor, fi_addr_t from,
                    void* its) {
      check_post(*state_of(self->fid).rules, descriptor, its);
      return original<fid_ep, fi_ops_msg>.recv(self, buffer, bytes, descriptor, from, its);
    };
    // No rule has been put in front of these.
    calls.send = nullptr;
    calls.inject = nullptr;
  });
  patch<fid_ep>(endpoint.rma, [](fi_ops_rma& calls) {
    calls.readmsg = access_memory<&fi_ops_rma::readmsg>;
    calls.writemsg = access_memory<&fi_ops_rma::writemsg>;
  });
  return 0;
}

// Queues.

constexpr int providers_code = 15;

void impose_on_completions(fid_cq& queue) {
  patch<fid_cq>(queue.fid.ops, [](fi_ops& calls) {
    calls.close = close_object<fid_cq>;
    calls.control = [](fid* self, int command, void* answer) {
      static const int never_ready = ::eventfd(0, EFD_CLOEXEC);
      const state& own = state_of(*self);
      if (own.rules->waits == waiting::never_wakes)
        return *static_cast<int*>(answer) = never_ready, 0;
      return own.wait_set != nullptr ? original<fid_cq, fi_ops>.control(self, command, answer)
                                     : -FI_ENOSYS;
    };
  });
  patch<fid_cq>(queue.ops, [](fi_ops_cq& calls) {
    calls.read = [](fid_cq* self, void* entries, std::size_t count) -> ssize_t {
      if (next_fault == fault::queue)
        return -FI_EIO;
      return state_of(self->fid).failed_send
                 ? -FI_EAVAIL
                 : original<fid_cq, fi_ops_cq>.read(self, entries, count);
    };
    calls.readerr = [](fid_cq* self, fi_cq_err_entry* entry, std::uint64_t flags) -> ssize_t {
      const auto failed = std::exchange(state_of(self->fid).failed_send, std::nullopt);
      if (!failed)
        return original<fid_cq, fi_ops_cq>.readerr(self, entry, flags);
      entry->op_context = *failed;
      entry->err = FI_EIO;
      entry->prov_errno = providers_code;
      return 1;
    };
    calls.strerror = [](fid_cq*, int code, const void*, char*, std::size_t) {
      return code == providers_code ? "the receiver does not respond" : "the socket has failed";
    };
  });
}

/// A wait set, since the real provider's `fi_trywait` may leave a queue's descriptor readable.
int open_queue(fid_domain* domain, fi_cq_attr* wanted, fid_cq** made, void* context) {
  const state& own = state_of(domain->fid);
  if (wanted->wait_obj != FI_WAIT_NONE && own.rules->waits == waiting::refused)
    return -FI_ENOSYS;
  fi_cq_attr asked = *wanted;
  asked.wait_obj = FI_WAIT_NONE;
  if (fi_wait_attr set{FI_WAIT_FD, 0};
      wanted->wait_obj != FI_WAIT_NONE && own.rules->waits == waiting::works) {
    auto* const fabric = reinterpret_cast<fid_fabric*>(const_cast<fid*>(own.parent));
    fabric->ops->wait_open(fabric, &set, &asked.wait_set);
    asked.wait_obj = FI_WAIT_SET;
  }
  if (const int result = original<fid_domain, fi_ops_domain>.cq_open(domain, &asked, made, context))
    return result;
  adopt((*made)->fid, domain->fid);
  state_of((*made)->fid).wait_set = asked.wait_set;
  impose_on_completions(**made);
  return 0;
}

int open_event_queue(fid_fabric* fabric, fi_eq_attr* wanted, fid_eq** made, void* context) {
  if (!state_of(fabric->fid).rules->aborts_without_event_queue)
    return -FI_ENOSYS;
  if (const int result = original<fid_fabric, fi_ops_fabric>.eq_open(fabric, wanted, made, context))
    return result;
  adopt((*made)->fid, fabric->fid);
  patch<fid_eq>((*made)->fid.ops, [](fi_ops& calls) { calls.close = close_object<fid_eq>; });
  patch<fid_eq>((*made)->ops, [](fi_ops_eq& calls) {
    calls.read = [](fid_eq* self, std::uint32_t*, void*, std::size_t, std::uint64_t) -> ssize_t {
      return state_of(self->fid).has_error ? -FI_EAVAIL : -FI_EAGAIN;
    };
    calls.readerr = [](fid_eq* self, fi_eq_err_entry* entry, std::uint64_t) -> ssize_t {
      state_of(self->fid).has_error = false;
      entry->err = FI_EIO;
      entry->prov_errno = providers_code;
      return sizeof *entry;
    };
    calls.strerror = [](fid_eq*, int, const void*, char*, std::size_t) {
      return "a packet of the provider's own is invalid";
    };
  });
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** made, void* context) {
  if (condition_of(*info) == 'u')
    return -FI_ENODEV;
  if (const int result =
          original<fid_fabric, fi_ops_fabric>.domain(fabric, &real_info(), made, context))
    return result;
  fid_domain& domain = **made;
  adopt(domain.fid, fabric->fid);
  state_of(domain.fid).is_dead = condition_of(*info) == 'd';
  patch<fid_domain>(domain.fid.ops, [](fi_ops& calls) { calls.close = close_object<fid_domain>; });
  patch<fid_domain>(domain.mr, [](fi_ops_mr& calls) { calls.regattr = register_memory; });
  patch<fid_domain>(domain.ops, [](fi_ops_domain& calls) {
    calls.endpoint = open_endpoint;
    calls.cq_open = open_queue;
  });
  return 0;
}

int try_wait(fid_fabric* /*fabric*/, fid** queues, int /*count*/) {
  const state& own = state_of(**queues);
  if (own.wait_set == nullptr)
    return own.rules->waits == waiting::never_wakes ? 0 : -FI_ENOSYS;
  return own.wait_set->ops->wait(own.wait_set, 0) == -FI_ETIMEDOUT ? 0 : -FI_EAGAIN;
}

} // namespace

void impose(fid_fabric& fabric, const profile& rules) {
  const std::lock_guard lock{mutex};
  states[&fabric.fid] = {&rules};
  patch<fid_fabric>(fabric.fid.ops, [](fi_ops& calls) { calls.close = close_object<fid_fabric>; });
  patch<fid_fabric>(fabric.ops, [](fi_ops_fabric& calls) {
    calls.domain = open_domain;
    calls.eq_open = open_event_queue;
    calls.trywait = try_wait;
  });
}

} // namespace troupe::test::fabric

void test_fabric_inject(troupe::test::fabric::fault next) {
  troupe::test::fabric::next_fault = next;
}
