// The driver `tcp`, outside the node that would set it up.
#pragma once

#include "drivers/registry.hpp"

namespace troupe::test {

inline std::unique_ptr<driver> make_tcp_rail() {
  static const protocols::settings defaults;
  for (drivers::named_driver& each : drivers::make_tcp_drivers({defaults, nullptr}))
    if (each.loopback)
      return std::move(each.instance);
  return nullptr;
}

/// Encrypts although both ends are on this host.
class encrypted_tcp final : public driver {
  capabilities declare() const override { return plain_->declare(); }
  rail_traits describe() const override { return plain_->describe(); }
  completion_source& source() noexcept override { return plain_->source(); }
  driver_offer offer(link_id link) override { return plain_->offer(link); }
  bool disconnect(link_id link) override { return plain_->disconnect(link); }
  send_window lend(track_id track, std::size_t bytes) override {
    return plain_->lend(track, bytes);
  }
  void conceal(link_id link, const remote_key& key) override { plain_->conceal(link, key); }
  std::optional<remote_key> open_region(link_id link, const layout& memory,
                                        bool writable) override {
    return plain_->open_region(link, memory, writable);
  }
  bool access_region(link_id link, const remote_key& key, std::uint64_t offset,
                     std::span<std::byte> near, bool writes, std::uint64_t token) override {
    return plain_->access_region(link, key, offset, near, writes, token);
  }

  void connect(link_id link, const driver_offer& theirs) override {
    plain_->connect(link, {theirs.bytes, {}, theirs.socket, true});
  }

  void send_lent(track_id track, std::span<std::byte> packet) override {
    plain_->send_lent(track, packet);
  }

  std::optional<remote_key> admit(link_id link, const layout& destination,
                                  std::uint64_t token) override {
    return plain_->admit(link, destination, token);
  }

  void write(link_id link, const remote_key& key, const const_layout& source, bool immediate,
             std::uint64_t token) override {
    plain_->write(link, key, source, immediate, token);
  }

  std::unique_ptr<driver> plain_ = make_tcp_rail();
};

} // namespace troupe::test
