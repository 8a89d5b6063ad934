#pragma once

#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "drivers/control/connection.hpp"
#include "drivers/control/job.hpp"
#include "drivers/doorbell.hpp"

namespace troupe::drivers {

/// A node's control sockets, and the thread that serves them. Any thread may call.
///
/// Two nodes that call each other at once keep both sockets; each card takes the first to be ready.
class switchboard {
public:
  /// Called on the switchboard's thread. A peer may be reported gone again, for a worse reason.
  struct handlers {
    std::function<void(protocols::peer_id, card)> on_card;
    std::function<void(protocols::peer_id, protocols::loss)> on_gone;
  };

  switchboard(seat place, handlers report);
  ~switchboard() { stop(); }

  /// Starts to answer calls.
  void start();

  /// Ends the thread. No handler runs afterwards.
  void stop() noexcept;

  /// Gives `peer` this node's card, calling it first if need be.
  void introduce(protocols::peer_id peer, card mine);

  /// Closes the sockets to `peer` for good: with a goodbye, or with a `complaint`.
  void hang_up(protocols::peer_id peer, const std::optional<std::string>& complaint);

  /// Says goodbye to everyone, and accepts no more calls.
  void leave();

  /// Asks the launcher, if there is one, to end the job.
  void abort(int code) const noexcept;

private:
  /// Calls that have not proved themselves; beyond this many, the oldest is dropped.
  static constexpr std::size_t max_strangers = max_local_ranks;

  void run();
  void serve_ready(const std::set<int>& ready);
  void accept_calls();
  void hear_launcher();
  void call_peers();
  bool try_send(protocols::peer_id peer, const card& mine);
  void drop_finished();
  void serve(connection& line);
  void lose(protocols::peer_id peer, protocols::loss why);

  seat seat_;
  handlers report_;
  doorbell bell_;
  std::thread thread_;

  std::mutex mutex_; ///< Guards the rest, and the listener.
  bool stopping_ = false;
  bool hears_launcher_;
  std::list<connection> lines_;
  std::map<protocols::peer_id, card> unsent_;
  std::map<protocols::peer_id, std::optional<std::string>> finished_; ///< With any complaint.
  std::vector<std::pair<protocols::peer_id, card>> cards_;
  std::vector<std::pair<protocols::peer_id, protocols::loss>> losses_;
};

} // namespace troupe::drivers
