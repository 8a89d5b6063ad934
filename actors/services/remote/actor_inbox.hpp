#pragma once

#include "actors/services/remote/proxy_table.hpp"

namespace troupe::actors {

// clang-format off
struct mail_read { protocols::peer_id id; std::uint64_t number; std::uint64_t cost; };
/// To the name service, which also gets `messages_ended`.
struct name_message_arrived { protocols::peer_id from; name_message content; protocols::traffic so_far; };
// clang-format on

/// The actor broker's way in: it decodes each message, and puts it in its recipient's mailbox or
/// does what it says.
class actor_inbox : actor_part {
public:
  actor_inbox(const service_context& transport, actor_broker* owner, handle_table& handles,
              peer_table& peers, request_table& requests, actor_outbox& outbox,
              proxy_table& proxies)
      : actor_part{transport.known}, transport_{transport}, owner_{owner}, handles_{handles},
        peers_{peers}, requests_{requests}, outbox_{outbox}, proxies_{proxies} {}

  void open(protocols::peer_id from, std::uint64_t label, std::span<const std::byte> bytes,
            std::span<seam::attachment> attachments);

  address<name_message_arrived, messages_ended> name_service;

private:
  void open_control(peer_state& peer, std::uint64_t label, const protocols::message_view& mail);
  void open_message(peer_state& peer, caf::message_id id, const protocols::message_view& mail,
                    std::span<seam::attachment> attachments);
  void open_name_message(peer_state& peer, std::uint64_t label, const protocols::message_view& mail,
                         std::span<seam::attachment> attachments);
  caf::mailbox_element_ptr unpack(std::span<const std::byte> content,
                                  std::span<seam::attachment>& attachments,
                                  seam::receipt on_read = {});
  caf::strong_actor_ptr sender_of(peer_state& peer, const protocols::message_view& mail);

  const service_context& transport_;
  actor_broker* owner_;
  handle_table& handles_;
  peer_table& peers_;
  request_table& requests_;
  actor_outbox& outbox_;
  proxy_table& proxies_;
  seam::unpacker unpacker_{known_.system};
  std::vector<caf::strong_actor_ptr> mentioned_; ///< By the message that is being opened.
};

} // namespace troupe::actors
