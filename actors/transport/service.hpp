// The interface between the transport and a service. docs/architecture.md walks through its use.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "actors/transport/completion.hpp"
#include "actors/transport/lane_actor.hpp"
#include "actors/transport/stall_report.hpp"
#include "actors/transport/transfer.hpp"
#include "protocols/codec.hpp"

namespace troupe::actors {

using protocols::service_id;

// What a service is told. It lists those that it wants, and the others are dropped. Besides, it
// gets `start_operation` and `cancel` for its operations, `transfer_done`, `timeout`, and from
// messages.hpp `peer_down`, `group_revoked`, `report_waits`, `collect_counters` and `room_made`.
// clang-format off
/// The body is valid only in the handler. It starts with the header, if one was sent.
struct control_arrived { const route* from; control_words words; std::span<const std::byte> body; };
/// It has come just before a tagged message of the service, which was sent `headed`.
struct head_arrived { const route* from; protocols::message_head head; };

// The life of a link, in order. It may skip `peer_up`, and `peer_down` comes before the last.
struct link_made { const route* to; };         ///< The route is valid until `link_freed`.
struct peer_up { const link_rails* link; };    ///< Its rails have been chosen.
struct peer_closing { protocols::peer_id id; }; ///< It only waits for its messages to be received.
struct link_ending { link_id link; };          ///< Its drivers must be given no more work.
struct link_freed { protocols::peer_id id; link_id link; };

// Closing.
struct node_closing {};                        ///< To all services at once.
struct drain {};                               ///< To each in turn. Answer `report_drained`.
struct drain_link { const route* to; };        ///< Then for each link. Answer the peer `flushed`.

// For a service whose offers match users' receives; see `protocols::offer`.
struct offer_arrived { const route* from; std::span<const std::byte> body; };
struct claim_offer { operation* op; };         ///< The receive has the offer as its RTS.

// Each of the next groups goes to the one service that lists its first message.
struct brief_arrived { link_id link; std::uint32_t handler; std::uint64_t tag;
                       std::span<const std::byte> payload; };

struct memory_opened { link_id link; std::uint64_t region; std::optional<remote_key> key; };
struct memory_mapped { link_id link; std::uint64_t region; std::shared_ptr<std::byte> start;
                       std::shared_ptr<mapping_guard> guard; };
struct access_ended { link_id link; std::uint64_t id; bool declined; };

/// No rail can reach the memory at one end of this receive. Answer the node `payload_staged`.
struct stage_payload { protocols::peer_id from; operation* op; std::uint64_t bytes; };
// clang-format on

using service_address =
    subscriber<control_arrived, head_arrived, messages_sent, link_made, peer_up, peer_closing,
               link_ending, peer_down, link_freed, node_closing, drain, drain_link, group_revoked,
               report_waits, collect_counters, room_made, offer_arrived, claim_offer, brief_arrived,
               memory_opened, memory_mapped, access_ended, stage_payload>;

struct service_traits {
  std::optional<protocol_kind> counted_as = {}; ///< Its control messages, in the node's counters.
  /// If it serves those who hold only a key for clients: the one context of its transfers.
  std::optional<std::uint64_t> client_context = {};
  /// Limits a control message of several packets. A longer one ends its link, with `too_long`.
  std::uint64_t max_control_bytes = 1 << 20;
  const char* too_long = "a control message is past its limit";
};

/// What a service may ask of the transport. Only the thread that has entered the lane may call.
struct service_context {
  /// Sends a control message, in parts if need be. Those of one service to one peer keep their
  /// order. Nobody hears of a failure, since `peer_down` says as much.
  template <class Message>
  void send(const partner& to, const Message& message) const {
    if constexpr (protocols::codec::plain<Message> && sizeof message <= sizeof item_head::bytes)
      start(make_control(to, {}, bytes_of(message)));
    else
      start(make_control(to, {}, {}, buffer{protocols::encode(message)}));
  }

  /// Decodes what `send` has sent. If that fails, it ends the link and names the `topic`.
  template <class Message>
  std::optional<Message> read(const control_arrived& arrived, const std::string_view topic) const {
    try {
      return protocols::decode<Message>(arrived.body);
    } catch (const std::runtime_error& failure) {
      break_link(arrived.from->id,
                 "a message about " + std::string{topic} + " is malformed: " + failure.what());
      return std::nullopt;
    }
  }

  /// A control message whose bytes the service lays out itself, because it is on a fast path. It
  /// has yet to be started. The header has at most 48 bytes.
  transfer& make_control(const partner& to, control_words words,
                         std::span<const std::byte> header = {}, buffer payload = {}) const;

  /// Posts a transfer. It goes on while the node closes, until every service has drained.
  void start(transfer& op) const noexcept;
  void cancel(operation& op, errc why = errc::cancelled) const noexcept;

  /// Drops the messages of `context` that have arrived, as if they had been received.
  void discard(std::uint64_t context) const noexcept;

  /// Opens a link if there is none. If that has ended already, `peer_down` comes again.
  void watch(peer id) const noexcept;

  /// Ends the link to a peer that has broken the service's protocol.
  void break_link(peer id, std::string why) const noexcept;

  void report_drained() const noexcept;

  const environment& known;
  node_actor* node;
  actors::matcher* matcher;
  service_id id;
};

/// A service's registered actor, or another actor that the service has spawned.
template <class... Messages>
class service_actor : public lane_actor<Messages...> {
public:
  service_actor(caf::actor_config& config, const service_context& transport)
      : lane_actor<Messages...>{config, transport.known}, transport_{transport} {}

  static service_traits traits(const protocols::settings& /*settings*/) { return {}; }

  pinned_actor::responsibility responsible_for() const noexcept override {
    return {.service = transport_.id};
  }

protected:
  const service_context transport_;
};

/// A lane's services, as the transport knows them.
class service_table {
public:
  struct entry {
    service_address actor;
    service_traits traits;
    bool drains = false;
    bool drains_links = false;
    bool makes_offers = false;
  };

  template <class Service>
  void add(service_id id, Service& actor, const service_traits& traits) {
    by_id_.at(static_cast<std::size_t>(id)) = {&actor, traits, Service::template accepts<drain>,
                                               Service::template accepts<drain_link>,
                                               Service::template accepts<claim_offer>};
    closing_order_.insert(closing_order_.begin(), &(*this)[id]);
    if (Service::template accepts<brief_arrived>)
      brief_handler = &actor;
    if (Service::template accepts<memory_opened>)
      memory_user = &actor;
    if (Service::template accepts<stage_payload>)
      payload_stager = &actor;
  }

  /// Its actor is null if there is no such service.
  const entry& operator[](service_id id) const noexcept {
    return by_id_[static_cast<std::size_t>(id) % protocols::max_services];
  }

  /// The service that was added last comes first.
  const std::vector<const entry*>& closing_order() const noexcept { return closing_order_; }

  template <class Message>
  void broadcast(const Message& message) const noexcept {
    for (const entry* const each : closing_order_)
      each->actor.send(message);
  }

  service_address brief_handler;
  service_address memory_user;
  service_address payload_stager;

private:
  std::array<entry, protocols::max_services> by_id_;
  std::vector<const entry*> closing_order_;
};

} // namespace troupe::actors
