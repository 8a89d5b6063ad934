// Each thread keeps the letters that it has freed, with their memory for bytes.

#include "actors/remote/letter.hpp"

namespace troupe::actors {
namespace {

constexpr std::size_t most_spare = 256;
constexpr std::size_t most_kept_bytes = 1024;

/// Plain data, so that reaching it needs no check for construction, and is safe as a thread ends.
struct spare_letters {
  letter* first;
  std::size_t room;
  bool opened;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local spare_letters spare{};

[[gnu::noinline]] letter* new_letter() {
  struct keeper {
    ~keeper() {
      for (spare.room = 0; spare.first != nullptr;)
        delete std::exchange(spare.first, spare.first->next);
    }
  };
  if (!std::exchange(spare.opened, true)) {
    thread_local const keeper until_exit;
    spare.room = most_spare;
  }
  return new letter;
}

} // namespace

letter_ptr make_letter(protocols::letter_kind kind, protocols::peer_id to, std::uint64_t target,
                       std::uint64_t label) {
  letter_ptr made{spare.first};
  if (made != nullptr) [[likely]] {
    spare.first = made->next;
    ++spare.room;
  } else {
    made.reset(new_letter());
  }
  made->header = {kind, protocols::sender_form::none, 0, target, 0};
  made->to = to;
  made->label = label;
  made->packed.bytes.resize(sizeof made->header);
  made->cost = 0;
  made->exempt = false;
  made->next = nullptr;
  return made;
}

void recycle_letter::operator()(letter* mail) const noexcept {
  // Any of these may end an actor, which may send, so the shelf is looked at afterwards.
  mail->element.reset();
  if (mail->header.kind == protocols::letter_kind::note)
    mail->arguments = {};
  mail->packed.attachments.clear();
  mail->packed.handles.clear();
  mail->sender.reset();
  mail->recipient.reset();
  if (spare.room == 0 || mail->packed.bytes.capacity() > most_kept_bytes) [[unlikely]]
    return std::default_delete<letter>{}(mail);
  mail->next = std::exchange(spare.first, mail);
  --spare.room;
}

} // namespace troupe::actors
