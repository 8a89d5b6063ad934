#include "actors/services/remote/letter.hpp"

#include "actors/runtime/spares.hpp"

namespace troupe::actors {

letter_ptr make_letter(protocols::letter_kind kind, protocols::peer_id to, std::uint64_t target,
                       std::uint64_t label) {
  letter_ptr made{spares<letter>::take()};
  made->header = {kind, protocols::sender_form::none, 0, target, 0};
  made->to = to;
  made->label = label;
  made->packed.bytes.resize(sizeof made->header);
  made->cost = 0;
  made->exempt = false;

  return made;
}

void recycle_letter::operator()(letter* mail) const noexcept {
  constexpr std::size_t most_kept_bytes = 1024;
  mail->element.reset();
  if (mail->header.kind == protocols::letter_kind::note)
    mail->arguments = {};
  mail->packed.attachments.clear();
  mail->packed.handles.clear();
  mail->sender.reset();
  mail->recipient.reset();
  if (mail->packed.bytes.capacity() > most_kept_bytes) [[unlikely]]
    mail->packed = {};
  spares<letter>::give(mail);
}

} // namespace troupe::actors
