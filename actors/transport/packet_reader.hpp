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
  void read(std::span<const std::byte> packet);

private:
  [[gnu::noinline]] void accept_from_client(std::span<const std::byte> packet);
  [[gnu::noinline]] std::span<const std::byte> accept_first(std::span<const std::byte> packet);
  bool is_for_clients(const protocols::item_header& item) const noexcept;
  bool accept(const protocols::item& item);
  bool accept_eager(const protocols::item& item);
  bool accept_brief(std::span<const std::byte>& packet);
  bool accept_control(const protocols::item& item, std::span<const std::byte> rest);
  [[gnu::noinline]] bool reassemble(const protocols::item& item);
  void break_link(std::string why);

  const route& to_;
  protocols::meter_by_protocol& meters_;
  const link_rails* link_ = nullptr;
  protocols::credit_balance their_credit_; ///< What the peer may send.
  bool broken_ = false;
  std::map<protocols::service_id, std::vector<std::byte>> partial_; ///< Parts received so far.
};

} // namespace troupe::actors
