#include "actors/services/remote/proxy.hpp"

#include <caf/default_attachable.hpp>
#include <caf/system_messages.hpp>
#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/services/remote/actor_broker.hpp"
#include "protocols/quantities.hpp"

namespace troupe::actors {
namespace {

using protocols::message_kind;

/// Set while this thread holds the locks of a proxy and of an actor that it links to.
constinit thread_local bool accepting_link = false;

} // namespace

proxy* proxy::of(const caf::strong_actor_ptr& handle, const environment& known) noexcept {
  auto* const found = handle != nullptr ? dynamic_cast<proxy*>(handle->get()) : nullptr;
  return found != nullptr && &found->known_ == &known ? found : nullptr;
}

seam::enqueue_result proxy::enqueue(caf::mailbox_element_ptr element, seam::context* sender) {
  if (comes_of_a_link(*element))
    return seam::enqueue_result(true);
  auto mail = make_actor_message(message_kind::message, to.through, to.number,
                                 element->mid.integer_value());
  mail->recipient = ctrl();
  mail->sender = std::move(element->sender);
  mail->exempt = seam::is_exit(*element);
  std::unique_ptr<fault> pack_failure;
  try {
    if (seam::has_stages(*element))
      throw error{errc::invalid_argument, "composed actors cannot span nodes"};
    pack_into(*mail, known_.system, element->content());
  } catch (const error& failure) {
    pack_failure =
        std::make_unique<fault>(fault{static_cast<errc>(failure.code().value()), failure.what()});
  }
  const caf::message_id id = element->mid;
  // A message that is passed on for another node must count as unread until it has left.
  if (!mail->packed.attachments.empty() || !mail->packed.handles.empty() ||
      !seam::is_of(mail->sender, known_.own_node))
    mail->element = std::move(element);

  const bool is_awaited = id.is_request() && seam::is_of(mail->sender, known_.own_node) &&
                          mail->sender->get()->getf(is_blocking_flag);
  if (id.is_request())
    known_.users.note_request();
  const std::uint32_t responses = known_.users.responses();
  if (owner_.post(post_message{mail.get(), pack_failure.get()})) [[likely]] {
    // NOLINTNEXTLINE(bugprone-unused-return-value): the actor broker has them now.
    mail.release(), pack_failure.release();
    is_awaited ? known_.users.await_response(responses) : known_.users.expect_answer();
  } else if (id.is_request()) {
    send_error(
        mail->sender, id,
        to_caf_error({errc::closed, "the request cannot be sent: this node has been closed"}),
        sender);
  }
  return seam::enqueue_result(true);
}

/// Both ends of a link learn of an exit from their own proxy. Sending this exit message would tell
/// the remote end twice.
bool proxy::comes_of_a_link(const caf::mailbox_element& element) {
  if (!seam::is_exit(element)) [[likely]]
    return false;
  if (accepting_link)
    return true;
  const caf::actor_addr& source = element.content().get_as<caf::exit_msg>(0).source;
  const auto alive = caf::actor_cast<caf::strong_actor_ptr>(source);
  return (alive == nullptr || alive->get()->getf(is_terminated_flag)) &&
         detach(caf::default_attachable::observe_token{source, caf::default_attachable::link}) != 0;
}

void proxy::accept_link(const caf::strong_actor_ptr& local) {
  accepting_link = true;
  link_to(local);
  accepting_link = false;
}

bool proxy::add_backlink(caf::abstract_actor* other) {
  const bool added = seam::proxy_base::add_backlink(other);
  if (added)
    post_link(message_kind::link, *other);
  return added;
}

bool proxy::remove_backlink(caf::abstract_actor* other) {
  const bool removed = seam::proxy_base::remove_backlink(other);
  if (removed)
    post_link(message_kind::unlink, *other);
  return removed;
}

/// CAF holds the locks of both actors, which the actor broker may need. So the broker must not run
/// inside this call.
void proxy::post_link(message_kind kind, caf::abstract_actor& other) {
  auto mail = make_actor_message(kind, to.through, to.number);
  mail->recipient = ctrl();
  mail->sender = other.ctrl();
  mail->exempt = true;

  if (!known_.home.post_for_later(*owner_.actor, post_message{mail.get(), nullptr}))
    return;
  mail.release(); // NOLINT(bugprone-unused-return-value): the actor broker has it now.
  known_.progress.request_poll();
}

void send_error(const caf::strong_actor_ptr& sender, caf::message_id id, caf::error why,
                seam::context* host) {
  if (sender != nullptr)
    seam::enqueue(*sender->get(), id.is_request() ? id.response_id() : caf::make_message_id(),
                  caf::make_message(std::move(why)), host);
}

caf::error to_caf_error(const fault& why) {
  return detail::to_caf_error(error{why.code, why.cause});
}

void pack_into(actor_message& mail, caf::actor_system& system, const seam::content& values) {
  try {
    seam::pack(system, values, mail.packed);
  } catch (const std::exception& failure) {
    throw error{errc::undecodable, failure.what()};
  }
  std::uint64_t longest = mail.packed.bytes.size();
  std::uint64_t total = longest - sizeof mail.header;
  for (const auto& each : mail.packed.attachments) {
    longest = std::max<std::uint64_t>(longest, each.bytes.size());
    total += each.bytes.size();
  }
  if (longest > protocols::max_actor_message_bytes)
    throw error{errc::limit_exceeded,
                fmt::format("it has {} bytes in one piece, and the limit is {}", longest,
                            protocols::format_size(protocols::max_actor_message_bytes))};
  mail.cost = protocols::message_cost(total);
}

} // namespace troupe::actors
