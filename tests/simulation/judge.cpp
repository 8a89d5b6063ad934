#include "tests/simulation/judge.hpp"

#include <fmt/format.h>

namespace troupe::simulation {

void judge::later(duration most, std::function<void()> action) {
  ++planned_;
  nodes_.time().after(nodes_.time().up_to(most), [this, action = std::move(action)] {
    --planned_;
    action();
  });
}

std::shared_ptr<void> judge::await(const std::string& what) {
  return {nullptr,
          [this, entry = awaited_.insert(what)](void* /*nothing*/) { awaited_.erase(entry); }};
}

bool judge::is_excused(const claim& about) const {
  for (const int one : about.involved)
    for (const int other : about.involved)
      if (nodes_.is_closed(one) || nodes_.is_dead(one) || nodes_.are_parted(one, other))
        return true;
  return false;
}

void judge::require(bool holds, const std::string& violation) {
  if (!holds)
    violations_.push_back(violation);
}

bool judge::review() {
  for (auto each = open_.begin(); each != open_.end();) {
    if (!each->pending->test()) {
      ++each;
      continue;
    }
    std::error_code code;
    each->pending->wait(code);
    nodes_.time().note(static_cast<std::uint64_t>(code.value()));
    ++(code ? failures_ : successes_);
    // A node that closes releases its regions first.
    const bool is_loss =
        code == errc::peer_lost || code == errc::closed || code == errc::invalid_key;
    const bool is_cancel = code == errc::cancelled || code == errc::timed_out;
    if (code && !(is_loss && is_excused(each->about)) &&
        !(is_cancel && each->about.may_be_cancelled) &&
        !(code == errc::revoked && each->about.may_be_revoked))
      require(false, fmt::format("{} has failed without cause: {}", each->about.what,
                                 each->pending->failure()->what()));
    if (!code)
      each->then();
    else if (each->otherwise)
      each->otherwise();
    each = open_.erase(each);
  }
  return open_.empty() && awaited_.empty() && planned_ == 0;
}

void judge::report_unfinished() {
  for (const followed& each : open_)
    require(false, fmt::format("{} at rank {} has not finished", each.about.what, each.about.rank));
  for (const std::string& each : awaited_)
    require(false, each + " has not finished");
}

} // namespace troupe::simulation
