#include <algorithm>
#include <deque>
#include <list>
#include <set>

#include <fmt/format.h>

#include "drivers/control/connection.hpp"
#include "drivers/doorbell.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/join/bootstrap.hpp"
#include "protocols/quantities.hpp"

namespace troupe::drivers {
namespace {

using clock = std::chrono::steady_clock;

class bootstrap_server final : public bootstrap {
public:
  bootstrap_server(const bootstrap_terms& terms, descriptor listener)
      : terms_{terms}, pass_{terms.pass(0)}, listener_{std::move(listener)}, ranks_{terms.own} {
    ranks_.admit(terms.own);
    while (!ranks_.complete()) {
      if (clock::now() >= terms_.deadline)
        give_up(fmt::format("only {} of {} ranks came within {}", ranks_.present(),
                            terms_.own.job_size, protocols::format_duration(terms_.patience)));
      listen(terms_.deadline);
      std::erase_if(joiners_, [&](joiner& each) { return !receive(each); });
    }
    listener_ = {};
    std::erase_if(joiners_, [](const joiner& each) { return !each.party; });
    const auto first = ranks_.first_ranks();
    first_rank_ = first.at(terms_.own.id);
    for (const joiner& each : joiners_)
      each.conn.channel().send(frame_kind::assigned, body_of(first.at(each.party->id)));
  }

  int first_rank() const noexcept override { return first_rank_; }

  void allgather(int rank, std::span<const std::byte> mine, std::span<std::byte> all) override {
    const auto put = [&](int at, std::span<const std::byte> part) {
      if (at < 0 || at >= terms_.own.job_size || part.size() != mine.size())
        give_up("a joiner broke the protocol");
      std::ranges::copy(part, &all[static_cast<std::size_t>(at) * mine.size()]);
    };
    put(rank, mine);
    const auto deadline = clock::now() + terms_.patience;
    for (joiner& each : joiners_) {
      const frame part = next_from(each, deadline);
      const int theirs = part.as<int>().value_or(-1);
      put(theirs, std::span{part.body}.subspan(std::min(sizeof theirs, part.body.size())));
    }
    for (const joiner& each : joiners_)
      for (std::size_t at = 0; at < all.size(); at += max_frame_bytes)
        each.conn.channel().send(frame_kind::gathered,
                                 all.subspan(at, std::min(max_frame_bytes, all.size() - at)));
  }

private:
  struct joiner {
    joiner(const ticket& pass, descriptor socket)
        : address{far_end(socket).address.text()}, conn{{pass}, std::move(socket)} {}

    std::string address;
    connection conn;
    std::deque<frame> frames;
    std::optional<protocols::party> party; ///< Once admitted.
  };

  /// Waits for something to happen, and serves it.
  void listen(clock::time_point deadline) {
    std::vector<pollfd> sockets;
    for (const joiner& each : joiners_)
      sockets.push_back(each.conn.awaited());
    sockets.push_back({listener_.get(), POLLIN, 0});
    await_any_until(sockets, deadline);
    for (auto socket = sockets.begin(); joiner & each : joiners_) {
      if (socket++->revents == 0)
        continue;
      each.conn.serve();
      std::ranges::move(each.conn.take_frames(), std::back_inserter(each.frames));
    }
    if (sockets.back().revents != 0)
      accept();
  }

  void accept() {
    descriptor socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    if (socket) {
      joiners_.emplace_back(pass_, std::move(socket));
    } else if (errno == EMFILE || errno == ENFILE) {
      const auto stranger =
          std::ranges::find_if(joiners_, [](const joiner& each) { return !each.conn.trusted(); });
      if (stranger == joiners_.end())
        give_up("the host needs an open file for each rank; raise its limit with ulimit -n");
      joiners_.erase(stranger);
    }
  }

  /// Admits a joiner that has introduced itself. Returns false if it is to be dropped.
  bool receive(joiner& newcomer) {
    std::string refusal = newcomer.conn.trusted() ? "" : newcomer.conn.mismatch();
    if (!newcomer.party && !newcomer.frames.empty()) {
      const auto party = newcomer.frames.front().as<protocols::party>();
      newcomer.frames.pop_front();
      refusal = party ? ranks_.admit(*party) : "it broke the protocol";
      if (refusal.empty())
        newcomer.party = party;
      else
        newcomer.conn.refuse(refusal);
    }
    if (!refusal.empty() && warnings_.size() < max_warnings && warnings_.insert(refusal).second)
      terms_.log.warning("the job at {} turned {} away: {}", terms_.place, newcomer.address,
                         refusal);
    if (newcomer.conn.ended() && newcomer.party)
      ranks_.remove(*newcomer.party);
    return refusal.empty() && !newcomer.conn.ended() && !newcomer.conn.attachment();
  }

  frame next_from(joiner& sender, clock::time_point deadline) {
    while (sender.frames.empty()) {
      if (std::ranges::any_of(joiners_,
                              [](const joiner& each) { return each.conn.ended().has_value(); }))
        give_up("a rank ended while the job was starting");
      if (clock::now() >= deadline)
        give_up(fmt::format("a rank at {} has fallen silent", sender.address));
      listen(deadline);
    }
    frame next = std::move(sender.frames.front());
    sender.frames.pop_front();
    return next;
  }

  [[noreturn]] void give_up(const std::string& why) const {
    for (const joiner& each : joiners_)
      if (each.conn.trusted())
        each.conn.refuse(why);
    terms_.give_up(why);
  }

  static constexpr std::size_t max_warnings = 16;

  const bootstrap_terms& terms_;
  ticket pass_;
  descriptor listener_;
  protocols::rank_assignment ranks_;
  std::list<joiner> joiners_;
  std::set<std::string> warnings_;
  int first_rank_ = 0;
};

} // namespace

std::unique_ptr<bootstrap> serve_bootstrap(const bootstrap_terms& terms, descriptor listener) {
  return std::make_unique<bootstrap_server>(terms, std::move(listener));
}

} // namespace troupe::drivers
