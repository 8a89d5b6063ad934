#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/services/remote/peer_state.hpp"
#include "actors/services/remote/proxy.hpp"
#include "actors/services/remote/reassembler.hpp"
#include "actors/services/remote/request_table.hpp"
#include "protocols/report.hpp"

namespace troupe::actors {

// clang-format off
struct post_message { actor_message* mail; fault* unfit; };   ///< It owns both.
struct actor_ended { protocols::peer_id id; std::uint64_t number; caf::error reason; };
struct mail_read { protocols::peer_id id; std::uint64_t number; std::uint64_t cost; };
struct send_name_message { protocols::peer_id to; name_message content; };
struct open_waiting {};
struct end_visit { protocols::peer_id id; };            ///< Send what is held, and leave the link.
// To the name service, which also gets `messages_ended`.
struct name_message_arrived { protocols::peer_id from; name_message content; protocols::traffic so_far; };
// clang-format on

/// Carries messages between this node's actors and its peers'. Owns the proxies, and keeps alive
/// the actors that peers have handles to.
class actor_broker
    : public service_actor<post_message, send_name_message, messages_sent, message_moved, link_made,
                           mail_read, start_operation, cancel, control_arrived, message_assembled,
                           open_waiting, peer_down, messages_ended, link_freed, actor_ended,
                           timeout, end_visit, drain, report_waits>,
      user_task {
public:
  actor_broker(caf::actor_config& config, const service_context& transport);

  static service_traits traits(const protocols::settings& settings) {
    // The table of handles comes on top of the limit.
    return {protocol_kind::actor, protocols::attachment_context, 2 * settings.max_message_memory,
            "an actor's message is past its receiver's max_message_memory"};
  }

  /// Comes before any message.
  void adopt(actors::address<name_message_arrived, messages_ended> names) noexcept {
    name_service_ = names;
  }

  // In actor_broker_send.cpp.
  [[gnu::noinline]] void on(post_message post);
  [[gnu::noinline]] void on(send_name_message send);
  [[gnu::noinline]] void on(message_moved moved);
  [[gnu::noinline]] void on(messages_sent sent);
  [[gnu::noinline]] void on(link_made link);
  [[gnu::noinline]] void on(mail_read read);
  [[gnu::noinline]] void on(start_operation request);
  [[gnu::noinline]] void on(cancel request);

  // In actor_broker_receive.cpp.
  [[gnu::noinline]] void on(control_arrived arrived);
  [[gnu::noinline]] void on(message_assembled arrived);
  [[gnu::noinline]] void on(open_waiting request);

  // In actor_broker_handles.cpp.
  [[gnu::noinline]] void on(actor_ended ended);
  [[gnu::noinline]] void on(timeout sweep);

  // In actor_broker_ending.cpp.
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

  /// An actor of this node that some peer has a number for.
  struct own_actor {
    caf::weak_actor_ptr actor;
    std::size_t shown_to = 0;
    std::size_t pinned_by = 0;
  };

  std::string name_of(protocols::peer_id id) const;

  // In actor_broker_send.cpp.
  peer_state* find_peer(protocols::peer_id id) noexcept;
  peer_state& with(protocols::peer_id id);
  [[gnu::noinline]] peer_state& meet(protocols::peer_id id);
  [[gnu::noinline]] void refuse(actor_message& mail, const fault& why);
  [[gnu::noinline]] void drop(actor_message& mail);
  void admit(peer_state& peer, peer_state::seen& recipient, message_ptr mail);
  void send_held(peer_state& peer, peer_state::seen& recipient, std::uint64_t window);
  message_ptr note_unheld(peer_state& peer, message_ptr mail);
  void transmit(peer_state& peer, message_ptr mail);
  void hand_to_track(const peer_state& peer, actor_message* mail);
  std::uint64_t note_moved(actor_message& mail);
  void note_left(protocols::peer_id to, std::uint64_t cost);
  void say(peer_state& peer, protocols::message_kind kind, std::uint64_t target,
           std::uint64_t label);
  bool has_room(peer_state& peer, const broker_operation& waiter) const;
  void unqueue(peer_state& peer, std::uint64_t cost);
  void complain(const fault& why);

  // In actor_broker_receive.cpp.
  void put_aside(waiting what);
  void run() noexcept override { home().deliver(*this, open_waiting{}); }
  void open(protocols::peer_id from, std::uint64_t label, std::span<const std::byte> bytes,
            std::span<seam::attachment> attachments);
  void open_control(peer_state& peer, std::uint64_t label, const protocols::message_view& mail);
  void open_message(peer_state& peer, caf::message_id id, const protocols::message_view& mail,
                    std::span<seam::attachment> attachments);
  void open_name_message(peer_state& peer, std::uint64_t label, const protocols::message_view& mail,
                         std::span<seam::attachment> attachments);
  caf::mailbox_element_ptr unpack(std::span<const std::byte> content,
                                  std::span<seam::attachment>& attachments,
                                  seam::receipt on_read = {});
  caf::strong_actor_ptr sender_of(peer_state& peer, const protocols::message_view& mail);
  void break_link(peer_state& peer, std::string why);

  // In actor_broker_requests.cpp.
  bool is_common(const proxy& remote);
  void track_request(peer_state& to, const actor_message& mail);
  void on_passed(peer_state& from, std::uint64_t requester, caf::message_id id,
                 protocols::peer_id to);

  void settle_debt(const caf::strong_actor_ptr& requester, caf::message_id id);
  void fail_requests(protocols::peer_id lost, const fault& why);

  void finish_draining_if_possible();

  // In actor_broker_handles.cpp.
  bool is_own(const caf::strong_actor_ptr& actor) const noexcept;
  std::uint64_t number_of(const caf::strong_actor_ptr& actor) const noexcept;
  std::uint64_t show(peer_state& peer, const caf::strong_actor_ptr& actor);
  void list(peer_state& peer, actor_message& mail, const caf::strong_actor_ptr& actor);
  caf::strong_actor_ptr find(const seam::packed::mention& handle) const;
  void unpin(peer_state& peer, std::uint64_t number, std::uint64_t pins, bool forget);
  void report_end(peer_state& peer, std::uint64_t number, const caf::error& reason);
  void tidy_registry(caf::actor_id id);
  void sweep_after(std::chrono::nanoseconds delay);
  caf::strong_actor_ptr make_proxy(const caf::node_id& node, caf::actor_id id, proxy::way to);
  peer_state::seen& see(peer_state& peer, const caf::node_id& node, caf::actor_id id,
                        proxy::way to);
  caf::strong_actor_ptr receive_handle(peer_state& from, const protocols::listed_handle& handle);
  void return_pin(protocols::peer_id to, std::uint64_t number);
  void on_adopt(peer_state& peer, caf::actor_id id);
  void on_adopted(peer_state& peer, caf::actor_id id, std::uint64_t pins);
  void forget_proxy(const caf::strong_actor_ptr& handle);
  void end_proxy(peer_state& peer, std::uint64_t number, const caf::error& reason,
                 const std::shared_ptr<const fault>& cut_off);

  // In actor_broker_ending.cpp.
  void lose(protocols::peer_id id, const fault& why);
  void send_all_held(peer_state& peer);
  void finish_closing_if_possible();

  struct link_entry {
    const route* to;
    actors::reassembler* reassembler;
  };

  actors::address<name_message_arrived, messages_ended> name_service_;
  absl::flat_hash_map<protocols::peer_id, link_entry> links_;
  absl::flat_hash_map<protocols::peer_id, std::size_t> reassembling_; ///< Messages, by sender.
  std::shared_ptr<block_cache> blocks_ = std::make_shared<block_cache>();
  seam::unpacker unpacker_;
  std::vector<std::byte> own_node_;
  absl::node_hash_map<protocols::peer_id, peer_state> peers_;
  peer_state* recent_ = nullptr;
  std::deque<waiting> waiting_;
  std::vector<caf::strong_actor_ptr> mentioned_; ///< By the actor message that is being opened.

  absl::flat_hash_map<caf::actor_id, own_actor> own_;
  std::unordered_multimap<std::size_t, caf::actor_control_block*> proxies_; ///< By node and id.
  std::uint64_t proxies_made_ = 0;
  std::uint64_t proxies_until_sweep_ = 1024;
  std::optional<timers::clock::time_point> sweep_at_;

  request_table requests_;
  operation* draining_ = nullptr;
  bool refuses_requests_ = false;

  std::size_t moving_ = 0; ///< Actor messages that have been transmitted, and have not yet left.
  enum class stage : std::uint8_t { open, closing, closed } stage_ = stage::open;
  protocols::traffic traffic_;
  std::set<errc> complained_;
};

} // namespace troupe::actors
