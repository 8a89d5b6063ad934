#include "collectives/builder.hpp"

#include <algorithm>

namespace troupe::collectives {

void builder::send(int peer, extent data) {
  // An empty step joins many receives, or a flat tree's root would have n^2 dependencies.
  if (constexpr std::size_t few = 8; awaited_receives_.size() > few) {
    add({step::action::copy}, std::exchange(awaited_receives_, {}));
    awaited_receives_.push_back(static_cast<std::uint32_t>(made_.steps.size() - 1));
  }
  add({.what = step::action::send, .peer = peer, .label = sent_[peer]++, .left = data},
      awaited_receives_);
}

void builder::receive(int peer, extent into) {
  if (signals_)
    awaited_receives_.push_back(static_cast<std::uint32_t>(made_.steps.size()));
  add({.what = step::action::receive, .peer = peer, .label = received_[peer]++, .to = into});
}

void builder::reduce(extent to, extent left, extent right) {
  if (to.bytes != 0)
    add({.what = step::action::reduce, .to = to, .left = left, .right = right});
}

void builder::copy(extent to, extent from) {
  if (to.bytes != 0 && to != from)
    add({.what = step::action::copy, .to = to, .left = from});
}

void builder::combine(int peer, extent to, extent mine, bool theirs_first) {
  const extent theirs = to != mine ? to : spare(to.bytes);
  receive(peer, theirs);
  reduce(to, theirs_first ? theirs : mine, theirs_first ? mine : theirs);
}

extent builder::scratch(std::uint64_t bytes) {
  constexpr std::uint64_t line = 64;
  const extent added{slot::scratch, made_.scratch_bytes, bytes};
  made_.scratch_bytes += (bytes + line - 1) / line * line;
  return added;
}

extent builder::spare(std::uint64_t bytes) {
  extent& next = spares_[next_spare_++ % spares_.size()];
  if (next.bytes < bytes)
    next = scratch(bytes);
  return next.part(0, bytes);
}

void builder::add(step next, std::vector<std::uint32_t> needed) {
  const auto index = static_cast<std::uint32_t>(made_.steps.size());
  use(next.left, false, needed);
  use(next.right, false, needed);
  use(next.to, true, needed);
  std::erase(needed, index);
  std::ranges::sort(needed);
  needed.erase(std::unique(needed.begin(), needed.end()), needed.end());
  for (const std::uint32_t earlier : needed)
    edges_.emplace_back(earlier, index);
  next.needs = static_cast<std::uint32_t>(needed.size());
  made_.steps.push_back(next);
}

void builder::use(extent bytes, bool writes, std::vector<std::uint32_t>& needed) {
  if (bytes.bytes == 0)
    return;
  const auto index = static_cast<std::uint32_t>(made_.steps.size());
  auto& known = usages_[static_cast<std::size_t>(bytes.in)];
  const auto cut_at = [&](std::uint64_t offset) {
    const auto after = known.upper_bound(offset);
    return known.try_emplace(after, offset,
                             after == known.begin() ? usage{} : std::prev(after)->second);
  };
  const auto last = cut_at(bytes.offset + bytes.bytes);
  const auto first = cut_at(bytes.offset);
  for (auto each = first; each != last; ++each) {
    auto& [writer, readers] = each->second;
    if (writer)
      needed.push_back(*writer);
    if (writes)
      needed.insert(needed.end(), readers.begin(), readers.end());
    else
      readers.push_back(index);
  }
  if (writes) {
    known.erase(std::next(first), last);
    first->second = {index, {}};
  }
}

schedule builder::finish() && {
  std::ranges::sort(edges_);
  auto edge = edges_.begin();
  for (std::uint32_t index = 0; index < made_.steps.size(); ++index) {
    for (; edge != edges_.end() && edge->first == index; ++edge)
      made_.followers.push_back(edge->second);
    made_.list_ends.push_back(static_cast<std::uint32_t>(made_.followers.size()));
  }
  return std::move(made_);
}

} // namespace troupe::collectives
