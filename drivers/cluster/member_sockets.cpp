#include "drivers/cluster/member_sockets.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "drivers/control/call.hpp"
#include "drivers/ip/interfaces.hpp"
#include "protocols/codec.hpp"

namespace troupe::drivers {
namespace {

using namespace std::chrono_literals;

constexpr auto redial_after = 20ms;
constexpr std::size_t most_unsent = 16;
constexpr std::size_t longest_message = 16 << 20;

/// Bounds on `reached_at_` and `outcomes_`, whose nodes may have gone.
constexpr std::size_t most_remembered = 4 * clusters::max_members;
constexpr std::size_t most_outcomes = 128;

} // namespace

std::string pack_address(std::span<const ip_endpoint> endpoints) {
  const auto bytes = std::as_bytes(endpoints.first(std::min(endpoints.size(), max_addresses)));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

member_record record_of(const clusters::member_entry& member) {
  member_record made{member.id, {member.host, {}}};
  const std::size_t count = std::min(member.address.size() / sizeof(ip_endpoint), max_addresses);
  member.address.copy(reinterpret_cast<char*>(made.at.addresses.data()),
                      count * sizeof(ip_endpoint));
  return made;
}

member_sockets::member_sockets(keyring keys, std::chrono::nanoseconds idle_timeout)
    : keys_{std::move(keys)}, idle_timeout_{idle_timeout} {}

void member_sockets::send(const clusters::member_entry& to, clusters::envelope message) {
  outgoing_.emplace_back(to, protocols::encode(message));
}

/// Until a node has answered, each of its addresses gets a copy: some may lead to other machines.
void member_sockets::flush() {
  for (const auto& [to, bytes] : std::exchange(outgoing_, {})) {
    channel_state* best = nullptr;
    for (channel_state& each : channels_)
      if (to.id != peer{} && each.other == to.id && !each.conn.ended() &&
          (best == nullptr || each.heard_at > best->heard_at))
        best = &each;
    const auto leads_there = [&, &address = to.address](const channel_state& each) {
      return best != nullptr ? &each == best : !address.empty() && each.address == address;
    };
    if (!to.address.empty() && std::ranges::none_of(channels_, leads_there))
      dial(to);
    for (channel_state& each : channels_) {
      if (!leads_there(each))
        continue;
      each.unsent.push_back(bytes);
      if (each.unsent.size() > most_unsent)
        each.unsent.pop_front();
      write(each);
    }
  }
}

void member_sockets::dial(const clusters::member_entry& to) {
  const auto now = clock::now();
  std::erase_if(dialled_at_, [&](const auto& each) { return now - each.second >= redial_after; });
  if (!dialled_at_.emplace(to.address, now).second)
    return;
  const member_record listed = record_of(to);
  std::vector<dial_plan> plans;
  if (const auto known = reached_at(to.id))
    plans.push_back({*known});
  try {
    const std::vector<interface_address> own = rail_addresses();
    for (const ip_endpoint& address : listed.at.endpoints())
      for (const dial_plan& each : plans_for(address, own))
        if (each.from || plans.empty() || each.to != plans.front().to)
          plans.push_back(each);
    for (const dial_plan& each : plans)
      channels_.push_back({connection::as_client(keys_, each), to.address});
  } catch (const std::runtime_error& failure) {
    outcomes_[listed.address()] = failure.what();
  }
}

/// A frame that is not full ends a message.
void member_sockets::write(channel_state& state) {
  if (!state.conn.is_usable())
    return;
  if (state.conn.has_client_key())
    return state.conn.disown("a key for clients does not let a node join");
  state.conn.never_wait();
  for (; !state.unsent.empty(); state.unsent.pop_front()) {
    const std::span<const std::byte> bytes = state.unsent.front();
    for (std::size_t at = 0; at <= bytes.size(); at += max_frame_bytes)
      if (const auto failure = state.conn.channel().send(
              frame_kind::membership,
              bytes.subspan(at, std::min(max_frame_bytes, bytes.size() - at))))
        return state.conn.end(failure.message());
  }
}

void member_sockets::adopt(std::list<connection>& callers) {
  for (connection& each : callers)
    channels_.push_back({std::move(each)});
  callers.clear();
}

void member_sockets::list(std::vector<pollfd>& sockets) const {
  for (const channel_state& each : channels_)
    sockets.push_back(each.conn.awaited());
}

void member_sockets::read(channel_state& state, listener to) {
  for (const frame& received : state.conn.take_frames()) {
    if (received.kind != frame_kind::membership)
      continue;
    state.partial.insert(state.partial.end(), received.body.begin(), received.body.end());
    if (received.body.size() == max_frame_bytes && state.partial.size() < longest_message)
      continue;
    clusters::envelope message;
    try {
      message = protocols::decode<clusters::envelope>(std::exchange(state.partial, {}));
    } catch (const std::runtime_error& failure) {
      return state.conn.end(
          fmt::format("a message about members is malformed: {}", failure.what()));
    }
    state.heard_at = clock::now();
    if (std::exchange(state.other, message.from) != message.from && state.conn.plan() != nullptr) {
      reached_at_[message.from] = state.conn.plan()->to;
      outcomes_.erase(state.conn.plan()->to.text());
    }
    to.hear(message);
  }
}

void member_sockets::note_end(const channel_state& ended) {
  const dial_plan* const plan = ended.conn.plan();
  if (plan == nullptr)
    return;
  outcomes_[plan->to.text()] = ended.conn.ended() ? ended.conn.ended()->cause : "no answer in time";
  if (!ended.conn.mismatch().empty())
    mismatch_ = fmt::format("{}: {}", plan->to.text(), ended.conn.mismatch());
}

void member_sockets::serve(const std::set<int>& ready, listener to) {
  std::set<std::string> failed;
  channels_.remove_if([&](channel_state& each) {
    if (std::exchange(each.is_unread, false) || each.conn.dialling() ||
        ready.contains(each.conn.awaited().fd)) {
      each.conn.serve();
      read(each, to);
      write(each);
    }
    if (!each.conn.ended() && clock::now() - each.heard_at < idle_timeout_)
      return false;
    note_end(each);
    if (each.other == peer{})
      failed.insert(each.address);
    return true;
  });
  for (const std::string& address : failed)
    if (std::ranges::count(channels_, address, &channel_state::address) == 0)
      to.note_unreachable(address);
  if (reached_at_.size() > most_remembered)
    std::erase_if(reached_at_, [&](const auto& each) {
      return std::ranges::count(channels_, each.first, &channel_state::other) == 0;
    });
  if (outcomes_.size() > most_outcomes)
    outcomes_.clear();
}

std::optional<ip_endpoint> member_sockets::reached_at(peer id) const {
  const auto found = reached_at_.find(id);
  return found != reached_at_.end() ? std::optional{found->second} : std::nullopt;
}

std::vector<std::string> member_sockets::outcomes_at(const std::string& address) const {
  std::vector<std::string> all;
  for (const member_record listed = record_of({.address = address});
       const ip_endpoint& each : listed.at.endpoints()) {
    const auto found = outcomes_.find(each.text());
    all.push_back(fmt::format("{} ({})", each.text(),
                              found != outcomes_.end() ? found->second : "no answer in time"));
  }
  return all;
}

} // namespace troupe::drivers
