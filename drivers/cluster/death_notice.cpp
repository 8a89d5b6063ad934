#include "drivers/cluster/death_notice.hpp"

#include <sys/socket.h>

#include "drivers/cluster/member_sockets.hpp"
#include "drivers/doorbell.hpp"
#include "drivers/ip/tcp.hpp"

namespace troupe::drivers {

void give_death_notice(const ip_endpoint& bound, const contact& listed,
                       const keyring& keys) noexcept try {
  using namespace std::chrono_literals;
  using clock = std::chrono::steady_clock;
  const descriptor listener = listen_at(bound);
  const credentials own{make_job(1).front().pass, keys};
  member_sockets members{keys, 1s};
  std::list<connection> callers;
  auto until = clock::now() + 300ms;
  const auto answer = [&](const clusters::envelope& heard) {
    if (heard.to == peer{})
      return;
    members.send({heard.from}, {own.pass.self(), heard.from, 0, 0,
                                clusters::absent{heard.to, pack_address(listed.endpoints())}});
    // That member spreads the notice, so free the port soon for a successor.
    until = std::min(until, clock::now() + 30ms);
  };
  while (clock::now() < until) {
    std::vector<pollfd> awaited{{listener.get(), POLLIN, 0}};
    for (const connection& each : callers)
      awaited.push_back(each.awaited());
    members.list(awaited);
    await_any_until(awaited, until);
    if (descriptor socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)})
      callers.emplace_back(own, std::move(socket), connection::callers::any);
    std::list<connection> about_members;
    for (auto next = callers.begin(); next != callers.end();) {
      const auto each = next++;
      each->serve();
      if (each->is_about_members())
        about_members.splice(about_members.end(), callers, each);
      else if (each->ended() || !each->take_frames().empty())
        callers.erase(each);
    }
    members.adopt(about_members);
    members.serve(ready_among(awaited), {answer, [](const std::string& /*address*/) {}});
    members.flush();
  }
} catch (const std::exception&) {
  return; // The other members then wait for the lease to end.
}

} // namespace troupe::drivers
