#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

/// Owns one driver, and makes every call to its sending side.
class driver_actor
    : public lane_actor<make_offer, try_link, probe_link, connect_link, disconnect_link, link_quiet,
                        lend_window, send_lent, send_segments, send_data, prefetch_payload,
                        prefetch_destination, expose_payload, register_write, deregister_memory,
                        read_piece, write_piece, open_memory, close_memory, map_memory,
                        access_memory, driver_failed> {
public:
  driver_actor(caf::actor_config& config, const environment& known, std::unique_ptr<driver> owned,
               const driver_entry* entry)
      : lane_actor{config, known}, driver_{std::move(owned)}, entry_{*entry},
        follows_posts_{!entry->can.no_send_poll} {}

  void on(make_offer request);
  [[gnu::noinline]] void on(try_link request);
  [[gnu::noinline]] void on(probe_link request);
  void on(connect_link request);
  void on(disconnect_link request);
  void on(link_quiet link);
  void on(lend_window request);
  bool on(const lend_now& request) noexcept;
  void on(send_lent packet);
  bool on(const send_lent_now& packet) noexcept;
  static bool on(const send_by_shortcut& request) noexcept {
    request.by.send(request.by.track, request.packet, request.bytes);
    return true;
  }
  void on(send_segments packet);
  void on(send_data packet);
  void on(prefetch_payload hint);
  void on(prefetch_destination hint);
  void on(expose_payload request);
  void on(register_write request);
  void on(deregister_memory request);
  void on(read_piece request);
  void on(write_piece request);
  [[gnu::noinline]] void on(const open_memory& request);
  [[gnu::noinline]] void on(close_memory request);
  [[gnu::noinline]] void on(map_memory request);
  [[gnu::noinline]] void on(access_memory request);
  [[gnu::noinline]] void on(const driver_failed& driver);

  std::optional<crossing> crossing_of(send_lent packet) const noexcept;
  std::optional<crossing> crossing_of(send_segments packet) const noexcept;

private:
  const rail_route& rail_of(link_id link) const { return *rails_[protocols::index_of(link)]; }

  std::optional<std::string> connect(link_id link, drivers::endpoint_address::offer theirs,
                                     driver_offer terms) noexcept;
  void end_trial(const route& to, bool has_passed);
  send_window lend(lend_window request) noexcept;
  void after_send(link_id link);
  [[gnu::noinline]] void follow_send(link_id link);
  [[gnu::noinline]] void wake_peer(link_id link);

  /// Calls the driver. Once the driver has failed, it returns an empty result instead.
  template <class Call>
  auto guarded(Call call) noexcept -> decltype(call()) {
    try {
      if (!failure_) [[likely]]
        return call();
    } catch (...) {
      note_failure();
    }
    return decltype(call())();
  }

  [[gnu::cold, gnu::noinline]] void note_failure() noexcept;
  [[gnu::cold, gnu::noinline]] void report_failure() noexcept;
  bool disconnect(link_id link) noexcept;

  std::unique_ptr<driver> driver_;
  const driver_entry& entry_;
  bool follows_posts_; ///< A send is followed by a poll, or may have to wake its peer.
  std::optional<std::string> failure_;
  std::set<link_id> offered_;                   ///< Offered, and not yet connected.
  std::set<link_id> connected_;                 ///< Connected, and not yet being disconnected.
  std::vector<const rail_route*> rails_;        ///< By link.
  std::map<link_id, std::string> on_trial_;     ///< With the name of the peer's rail.
  std::map<std::string, bool> has_passed_with_; ///< By the peer's rail, once a trial has ended.
  /// When each link whose peer needs waking was last posted to.
  std::map<link_id, std::chrono::steady_clock::time_point> last_posts_;
};

} // namespace troupe::actors
