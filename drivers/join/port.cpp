#include "drivers/join/port.hpp"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sodium.h>

#include "drivers/doorbell.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/join/listening.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
namespace {

constexpr std::chrono::milliseconds time_between_checks{50};

/// The listener has rank 0, and any caller rank 1.
ticket pass_for(const port_secret& secret, int rank) noexcept {
  return {protocols::wire_version, rank, 2, 0, secret.id, secret.key};
}

void await_sockets(std::vector<pollfd> sockets, const std::list<connection>& connections) {
  for (const connection& each : connections)
    sockets.push_back(each.awaited());
  await_any(sockets, time_between_checks);
}

std::list<connection> dial_port(const port_address& address) {
  const credentials own{pass_for(address.secret, 1)};
  std::list<connection> attempts;
  try {
    attempts.emplace_back(own, dial(address.secret.id), address.secret.id);
  } catch (const std::system_error& failure) {
    if (failure.code() != std::errc::connection_refused)
      throw;
    for (const ip_endpoint& each : address.endpoints)
      attempts.emplace_back(own, dial_plan{each}, address.secret.id);
  }
  return attempts;
}

} // namespace

std::string port_address::name() const {
  constexpr std::size_t longest = 255;
  std::string text =
      fmt::format("troupe,{},{:02x}", to_string(secret.id), fmt::join(secret.key, ""));
  for (const ip_endpoint& each : endpoints)
    if (!each.address.is_link_local() && text.size() + 1 + each.text().size() <= longest)
      text += "," + each.text();
  return text;
}

port_address port_address::named(std::string_view name) try {
  const std::vector<std::string> parts =
      absl::StrSplit(absl::StripAsciiWhitespace(std::string{name}), ',');
  port_address made{};
  std::uint64_t id = 0;
  if (parts.size() < 3 || !absl::EqualsIgnoreCase(parts[0], "troupe") ||
      !absl::SimpleHexAtoi(parts[1], &id) || parts[2].size() != 2 * made.secret.key.size() ||
      ::sodium_hex2bin(made.secret.key.data(), made.secret.key.size(), parts[2].data(),
                       parts[2].size(), nullptr, nullptr, nullptr) != 0)
    throw std::runtime_error{"it is not one that Troupe has given, or has been cut short"};
  made.secret.id = protocols::peer_id{id};
  for (const std::string& each : std::span{parts}.subspan(3))
    made.endpoints.push_back(resolve(each).endpoints.at(0));
  return made;
} catch (const std::runtime_error& failure) {
  throw error{errc::cannot_join, fmt::format("the port's name is wrong: {}", failure.what())};
}

/// It counts waits and not time, so that an end that was stopped itself blames nobody.
void port_call::check_timeout(int waits) const {
  if (waits * time_between_checks > timeout_)
    throw error{errc::cannot_join, "the other side has stopped answering"};
}

void port_call::send(std::span<const std::byte> message) {
  const channel& out = other_.channel();
  int waits = 0;
  for (bool has_more = true; has_more;) {
    const auto part = message.first(std::min(message.size(), max_frame_bytes));
    const std::error_code failure = out.send(frame_kind::port_message, part);
    if (pollfd room{out.socket().get(), POLLOUT, 0}; failure == std::errc::operation_would_block) {
      waits = await_any({&room, 1}, time_between_checks) ? 0 : waits + 1;
      check_timeout(waits);
      continue;
    }
    if (failure)
      throw error{errc::cannot_join, "the other side has gone: " + failure.message()};
    has_more = part.size() == max_frame_bytes;
    message = message.subspan(part.size());
  }
}

std::vector<std::byte> port_call::receive(const wait_check& check) {
  int waits = 0;
  for (std::vector<std::byte> message;;) {
    other_.serve();
    for (const frame& part : other_.take_frames()) {
      message.insert(message.end(), part.body.begin(), part.body.end());
      if (part.body.size() < max_frame_bytes)
        return message;
    }
    if (other_.ended())
      throw error{errc::cannot_join, "the other side has ended, or given up"};
    pollfd socket = other_.awaited();
    waits = await_any({&socket, 1}, time_between_checks) ? 0 : waits + 1;
    check_timeout(waits);
    check();
  }
}

