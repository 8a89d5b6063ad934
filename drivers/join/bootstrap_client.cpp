#include <algorithm>
#include <deque>
#include <thread>

#include <fmt/format.h>

#include "drivers/control/connection.hpp"
#include "drivers/doorbell.hpp"
#include "drivers/ip/interfaces.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/join/bootstrap.hpp"
#include "protocols/quantities.hpp"

namespace troupe::drivers {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

/// How long one address of a name may stay silent before the next is tried.
constexpr auto dial_time = 3s;

/// How long another program that has the port may take to show that it leads to the host.
constexpr auto forward_time = 1s;

class bootstrap_client final : public bootstrap {
public:
  bootstrap_client(const bootstrap_terms& terms, std::span<const ip_endpoint> addresses,
                   std::function<bool()> has_other_owner)
      : terms_{terms}, pass_{terms.pass(1)}, has_other_owner_{std::move(has_other_owner)} {
    find_host(addresses);
    host_->channel().send(frame_kind::arrival, body_of(terms_.own));
    // The host's deadline, which it explains, is no later than this.
    first_rank_ =
        next(frame_kind::assigned, clock::now() + terms_.patience + 1s).as<int>().value_or(-1);
    if (first_rank_ < 0 || first_rank_ > terms_.own.job_size - terms_.own.size)
      terms_.give_up("its host broke the protocol");
  }

  int first_rank() const noexcept override { return first_rank_; }

  void allgather(int rank, std::span<const std::byte> mine, std::span<std::byte> all) override {
    std::vector<std::byte> body;
    append(body, rank);
    body.insert(body.end(), mine.begin(), mine.end());
    host_->channel().send(frame_kind::gathered, body);
    const auto deadline = clock::now() + terms_.patience + 1s;
    while (!all.empty()) {
      const frame part = next(frame_kind::gathered, deadline);
      if (part.body.size() > all.size())
        terms_.give_up("its host broke the protocol");
      std::ranges::copy(part.body, all.begin());
      all = all.subspan(part.body.size());
    }
  }

private:
  /// The host may not have started yet, so only its own refusal is final.
  void find_host(std::span<const ip_endpoint> addresses) {
    std::vector<std::string> outcomes(addresses.size());
    for (auto pause = 2ms;; pause = std::min(2 * pause, 250ms)) {
      for (auto outcome = outcomes.begin(); const ip_endpoint& address : addresses) {
        const std::string failure = try_address(address);
        if (failure.empty())
          return;
        *outcome++ = fmt::format("{} ({})", address.text(), failure);
      }
      if (clock::now() >= began_ + forward_time)
        check_owner();
      if (clock::now() + pause >= terms_.deadline)
        terms_.give_up(fmt::format("nobody answered within {}; tried {}; {}",
                                   protocols::format_duration(terms_.patience),
                                   fmt::join(outcomes, ", "), describe_own_addresses()));
      std::this_thread::sleep_for(pause);
    }
  }

  void check_owner() const {
    if (has_other_owner_())
      terms_.give_up("that port is in use by another program; choose a free one");
  }

  /// Returns why it failed, if it did.
  std::string try_address(const ip_endpoint& address) {
    host_.emplace(credentials{pass_}, dial_plan{address}, pass_.universe().peer_of(0));
    const auto dialled_by = std::min(terms_.deadline, clock::now() + dial_time);
    while (!host_->trusted() && !host_->ended()) {
      const auto limit = host_->dialling() ? dialled_by : terms_.deadline;
      if (serve(std::min(limit, clock::now() + forward_time)))
        continue;
      check_owner();
      if (clock::now() >= limit)
        return "timed out";
    }
    if (!host_->mismatch().empty() && !host_->explained())
      check_owner();
    if (!host_->mismatch().empty())
      terms_.give_up(host_->mismatch());
    return host_->trusted() ? "" : host_->ended()->cause;
  }

  /// Returns false if the time is up.
  bool serve(clock::time_point deadline) {
    pollfd socket = host_->awaited();
    if (!await_any_until({&socket, 1}, deadline))
      return false;
    host_->serve();
    std::ranges::move(host_->take_frames(), std::back_inserter(frames_));
    return true;
  }

  frame next(frame_kind kind, clock::time_point deadline) {
    while (frames_.empty()) {
      if (host_->ended())
        terms_.give_up(host_->explained() ? host_->mismatch() : "its host has ended");
      if (!serve(deadline))
        terms_.give_up(fmt::format("the other ranks did not all come within {}",
                                   protocols::format_duration(terms_.patience)));
    }
    frame first = std::move(frames_.front());
    frames_.pop_front();
    if (first.kind != kind)
      terms_.give_up("its host broke the protocol");
    return first;
  }

  const bootstrap_terms& terms_;
  ticket pass_;
  std::function<bool()> has_other_owner_;
  clock::time_point began_ = clock::now();
  std::optional<connection> host_;
  std::deque<frame> frames_;
  int first_rank_ = 0;
};

} // namespace

std::unique_ptr<bootstrap> join_bootstrap(const bootstrap_terms& terms,
                                          std::span<const ip_endpoint> addresses,
                                          const std::function<bool()>& has_other_owner) {
  return std::make_unique<bootstrap_client>(terms, addresses, has_other_owner);
}

} // namespace troupe::drivers
