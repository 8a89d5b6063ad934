// Shows ThreadSanitizer the order that CAF 0.17 gives between threads.
//
// Debian's CAF is not instrumented, so its mailboxes and reference counts look like races. The
// functions here take the place of CAF's own at run time. They say what is ordered, and no more:
// a message after its sending, an actor's turn after its last, and a destructor after every use.

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <caf/all.hpp>
#include <caf/detail/sync_request_bouncer.hpp>
#include <caf/detail/thread_safe_actor_clock.hpp>

namespace {

/// CAF's own function of that mangled name.
template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

/// Whatever happens in one turn of an actor comes before all in the next.
class turn {
public:
  explicit turn(caf::scheduled_actor* actor) : actor_{actor} { ::__tsan_acquire(actor_); }
  turn(const turn&) = delete;
  turn& operator=(const turn&) = delete;
  ~turn() { ::__tsan_release(actor_); }

private:
  void* actor_;
};

} // namespace

namespace caf {

void ref_counted::deref() const noexcept {
  if (--rc_ == 0)
    request_deletion(true);
}

void intrusive_ptr_release_weak(actor_control_block* x) {
  if (--x->weak_refs == 0)
    x->block_dtor(x);
}

void intrusive_ptr_release(actor_control_block* x) {
  if (--x->strong_refs != 0)
    return;
  x->data_dtor(x->get());
  intrusive_ptr_release_weak(x);
}

void scheduled_actor::launch(execution_unit* eu, bool lazy, bool hide) {
  static auto* const next = original<void(scheduled_actor*, execution_unit*, bool, bool)>(
      "_ZN3caf15scheduled_actor6launchEPNS_14execution_unitEbb");
  ::__tsan_release(this);
  next(this, eu, lazy, hide);
}

bool scheduled_actor::activate(execution_unit* ctx) {
  static auto* const next = original<bool(scheduled_actor*, execution_unit*)>(
      "_ZN3caf15scheduled_actor8activateEPNS_14execution_unitE");
  const turn its{this};
  return next(this, ctx);
}

scheduled_actor::activation_result scheduled_actor::reactivate(mailbox_element& x) {
  static auto* const next = original<activation_result(scheduled_actor*, mailbox_element&)>(
      "_ZN3caf15scheduled_actor10reactivateERNS_15mailbox_elementE");
  ::__tsan_acquire(&x);
  const turn its{this};
  return next(this, x);
}

void scheduled_actor::enqueue(mailbox_element_ptr ptr, execution_unit* eu) {
  static auto* const next = original<void(scheduled_actor*, mailbox_element_ptr, execution_unit*)>(
      "_ZN3caf15scheduled_actor7enqueueESt10unique_ptrINS_15mailbox_elementENS_"
      "6detail8disposerEEPNS"
      "_14execution_unitE");
  ::__tsan_acquire(ptr.get());
  ::__tsan_release(ptr.get());
  next(this, std::move(ptr), eu);
}

void blocking_actor::enqueue(mailbox_element_ptr ptr, execution_unit* eu) {
  static auto* const next = original<void(blocking_actor*, mailbox_element_ptr, execution_unit*)>(
      "_ZN3caf14blocking_actor7enqueueESt10unique_ptrINS_15mailbox_elementENS_6detail8disposerEEPNS"
      "_14execution_unitE");
  ::__tsan_release(ptr.get());
  next(this, std::move(ptr), eu);
}

intrusive::task_result blocking_actor::mailbox_visitor::operator()(mailbox_element& x) {
  static auto* const next = original<intrusive::task_result(mailbox_visitor*, mailbox_element&)>(
      "_ZN3caf14blocking_actor15mailbox_visitorclERNS_15mailbox_elementE");
  ::__tsan_acquire(&x);
  return next(this, x);
}

/// The clock's thread enqueues the message later.
void detail::thread_safe_actor_clock::schedule_message(time_point t, strong_actor_ptr receiver,
                                                       mailbox_element_ptr content) {
  static auto* const next =
      original<void(thread_safe_actor_clock*, time_point, strong_actor_ptr, mailbox_element_ptr)>(
          "_ZN3caf6detail23thread_safe_actor_clock16schedule_messageENSt6chrono10time_pointINS2_3_"
          "V212steady_clockENS2_8durationIlSt5ratioILl1ELl1000000000EEEEEENS_13intrusive_ptrINS_"
          "19actor_control_blockEEESt10unique_ptrINS_15mailbox_elementENS0_8disposerEE");
  ::__tsan_release(content.get());
  next(this, t, std::move(receiver), std::move(content));
}

/// CAF calls this for each message that an actor leaves unread at its end.
void detail::sync_request_bouncer::operator()(const mailbox_element& e) const {
  ::__tsan_acquire(const_cast<mailbox_element*>(&e));
  (*this)(e.sender, e.mid);
}

} // namespace caf