port_call call_port(const port_address& address, const protocols::settings& settings,
                    const wait_check& check) {
  checked(::sodium_init(), "cannot start libsodium");
  std::string why = address.endpoints.empty()
                        ? "it is closed, or on another host and not open to the network"
                        : "";
  for (std::list<connection> attempts = dial_port(address); !attempts.empty();) {
    await_sockets({}, attempts);
    for (auto next = attempts.begin(); next != attempts.end();) {
      const auto each = next++;
      each->serve();
      if (!each->dialling())
        limit_silence(each->channel().socket(), settings.failure_timeout);
      if (!each->take_frames().empty())
        return port_call{std::move(*each), settings.failure_timeout};
      if (!each->ended())
        continue;
      why = !each->mismatch().empty() ? "it does not have the secret that is in this name"
            : each->dialling()
                ? fmt::format("{}: {}", each->plan()->to.text(), each->ended()->cause)
                : "it has been closed";
      attempts.erase(each);
    }
    check();
  }
  throw error{errc::cannot_join, "cannot connect to the port: " + why};
}

port_listener::port_listener(bool is_on_network, const protocols::settings& settings)
    : address_{{fresh_identity(), {}}}, max_strangers_{static_cast<std::size_t>(
                                            settings.max_handshakes)},
      failure_timeout_{settings.failure_timeout} {
  ::randombytes_buf(address_.secret.key.data(), address_.secret.key.size());
  if (is_on_network) {
    const contact at = listen_on_network(listeners_, settings);
    address_.endpoints.assign(at.endpoints().begin(), at.endpoints().end());
  }
  listeners_.push_back(listen_as(address_.secret.id));
}

void port_listener::take_calls() {
  const auto is_stranger = std::not_fn(&connection::trusted);
  for (const descriptor& listener : listeners_) {
    while (descriptor socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      if (std::cmp_greater_equal(std::ranges::count_if(callers_, is_stranger), max_strangers_))
        callers_.erase(std::ranges::find_if(callers_, is_stranger));
      limit_silence(socket, failure_timeout_);
      callers_.emplace_back(credentials{pass_for(address_.secret, 0)}, std::move(socket));
    }
    // NOLINTNEXTLINE(clang-analyzer-unix.Errno): the loop ends only when accept4 fails.
    if (errno == EMFILE || errno == ENFILE)
      throw_system_error("cannot accept a call");
  }
  for (connection& each : callers_)
    each.serve();
  callers_.remove_if([](const connection& each) { return each.ended() || each.attachment(); });
}

/// A caller may give up until it has been told that it is its turn, and not afterwards.
std::pair<port_call, std::vector<std::byte>> port_listener::accept(const wait_check& check) {
  for (;; check()) {
    // Another thread may be accepting too, and this one must still run its checks.
    const std::unique_lock lock{mutex_, std::chrono::system_clock::now() + time_between_checks};
    if (!lock)
      continue;
    take_calls();
    const auto first = std::ranges::find_if(callers_, &connection::trusted);
    if (first == callers_.end()) {
      std::vector<pollfd> sockets;
      for (const descriptor& listener : listeners_)
        sockets.push_back({listener.get(), POLLIN, 0});
      await_sockets(std::move(sockets), callers_);
      continue;
    }
    port_call chosen{std::move(*first), failure_timeout_};
    callers_.erase(first);
    try {
      chosen.send({});
      std::vector<std::byte> message = chosen.receive(check);
      return {std::move(chosen), std::move(message)};
    } catch (const error&) {
      continue; // If it was `check` that threw, it does so again.
    }
  }
}

} // namespace troupe::drivers
