#include "actors/services/remote/actor_message.hpp"

#include "drivers/memory/thread_free_list.hpp"

namespace troupe::actors {

message_ptr make_actor_message(protocols::message_kind kind, protocols::peer_id to,
                               std::uint64_t target, std::uint64_t label) {
  message_ptr made{drivers::thread_free_list<actor_message>::take()};
  made->header = {kind, protocols::sender_form::none, 0, target, 0};
  made->to = to;
  made->label = label;
  made->packed.bytes.resize(sizeof made->header);
  made->cost = 0;
  made->exempt = false;

  return made;
}

void recycle_message::operator()(actor_message* mail) const noexcept {
  constexpr std::size_t most_kept_bytes = 1024;
  mail->element.reset();
  if (mail->header.kind == protocols::message_kind::name_message)
    mail->arguments = {};
  mail->packed.attachments.clear();
  mail->packed.handles.clear();
  mail->sender.reset();
  mail->recipient.reset();
  if (mail->packed.bytes.capacity() > most_kept_bytes) [[unlikely]]
    mail->packed = {};
  drivers::thread_free_list<actor_message>::give(mail);
}

} // namespace troupe::actors
