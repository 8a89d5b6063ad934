#pragma once

#include "actors/transport/lane_actor.hpp"
#include "protocols/credit.hpp"
#include "protocols/meter.hpp"

namespace troupe::actors {

/// The receiving side of a small track. It checks every item before anyone else sees it.
class packet_reader : actor_part {
public:
  packet_reader(const environment& known, const route& to, protocols::meter_by_protocol& meters)
      : actor_part{known}, to_{to}, meters_{meters}, their_credit_{known.settings.credit} {}

  void open(const link_rails& link) noexcept { link_ = &link; }
  void close() noexcept { partial_.clear(); }
  void refund(std::uint64_t bytes) noexcept { their_credit_.refund(bytes); }
  [[gnu::noinline]] void read(std::span<const std::byte> packet);

  /// See `packets_received`. Returns whether it has taken any.
  bool match_in_order(std::span<driver_event>& events) noexcept;
  bool await(const await_eager& request) noexcept;

private:
  [[gnu::noinline]] std::span<const std::byte> accept_first(std::span<const std::byte> packet);
  [[gnu::noinline]] bool is_for_clients(const protocols::item_header& item) const noexcept;
  [[gnu::noinline]] bool accept(const protocols::item& item);
  bool accept_eager(std::uint64_t tag, std::span<const std::byte> payload);
  bool accept_head(const std::optional<protocols::message_head>& head) const;
  bool accept_brief(std::span<const std::byte>& packet);
  bool accept_control(const protocols::item& item, std::span<const std::byte> rest);
  [[gnu::noinline]] bool reassemble(const protocols::item& item);
  [[gnu::cold, gnu::noinline]] void refuse(const protocols::item_header& item);
  [[gnu::cold, gnu::noinline]] void break_link(std::string why);

  const route& to_;
  protocols::meter_by_protocol& meters_;
  const link_rails* link_ = nullptr;
  protocols::credit_balance their_credit_;      ///< What the peer may send.
  std::uint64_t eager_context_ = 0;             ///< Context of the last eager message.
  bool takes_short_eager_ = !to_.is_restricted; ///< A client must first name a context of its own.
  bool broken_ = false;
  protocols::head_cache heads_;
  std::map<protocols::service_id, std::vector<std::byte>> partial_; ///< Parts received so far.
};

} // namespace troupe::actors
