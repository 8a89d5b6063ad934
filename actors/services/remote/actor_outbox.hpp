#pragma once

#include <set>

#include "actors/services/remote/request_table.hpp"

namespace troupe::actors {

/// The actor broker's way out. It refuses a message that would overfill its peer's queue, and holds
/// a message back while its recipient's window is full.
class actor_outbox : actor_part {
public:
  actor_outbox(const environment& known, actor_broker* owner, handle_table& handles,
               peer_table& peers, request_table& requests) noexcept
      : actor_part{known}, owner_{owner}, handles_{handles}, peers_{peers}, requests_{requests} {}

  /// With a `pack_failure`, the message is refused for that reason.
  void post(message_ptr mail, const fault* pack_failure);

  /// Throws `troupe::error` if it cannot be packed.
  void send(peer to, name_message content);

  /// Tells the peer of an actor's end, after that actor's last message.
  void report(actor_ended ended);

  void send_held(peer_state& peer, peer_state::import_entry& recipient, std::uint64_t window);
  void send_all_held(peer_state& peer);
  void drop_held(peer_state& peer, peer_state::import_entry& recipient);
  void warn_once(const fault& why);

  bool is_open() const noexcept { return is_open_; }
  void close();

private:
  [[gnu::noinline]] void refuse(actor_message& mail, const fault& why);
  [[gnu::noinline]] void drop(actor_message& mail);
  void admit(peer_state& peer, peer_state::import_entry& recipient, message_ptr mail);
  message_ptr note_unheld(peer_state& peer, message_ptr mail);

  actor_broker* owner_;
  handle_table& handles_;
  peer_table& peers_;
  request_table& requests_;
  bool is_open_ = true;
  std::set<errc> warned_;
};

} // namespace troupe::actors
