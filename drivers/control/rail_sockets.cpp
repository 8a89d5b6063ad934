#include "drivers/control/rail_sockets.hpp"

#include <fmt/format.h>
#include <sodium.h>

#include "drivers/limits.hpp"
#include "protocols/quantities.hpp"

namespace troupe::drivers {

socket_token rail_sockets::invite(protocols::peer_id peer, protocols::lane_key lane) {
  socket_token& token = (invitations_[{peer, lane}] = {}).token;
  ::randombytes_buf(token.data(), token.size());
  return token;
}

void rail_sockets::dial(protocols::peer_id peer, const label& says, const dial_plan& plan) {
  pending_.push_back({peer, says, clock::now() + connect_timeout_, dialler{plan}});
}

void rail_sockets::await(protocols::peer_id peer, protocols::lane_key lane, std::uint32_t rail) {
  pending_.push_back({peer, {peer, lane, rail, {}}, clock::now() + connect_timeout_});
}

void rail_sockets::attach(const label& says, std::shared_ptr<const descriptor> socket) {
  const auto found = invitations_.find({says.caller, says.lane});
  if (found == invitations_.end() || says.rail >= protocols::max_rails ||
      ::crypto_verify_16(says.token.data(), found->second.token.data()) != 0 ||
      found->second.attached[says.rail])
    return;
  found->second.attached[says.rail] = true;
  report({says.caller, says.lane, static_cast<std::uint32_t>(says.rail), std::move(socket)});
}

void rail_sockets::forget(protocols::peer_id peer) {
  for (auto each = invitations_.lower_bound({peer, {}});
       each != invitations_.end() && each->first.first == peer;)
    each = invitations_.erase(each);
  pending_.remove_if([&](const pending& each) { return each.peer == peer; });
}

void rail_sockets::list(std::vector<pollfd>& sockets) const {
  for (const pending& each : pending_)
    if (each.dialling)
      sockets.push_back(each.dialling->awaited());
}

rail_sockets::clock::time_point rail_sockets::next_turn() const noexcept {
  auto next = outcomes_.empty() ? clock::time_point::max() : clock::now();
  for (const pending& each : pending_)
    next = std::min({next, each.deadline, each.dialling ? each.dialling->next_try() : next});
  return next;
}

/// Returns whether `rail` is still pending.
bool rail_sockets::advance(pending& rail) {
  const auto end = [&](std::shared_ptr<const descriptor> socket, std::string failure) {
    report({rail.peer, rail.says.lane, static_cast<std::uint32_t>(rail.says.rail),
            std::move(socket), std::move(failure)});
    return false;
  };
  const bool is_late = clock::now() >= rail.deadline;
  const std::string timeout = is_late ? protocols::format_duration(connect_timeout_) : "";
  if (!rail.dialling) {
    const auto found = invitations_.find({rail.peer, rail.says.lane});
    if (found != invitations_.end() && found->second.attached[rail.says.rail])
      return false;
    return !is_late || end(nullptr, "the peer has not connected within " + timeout);
  }
  std::error_code failure;
  if (descriptor socket = rail.dialling->serve()) {
    const channel dialled{std::move(socket)};
    if (failure = dialled.send(frame_kind::attach, body_of(rail.says)); !failure)
      return end(dialled.shared_socket(), {});
  } else {
    failure = rail.dialling->failure();
  }
  // The route has been proved, so if it is unreachable now it may be back soon.
  const bool is_cut = !failure || failure == std::errc::host_unreachable ||
                      failure == std::errc::network_unreachable;
  return (is_cut && !is_late) ||
         end(nullptr, fmt::format("cannot connect to {}: {}{}", rail.dialling->plan().to.text(),
                                  failure ? failure.message() : "timed out after " + timeout,
                                  limit_behind(failure.value())));
}

std::vector<rail_sockets::outcome> rail_sockets::serve() {
  pending_.remove_if([&](pending& each) { return !advance(each); });
  return std::exchange(outcomes_, {});
}

} // namespace troupe::drivers
