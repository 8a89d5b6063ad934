#pragma once

#include <poll.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "drivers/control/call_table.hpp"
#include "drivers/control/connection_table.hpp"
#include "drivers/control/control_plane.hpp"
#include "drivers/control/link_setup.hpp"
#include "drivers/control/peer_directory.hpp"
#include "drivers/control/peer_watch.hpp"
#include "drivers/doorbell.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// The control plane on sockets: one thread that serves them and dispatches their frames, and one
/// mutex for all of its parts. Any thread may call.
class socket_control_plane final : public control_plane {
public:
  socket_control_plane(job_session place, const protocols::settings& settings, reporter report);
  ~socket_control_plane() override { stop(); }

  void start() override;
  void stop() noexcept override;
  void meet(const member_record& member, std::optional<ip_endpoint> reached_at) override;
  rank_record open_to_other_jobs(bool is_on_network, const protocols::settings& settings) override;
  void meet_rank(const rank_record& rank) override;
  void spawn(std::span<const descriptor> request_and_pipe) override;
  void dismiss(protocols::peer_id member, protocols::loss why) override;
  protocols::peer_id visit(const server_record& server, keyring keys) override;
  void forget(protocols::peer_id peer) override;
  bool shares_host(protocols::peer_id peer) const override;
  bool is_restricted(protocols::peer_id peer) const override;
  bool leads(protocols::peer_id peer) const override;
  void call(protocols::peer_id peer) override;
  void introduce(protocols::peer_id peer, endpoint_address mine) override;
  void make_socket(protocols::peer_id peer, socket_order order) override;
  void confirm(protocols::peer_id peer, protocols::lane_key lane) override;
  void knock(protocols::peer_id peer, protocols::lane_key lane) override;
  void suspect(protocols::peer_id peer, std::string complaint,
               std::optional<protocols::lane_key> lane) override;
  void share() override;
  void hang_up(protocols::peer_id peer, protocols::lane_key lane,
               const std::optional<std::string>& complaint) override;
  void begin_leaving() override;
  void leave() override;
  [[noreturn]] void abort(int code) noexcept override;

private:
  using clock = std::chrono::steady_clock;

  void announce_start();
  void start_thread();
  void await_watcher(std::unique_lock<std::mutex>& lock);
  void hand_over_watch(std::unique_lock<std::mutex>& lock);
  void report_departure(protocols::peer_id peer) const noexcept;
  [[noreturn]] void spread(const abort_request& order) const noexcept;

  // Only the thread calls these.
  void run();
  std::vector<pollfd> awaited() const;
  clock::time_point next_deadline() const;
  void serve_ready(const std::set<int>& ready);
  void hear_launcher();
  void serve(connection& conn);
  void hear_lane_end(const connection& conn, const frame& received);
  void hear(connection& conn, frame& received);
  void lose(protocols::peer_id peer, protocols::loss why);
  void queue_news(protocols::peer_id peer, news what);

  job_session session_;
  reporter report_;
  descriptor start_mark_;
  doorbell bell_;
  std::thread thread_;

  mutable std::mutex mutex_; ///< Guards the rest, and the session's sockets.
  std::condition_variable served_;
  bool stopping_ = false;
  bool hears_launcher_;
  std::optional<contact> for_other_jobs_;
  std::vector<std::pair<protocols::peer_id, news>> news_; ///< Reported without the mutex.
  std::set<protocols::peer_id> members_;                  ///< Met, and not yet dismissed.

  // Each part uses only those before it, and reaches the others through callbacks.
  peer_directory directory_;
  connection_table connections_;
  call_table calls_;
  peer_watch watch_;
  link_setup links_;
};

} // namespace troupe::drivers
