#pragma once

#include <deque>
#include <list>

#include <absl/functional/function_ref.h>

#include "drivers/control/connection.hpp"
#include "protocols/cluster/messages.hpp"

namespace troupe::drivers {

/// The form of a `member_entry`'s address.
std::string pack_address(std::span<const ip_endpoint> endpoints);

/// Unpacks the member's address, and ignores any bytes that are left over.
member_record record_of(const clusters::member_entry& member);

/// Carries the membership protocol. Unlike a link, a connection here is dialled again whenever it
/// has failed, so members can still agree after their links have ended. One thread makes all calls.
class member_sockets final : public clusters::network {
public:
  using clock = std::chrono::steady_clock;

  struct listener {
    absl::FunctionRef<void(const clusters::envelope&)> hear;
    absl::FunctionRef<void(const std::string& address)> note_unreachable;
  };

  /// A connection that is silent for `idle_timeout` is dropped.
  member_sockets(keyring keys, std::chrono::nanoseconds idle_timeout);

  /// The message leaves at the next `flush`.
  void send(const clusters::member_entry& to, clusters::envelope message) override;
  void flush();

  /// Takes over calls that the control plane has answered.
  void adopt(std::list<connection>& callers);

  void list(std::vector<pollfd>& sockets) const;
  void serve(const std::set<int>& ready, listener to);

  /// Where `id` has answered a call, which it may not know as an address of its own.
  std::optional<ip_endpoint> reached_at(peer id) const;

  void forget(peer gone) { reached_at_.erase(gone); }

  /// What has become of the last call to each endpoint of `address`, for people.
  std::vector<std::string> outcomes_at(const std::string& address) const;

  /// Why a callee and this node have refused each other, if that has happened since the last call.
  std::string take_mismatch() noexcept { return std::exchange(mismatch_, {}); }

private:
  struct channel_state {
    connection conn;
    std::string address = {}; ///< The member's address, if this end has dialled.
    peer other = {};          ///< The sender of the latest message.
    clock::time_point heard_at = clock::now();
    std::deque<std::vector<std::byte>> unsent = {};
    std::vector<std::byte> partial = {};
    bool is_unread = true; ///< An adopted connection may hold frames that no poll will report.
  };

  void dial(const clusters::member_entry& to);
  static void write(channel_state& state);
  void read(channel_state& state, listener to);
  void note_end(const channel_state& ended);

  keyring keys_;
  std::chrono::nanoseconds idle_timeout_;
  std::list<channel_state> channels_;
  std::vector<std::pair<clusters::member_entry, std::vector<std::byte>>> outgoing_;
  /// By address, to limit the rate of redials.
  std::map<std::string, clock::time_point> dialled_at_;
  std::map<peer, ip_endpoint> reached_at_;
  std::map<std::string, std::string> outcomes_; ///< By the text of an endpoint.
  std::string mismatch_;
};

} // namespace troupe::drivers
