#pragma once

#include <deque>

#include "actors/services/remote/actor_inbox.hpp"

namespace troupe::actors {

// clang-format off
struct post_message { actor_message* mail; fault* pack_failure; };   ///< The broker frees both.

struct send_name_message { protocols::peer_id to; name_message content; };
struct open_waiting {};
struct end_visit { protocols::peer_id id; };            ///< Send what is held, and leave the link.

// clang-format on

/// Carries messages between this node's actors and its peers'. The tables, the outbox and the inbox
/// are its parts. Decoding runs users' code, so a message that arrives while no thread serves the
/// lane waits here.
class actor_broker
    : public service_actor<post_message, send_name_message, messages_sent, message_moved, link_made,
                           mail_read, start_operation, cancel, control_arrived, message_assembled,
                           open_waiting, peer_down, messages_ended, link_freed, actor_ended,
                           timeout, end_visit, drain, report_waits>,
      user_task {
public:
  using service_actor::service_actor;

  static service_traits traits(const protocols::settings& settings) {
    // The table of handles comes on top of the limit.
    return {protocol_kind::actor, protocols::attachment_context, 2 * settings.max_message_memory,
            "an actor's message is past its receiver's max_message_memory"};
  }

  /// The name service calls this before any message arrives.
  void adopt(actors::address<name_message_arrived, messages_ended> names) noexcept {
    inbox_.name_service = names;
  }

  [[gnu::noinline]] void on(post_message post);
  [[gnu::noinline]] void on(send_name_message send);
  [[gnu::noinline]] void on(message_moved moved);
  [[gnu::noinline]] void on(messages_sent sent);
  [[gnu::noinline]] void on(link_made link);
  [[gnu::noinline]] void on(mail_read read);
  [[gnu::noinline]] void on(start_operation request);
  [[gnu::noinline]] void on(cancel request);
  [[gnu::noinline]] void on(control_arrived arrived);
  [[gnu::noinline]] void on(message_assembled arrived);
  [[gnu::noinline]] void on(open_waiting request);
  [[gnu::noinline]] void on(actor_ended ended);
  [[gnu::noinline]] void on(timeout sweep);
  [[gnu::noinline]] void on(const peer_down& peer);
  [[gnu::noinline]] void on(const messages_ended& peer);
  [[gnu::noinline]] void on(link_freed link);
  [[gnu::noinline]] void on(end_visit request);
  [[gnu::noinline]] void on(drain request);
  void on(const report_waits& request);

private:
  /// What has arrived while no thread was serving the lane.
  struct waiting {
    protocols::peer_id from;
    std::variant<whole_message, shared_loss, name_message> what;
  };

  void defer_opening(waiting what);
  void run() noexcept override { home().deliver(*this, open_waiting{}); }
  void lose(peer_state& peer, const fault& why);
  void finish_closing_if_possible();

  bool is_closed_ = false;
  std::deque<waiting> waiting_;
  absl::flat_hash_map<protocols::peer_id, std::size_t> reassembling_; ///< Messages, by sender.
  std::shared_ptr<drivers::block_cache> blocks_ = std::make_shared<drivers::block_cache>();

  handle_table handles_{known_, this};
  peer_table peers_{transport_, handles_};
  request_table requests_{known_, handles_, peers_};
  actor_outbox outbox_{known_, this, handles_, peers_, requests_};
  proxy_table proxies_{transport_, this, handles_, peers_, requests_, outbox_};
  actor_inbox inbox_{transport_, this, handles_, peers_, requests_, outbox_, proxies_};
};

} // namespace troupe::actors
