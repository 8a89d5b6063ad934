#include "drivers/control/connection.hpp"

#include <stdexcept>

#include <fmt/format.h>
#include <sodium.h>

#include "drivers/ip/tcp.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {

using protocols::loss;

connection::connection(const ticket& pass, descriptor socket, protocols::peer_id peer) noexcept
    : pass_{pass}, line_{std::move(socket)}, stage_{stage::dialling}, peer_{peer}, has_peer_{true} {
  if (!line_.is_tcp())
    say_hello();
}

connection::connection(const ticket& pass, descriptor socket, callers welcome) noexcept
    : pass_{pass}, welcome_{welcome}, line_{std::move(socket)}, stage_{stage::needs_hello} {}

pollfd connection::awaited() const noexcept {
  return {line_.socket().get(), static_cast<short>(dialling() ? POLLOUT : POLLIN), 0};
}

void connection::say_hello() noexcept {
  hello& opening = transcript_.opening;
  opening = {protocols::wire_version, pass_.self(), peer_, {}};
  ::randombytes_buf(opening.fresh.data(), opening.fresh.size());
  line_.send(frame_kind::hello, body_of(opening));
  stage_ = stage::needs_challenge;
}

void connection::finish_dialling() {
  if (pollfd socket = awaited(); ::poll(&socket, 1, 0) <= 0)
    return;
  const std::error_code failure = dial_result(line_.socket());
  fell_silent_ = failure == std::errc::host_unreachable || failure == std::errc::timed_out;
  if (failure)
    ended_ = {failure == std::errc::connection_refused ? loss::kind::left : loss::kind::vanished,
              failure.message()};
  else
    say_hello();
}

void connection::serve() {
  if (dialling())
    return finish_dialling();
  try {
    for (frame received; !ended_;) {
      const receipt got = line_.receive(received);
      if (got == receipt::nothing)
        return;
      has_heard_ = true;
      was_cut_ = got == receipt::closed && trusted();
      if (got == receipt::frame)
        handle(received);
      else if (trusted())
        ended_ = {loss::kind::vanished, "has ended without closing its node"};
      else
        ended_ = {loss::kind::left, "has ended"};
    }
  } catch (const silent_host& fault) {
    was_cut_ = fell_silent_ = trusted();
    ended_ = {trusted() ? loss::kind::crashed : loss::kind::vanished,
              fmt::format("cannot be reached: {}", fault.what())};
  } catch (const std::runtime_error& fault) {
    end(fault.what());
  }
}

void connection::end(const std::string& why) {
  refuse(why);
  ended_ = {loss::kind::vanished, "cannot be reached: " + why};
}

void connection::handle(frame& received) {
  const auto is = [&](frame_kind kind, stage in) { return received.kind == kind && stage_ == in; };
  explained_ = received.kind == frame_kind::goodbye || received.kind == frame_kind::refusal;
  if (received.kind == frame_kind::goodbye) {
    ended_ = {loss::kind::left, "has closed its node"};
  } else if (received.kind == frame_kind::refusal) {
    mismatch_ = stage_ == stage::needs_hello ? "" : received.text();
    ended_ = {loss::kind::vanished, fmt::format("has refused the link: {}", received.text())};
  } else if (is(frame_kind::hello, stage::needs_hello)) {
    on_hello(received);
  } else if (is(frame_kind::challenge, stage::needs_challenge)) {
    on_challenge(received);
  } else if (is(frame_kind::proof, stage::needs_proof)) {
    verify(frame_kind::proof, received.read<signature>());
  } else if (trusted() &&
             (received.kind == frame_kind::offer || received.kind == frame_kind::route ||
              received.kind == frame_kind::card)) {
    has_had_card_ = true;
    if (theirs_.add(received))
      cards_.push_back(std::exchange(theirs_, {}));
  } else if (trusted() && received.kind >= frame_kind::ready) {
    frames_.push_back(std::move(received));
  } else {
    throw std::runtime_error{"a control message came out of turn"};
  }
}

void connection::on_hello(const frame& received) {
  if (const auto version = received.read<std::uint64_t>(); version != protocols::wire_version)
    throw std::runtime_error{
        mismatch_ = fmt::format("the caller has wire version {}, and the callee has {}", version,
                                protocols::wire_version)};
  const hello& opening = transcript_.opening = received.read<hello>();
  const bool open = welcome_ == callers::any;
  const bool visits = open && opening.callee == protocols::membership{opening.caller, 2}.peer_of(1);
  if ((opening.callee != pass_.self() && !visits) || opening.caller == pass_.self() ||
      (!open && !pass_.universe().contains(opening.caller)))
    throw std::runtime_error{"the caller belongs to another job"};
  peer_ = opening.caller;
  has_peer_ = true;
  ::randombytes_buf(transcript_.answer.data(), transcript_.answer.size());
  line_.send(frame_kind::challenge,
             body_of(challenge{transcript_.answer, sign(frame_kind::challenge)}));
  stage_ = stage::needs_proof;
}

void connection::on_challenge(const frame& received) {
  const auto answer = received.read<challenge>();
  transcript_.answer = answer.fresh;
  verify(frame_kind::challenge, answer.proof);
  line_.send(frame_kind::proof, body_of(sign(frame_kind::proof)));
}

connection::signature connection::sign(frame_kind kind) noexcept {
  static_assert(sizeof(signature) == crypto_auth_BYTES && sizeof(job_key) == crypto_auth_KEYBYTES);
  transcript_.signed_in = static_cast<std::uint64_t>(kind);
  signature made{};
  ::crypto_auth(made.data(), reinterpret_cast<const unsigned char*>(&transcript_),
                sizeof transcript_, pass_.key.data());
  return made;
}

void connection::verify(frame_kind kind, const signature& theirs) {
  if (::crypto_verify_32(sign(kind).data(), theirs.data()) != 0)
    throw std::runtime_error{mismatch_ = "the two ends hold different job keys"};
  stage_ = stage::trusted;
}

std::optional<card> connection::take_card() noexcept {
  if (cards_.empty())
    return std::nullopt;
  card oldest = std::move(cards_.front());
  cards_.erase(cards_.begin());
  return oldest;
}

void connection::send(const card& mine) {
  const std::error_code failure = mine.send(line_);
  // If the peer has gone, what it sent last says why.
  if (failure && failure != std::errc::broken_pipe && failure != std::errc::connection_reset)
    ended_ = {loss::kind::vanished, fmt::format("cannot be sent an offer: {}", failure.message())};
}

void connection::refuse(const std::string& why) const noexcept {
  line_.send(frame_kind::refusal,
             std::as_bytes(std::span{why}).first(std::min(why.size(), max_frame_bytes)));
}

} // namespace troupe::drivers
