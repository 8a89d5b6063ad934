#include "protocols/agreement.hpp"

#include <algorithm>

namespace troupe::protocols {

void gaps::add(std::uint64_t first, std::uint64_t last) {
  std::erase_if(all_, [&](const auto& each) {
    const bool touches = each.first <= last && first <= each.second;
    if (touches) {
      first = std::min(first, each.first);
      last = std::max(last, each.second);
    }
    return touches;
  });
  all_[first] = last;
  if (all_.size() > most)
    all_.begin()->second = all_.extract(std::next(all_.begin())).mapped();
}

agreement::agreement(int rank, int size, message own)
    : rank_{rank}, size_{size}, own_{std::move(own)} {
  step();
}

void agreement::lose(int rank) {
  if (rank == rank_ || !own_.lost.insert(rank).second)
    return;
  awaited_.erase(rank);
  step();
}

void agreement::lose_closing(int rank) {
  own_.closing.insert(rank);
  lose(rank);
}

void agreement::receive(int from, const message& received) {
  if (own_.lost.contains(from))
    return;
  if (received.what != message::purpose::decision) {
    if (decision_) {
      outgoing_.emplace_back(from, *decision_);
      return;
    }
    requesters_.insert(from);
    if (received.what == message::purpose::report) {
      reports_.insert_or_assign(from, received);
      awaited_.erase(from);
      step();
    }
  } else if (!decision_ && received.lost.contains(rank_)) {
    suspects_.push_back(from);
    lose(from);
  } else if (!decision_) {
    accept(received);
  }
}

void agreement::step() {
  if (decision_)
    return;
  int lowest = std::max(leader_, 0);
  while (own_.lost.contains(lowest))
    ++lowest;
  if (std::exchange(leader_, lowest) != lowest) {
    if (lowest != rank_)
      outgoing_.emplace_back(lowest, own_);
    for (int each = rank_ + 1; lowest == rank_ && each < size_; ++each) {
      if (own_.lost.contains(each) || reports_.contains(each))
        continue;
      awaited_.insert(each);
      outgoing_.emplace_back(each, message{message::purpose::poll});
    }
  }
  if (leader_ == rank_ && awaited_.empty())
    accept(decide());
}

/// Of two ranks that have lost each other, the lower stays.
agreement::message agreement::decide() const {
  message decision{message::purpose::decision, own_.lost, own_.failed, own_.flags, own_.closing};
  for (const auto& [from, report] : reports_)
    if (!decision.lost.contains(from))
      decision.lost.insert(report.lost.begin(), report.lost.end());
  decision.lost.erase(rank_);
  for (const auto& [from, report] : reports_) {
    if (decision.lost.contains(from))
      continue;
    for (const auto& [first, last] : report.failed.all())
      decision.failed.add(first, last);
    decision.flags &= report.flags;
    decision.closing.insert(report.closing.begin(), report.closing.end());
  }
  return decision;
}

void agreement::accept(message decision) {
  for (int each = 0; leader_ == rank_ && each < size_; ++each)
    if (each != rank_ && !decision.lost.contains(each))
      requesters_.insert(each);
  for (const int each : requesters_)
    if (each != leader_ && !own_.lost.contains(each))
      outgoing_.emplace_back(each, decision);
  for (const int each : decision.lost)
    if (each < size_ && !own_.lost.contains(each) && !decision.closing.contains(each))
      suspects_.push_back(each);
  decision_ = std::move(decision);
  reports_.clear();
  requesters_.clear();
}

bool is_possible(const gaps& it) noexcept {
  std::optional<std::uint64_t> end;
  return it.all_.size() <= gaps::most && std::ranges::all_of(it.all_, [&](const auto& gap) {
           return std::exchange(end, gap.second) < gap.first && gap.first <= gap.second;
         });
}

bool is_possible(const agreement::message& it) noexcept {
  const auto has_ranks = [](const std::set<int>& all) { return all.empty() || *all.begin() >= 0; };
  return it.what <= agreement::message::purpose::decision && has_ranks(it.lost) &&
         has_ranks(it.closing);
}

} // namespace troupe::protocols
