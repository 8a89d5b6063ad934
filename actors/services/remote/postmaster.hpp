#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/services/remote/correspondent.hpp"
#include "actors/services/remote/courier.hpp"
#include "actors/services/remote/proxy.hpp"
#include "protocols/report.hpp"

namespace troupe::actors {

// clang-format off
struct post_letter { letter* mail; refusal* unfit; };   ///< It owns both.
struct actor_ended { protocols::peer_id id; std::uint64_t number; caf::error reason; };
struct mail_read { protocols::peer_id id; std::uint64_t number; std::uint64_t cost; };
struct send_note { protocols::peer_id to; note content; };
struct open_waiting {};
struct end_visit { protocols::peer_id id; };            ///< Send what is held, and leave the link.
// To the registrar, which also gets `letters_ended`.
struct note_arrived { protocols::peer_id from; note content; protocols::traffic so_far; };
// clang-format on

/// Carries messages between this node's actors and its peers'. Owns the proxies, and keeps alive
/// the actors that peers have handles to.
class postmaster
    : public service_actor<post_letter, send_note, messages_sent, letter_moved, link_made,
                           mail_read, start_operation, cancel, control_arrived, parcel_arrived,
                           open_waiting, peer_down, letters_ended, link_freed, actor_ended, timeout,
                           end_visit, drain, report_waits>,
      user_task {
public:
  postmaster(caf::actor_config& config, const service_context& transport);

  static service_traits traits(const protocols::settings& settings) {
    // The table of handles comes on top of the limit.
    return {protocol_kind::actor, protocols::attachment_context, 2 * settings.max_message_memory,
            "an actor's message is past its receiver's max_message_memory"};
  }

  /// Comes before any message.
  void adopt(actors::address<note_arrived, letters_ended> registrar) noexcept {
    registrar_ = registrar;
  }
  // In postmaster_send.cpp.
  [[gnu::noinline]] void on(post_letter post);
  [[gnu::noinline]] void on(send_note send);
  [[gnu::noinline]] void on(letter_moved moved);
  [[gnu::noinline]] void on(messages_sent sent);
  [[gnu::noinline]] void on(link_made link);
  [[gnu::noinline]] void on(mail_read read);
  [[gnu::noinline]] void on(start_operation request);
  [[gnu::noinline]] void on(cancel request);

  // In postmaster_receive.cpp.
  [[gnu::noinline]] void on(control_arrived arrived);
  [[gnu::noinline]] void on(parcel_arrived arrived);
  [[gnu::noinline]] void on(open_waiting request);

  // In postmaster_handles.cpp.
  [[gnu::noinline]] void on(actor_ended ended);
  [[gnu::noinline]] void on(timeout sweep);

  // In postmaster_ending.cpp.
  [[gnu::noinline]] void on(const peer_down& peer);
  [[gnu::noinline]] void on(const letters_ended& peer);
  [[gnu::noinline]] void on(link_freed link);
  [[gnu::noinline]] void on(end_visit request);
  [[gnu::noinline]] void on(drain request);

  void on(const report_waits& request);

private:
  using request_key = std::pair<const caf::actor_control_block*, std::uint64_t>;

  /// What has arrived while no thread was serving the lane.
  struct waiting {
    protocols::peer_id from;
    std::variant<parcel, shared_loss, note> what;
  };

  struct open_request {
    protocols::peer_id to;
    caf::weak_actor_ptr sender;
    caf::message_id id;
    caf::strong_actor_ptr kept = {}; ///< Once it has been passed on.
    /// From whom to whom, for the notices that have overtaken an earlier one.
    std::vector<std::pair<protocols::peer_id, protocols::peer_id>> early_passes = {};
  };

  /// An actor of this node that some peer has a number for.
  struct own_actor {
    caf::weak_actor_ptr actor;
    std::size_t shown_to = 0;
    std::size_t pinned_by = 0;
  };

  static request_key key_of(const caf::strong_actor_ptr& requester, caf::message_id id) noexcept {
    return {requester.get(), id.request_id().integer_value()};
  }

  std::string name_of(protocols::peer_id id) const;

  // In postmaster_send.cpp.
  correspondent* find_peer(protocols::peer_id id) noexcept;
  correspondent& with(protocols::peer_id id);
  [[gnu::noinline]] correspondent& meet(protocols::peer_id id);
  [[gnu::noinline]] void refuse(letter& mail, const refusal& why);
  [[gnu::noinline]] void drop(letter& mail);
  void admit(correspondent& peer, correspondent::seen& recipient, letter_ptr mail);
  void send_held(correspondent& peer, correspondent::seen& recipient, std::uint64_t window);
  letter_ptr note_unheld(correspondent& peer, letter_ptr mail);
  void transmit(correspondent& peer, letter_ptr mail);
  void hand_to_track(const correspondent& peer, letter* mail);
  std::uint64_t note_moved(letter& mail);
  void note_left(protocols::peer_id to, std::uint64_t cost);
  void say(correspondent& peer, protocols::letter_kind kind, std::uint64_t target,
           std::uint64_t label);
  bool has_room(correspondent& peer, const broker_operation& waiter) const;
  void unqueue(correspondent& peer, std::uint64_t cost);
  void complain(const refusal& why);

  // In postmaster_receive.cpp.
  void put_aside(waiting what);
  void run() noexcept override { home().deliver(*this, open_waiting{}); }
  void open(protocols::peer_id from, std::uint64_t label, std::span<const std::byte> bytes,
            std::span<seam::attachment> attachments);
  void open_control(correspondent& peer, std::uint64_t label, const protocols::letter_view& mail);
  void open_message(correspondent& peer, caf::message_id id, const protocols::letter_view& mail,
                    std::span<seam::attachment> attachments);
  void open_note(correspondent& peer, std::uint64_t label, const protocols::letter_view& mail,
                 std::span<seam::attachment> attachments);
  caf::mailbox_element_ptr unpack(std::span<const std::byte> content,
                                  std::span<seam::attachment>& attachments,
                                  seam::receipt on_read = {});
  caf::strong_actor_ptr sender_of(correspondent& peer, const protocols::letter_view& mail);
  void break_link(correspondent& peer, std::string why);

  // In postmaster_requests.cpp.
  bool is_common(const proxy& remote);
  void track_request(correspondent& to, const letter& mail);
  void on_passed(correspondent& from, std::uint64_t requester, caf::message_id id,
                 protocols::peer_id to);
  caf::strong_actor_ptr find_requester(caf::actor_id id) const;
  void settle_debt(const caf::strong_actor_ptr& requester, caf::message_id id);
  void fail_requests(protocols::peer_id lost, const refusal& why);
  void forget_ended_requesters();
  void finish_draining_if_possible();

  // In postmaster_handles.cpp.
  bool is_own(const caf::strong_actor_ptr& actor) const noexcept;
  std::uint64_t number_of(const caf::strong_actor_ptr& actor) const noexcept;
  std::uint64_t show(correspondent& peer, const caf::strong_actor_ptr& actor);
  void list(correspondent& peer, letter& mail, const caf::strong_actor_ptr& actor);
  caf::strong_actor_ptr find(const seam::packed::mention& handle) const;
  void unpin(correspondent& peer, std::uint64_t number, std::uint64_t pins, bool forget);
  void report_end(correspondent& peer, std::uint64_t number, const caf::error& reason);
  void tidy_registry(caf::actor_id id);
  void sweep_after(std::chrono::nanoseconds delay);
  caf::strong_actor_ptr make_proxy(const caf::node_id& node, caf::actor_id id, proxy::way to);
  correspondent::seen& see(correspondent& peer, const caf::node_id& node, caf::actor_id id,
                           proxy::way to);
  caf::strong_actor_ptr receive_handle(correspondent& from, const protocols::listed_handle& handle);
  void return_pin(protocols::peer_id to, std::uint64_t number);
  void on_adopt(correspondent& peer, caf::actor_id id);
  void on_adopted(correspondent& peer, caf::actor_id id, std::uint64_t pins);
  void forget_proxy(const caf::strong_actor_ptr& handle);
  void end_proxy(correspondent& peer, std::uint64_t number, const caf::error& reason,
                 const std::shared_ptr<const refusal>& cut_off);

  // In postmaster_ending.cpp.
  void lose(protocols::peer_id id, const refusal& why);
  void send_all_held(correspondent& peer);
  void finish_closing_if_possible();

  struct link_entry {
    const route* to;
    courier* carrying;
  };

  actors::address<note_arrived, letters_ended> registrar_;
  absl::flat_hash_map<protocols::peer_id, link_entry> links_;
  absl::flat_hash_map<protocols::peer_id, std::size_t>
      with_couriers_; ///< Letters that have arrived.
  std::shared_ptr<block_cache> blocks_ = std::make_shared<block_cache>();
  seam::unpacker unpacker_;
  std::vector<std::byte> own_node_;
  absl::node_hash_map<protocols::peer_id, correspondent> peers_;
  correspondent* recent_ = nullptr;
  std::deque<waiting> waiting_;
  std::vector<caf::strong_actor_ptr> mentioned_; ///< By the letter that is being opened.

  absl::flat_hash_map<caf::actor_id, own_actor> own_;
  std::unordered_multimap<std::size_t, caf::actor_control_block*> proxies_; ///< By node and id.
  std::uint64_t proxies_made_ = 0;
  std::uint64_t proxies_until_sweep_ = 1024;
  std::optional<timers::clock::time_point> sweep_at_;

  absl::flat_hash_map<request_key, open_request> asked_; ///< Whose answers will come to this node.
  absl::flat_hash_map<request_key, protocols::peer_id> owed_; ///< To others', if it is a service.
  operation* draining_ = nullptr;
  bool refuses_requests_ = false;

  std::size_t moving_ = 0; ///< Letters that have been transmitted, and have not yet left.
  enum class stage : std::uint8_t { open, closing, closed } stage_ = stage::open;
  protocols::traffic traffic_;
  std::set<errc> complained_;
};

} // namespace troupe::actors
