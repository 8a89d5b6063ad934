#include "drivers/control/connection.hpp"

#include <stdexcept>

#include <fmt/format.h>
#include <sodium.h>

#include "drivers/ip/tcp.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
namespace {

constexpr const char* different_keys = "the two ends hold different keys; check their key files";

/// Far more than a client sends between two reads. It bounds the time that one client can take from
/// other peers.
constexpr std::size_t most_frames_of_client = 4096;

} // namespace

using protocols::loss;

connection::connection(credentials own, descriptor socket, protocols::peer_id peer)
    : own_{std::move(own)}, channel_{std::move(socket)}, stage_{stage::securing}, peer_{peer},
      has_peer_{true}, untried_{own_keys()} {
  open_call();
}

connection::connection(credentials own, const dial_plan& plan, protocols::peer_id peer,
                       bool outlasts_cuts)
    : own_{std::move(own)}, dialler_{plan}, channel_{descriptor{}}, stage_{stage::dialling},
      peer_{peer}, has_peer_{true}, untried_{own_keys()}, outlasts_cuts_{outlasts_cuts} {
  serve();
}

connection::connection(credentials own, descriptor socket, callers welcome)
    : own_{std::move(own)}, welcome_{welcome}, channel_{std::move(socket)},
      stage_{stage::needs_hello}, named_key_{std::make_shared<std::optional<key_match>>()} {
  channel_.secure_as_callee([keys = own_.keys, named = named_key_](std::string_view name) {
    const std::optional<held_key>& found = named->emplace(match_keys(name, keys())).first;
    return found ? std::optional{found->key} : std::nullopt;
  });
}

connection connection::as_client(keyring keys, const dial_plan& plan) {
  const ticket pass = client_ticket();
  return {{pass, std::move(keys)}, plan, pass.universe().peer_of(1)};
}

std::vector<held_key> connection::own_keys() const {
  std::vector<held_key> keys = own_.keys();
  std::erase_if(keys, std::mem_fn(&held_key::is_for_clients));
  return keys;
}

pollfd connection::awaited() const noexcept {
  return dialling() ? dialler_->awaited() : pollfd{channel_.socket().get(), POLLIN, 0};
}

connection::clock::time_point connection::next_try() const noexcept {
  return dialling() ? dialler_->next_try() : clock::time_point::max();
}

void connection::open_call() {
  if (!channel_.is_tcp())
    return say_hello();
  stage_ = stage::securing;
  channel_.secure_as_caller(name_keys(untried_), untried_.front().key);
}

connection::view connection::own_view() const {
  const ip_endpoint near = near_end(channel_.socket());
  const interface_address* const owner =
      own_.interfaces != nullptr ? owner_of(*own_.interfaces, near) : nullptr;
  view seen{near.address, far_end(channel_.socket()).address, {}};
  (owner != nullptr ? std::string_view{owner->name} : loopback_interface)
      .copy(seen.interface.data(), seen.interface.size());
  return seen;
}

void connection::say_hello() {
  hello& opening = transcript_.opening = {protocols::wire_version, own_.pass.self(), peer_, {}, {}};
  if (channel_.is_tcp())
    opening.seen = own_view();
  else
    ::randombytes_buf(opening.fresh.data(), opening.fresh.size());
  channel_.send(frame_kind::hello, body_of(opening));
  stage_ = channel_.is_tcp() ? stage::needs_welcome : stage::needs_challenge;
}

void connection::finish_dialling() {
  if (descriptor socket = dialler_->serve()) {
    channel_ = drivers::channel{std::move(socket)};
    return open_call();
  }
  const std::error_code failure = dialler_->failure();
  const bool is_silent = failure == std::errc::host_unreachable || failure == std::errc::timed_out;
  if (!failure || (is_silent && outlasts_cuts_))
    return;
  fell_silent_ = is_silent;
  ended_ = {failure == std::errc::connection_refused ? loss::kind::left : loss::kind::vanished,
            failure.message()};
}

void connection::serve() {
  if (ended_)
    return;
  try {
    dialling() ? finish_dialling() : receive_frames();
  } catch (const silent_host& fault) {
    was_cut_ = fell_silent_ = trusted();
    ended_ = {trusted() ? loss::kind::crashed : loss::kind::vanished,
              fmt::format("cannot be reached: {}", fault.what())};
  } catch (const foreign_protocol& fault) {
    if (has_peer_)
      mismatch_ = fault.what();
    end(fault.what());
  } catch (const tls_error& fault) {
    on_tls_failure(fault.what());
  } catch (const std::runtime_error& fault) {
    end(fault.what());
  }
}

void connection::on_tls_failure(const std::string& why) {
  const bool has_named_key = named_key_ != nullptr && *named_key_;
  if (!has_named_key || (*named_key_)->first) {
    if (!trusted() && (has_peer_ || has_named_key))
      mismatch_ = why;
    return end(why);
  }
  // While keys rotate, the caller comes again with its old key, so this is worth no warning.
  if (!(*named_key_)->has_later)
    mismatch_ = different_keys;
  end(different_keys);
}

void connection::receive_frames() {
  for (frame received; !ended_ && !attachment_ && !dialling();) {
    const receipt got = channel_.receive(received);
    if (stage_ == stage::securing && channel_.is_secure())
      say_hello();
    if (got == receipt::nothing)
      return;
    if (has_client_key_ && frames_.size() + addresses_.size() > most_frames_of_client)
      return end("a client has flooded its control connection");
    has_heard_ = true;
    was_cut_ = got == receipt::closed && trusted();
    if (got == receipt::frame)
      handle(received);
    else if (trusted())
      ended_ = {loss::kind::vanished, "has ended without closing its node"};
    else
      ended_ = {loss::kind::left, "has ended"};
  }
}

void connection::end(const std::string& why) {
  refuse(why);
  ended_ = {loss::kind::vanished, "cannot be reached: " + why};
}

void connection::disown(const std::string& why) {
  end(mismatch_ = why);
  stage_ = stage::needs_hello;
  has_peer_ = false;
}

void connection::make_spare() noexcept {
  if (!std::exchange(is_spare_, true))
    channel_.send(frame_kind::spare);
}

void connection::handle(frame& received) {
  const auto is = [&](frame_kind kind, stage in) { return received.kind == kind && stage_ == in; };
  explained_ = received.kind == frame_kind::goodbye || received.kind == frame_kind::refusal;
  is_settled_ = trusted();
  if (received.kind == frame_kind::goodbye) {
    ended_ = {loss::kind::left, "has closed its node"};
  } else if (received.kind == frame_kind::refusal) {
    on_refusal(received);
  } else if (is(frame_kind::hello, stage::needs_hello)) {
    on_hello(received);
  } else if (is(frame_kind::attach, stage::needs_hello) && channel_.is_tcp() &&
             !channel_.is_secure()) {
    attachment_ = std::move(received);
  } else if (is(frame_kind::welcome, stage::needs_welcome)) {
    has_client_key_ = received.read<welcome>().took_client_key != 0;
    channel_.send(frame_kind::proof);
    trust_over_tcp(received.read<welcome>().seen);
  } else if (is(frame_kind::challenge, stage::needs_challenge)) {
    on_challenge(received);
  } else if (is(frame_kind::proof, stage::needs_proof)) {
    on_proof(received);
  } else if (is(frame_kind::spare, stage::trusted)) {
    make_spare();
    ended_ = {loss::kind::left, "has another connection"};
  } else if (trusted() &&
             (received.kind == frame_kind::offer || received.kind == frame_kind::route ||
              received.kind == frame_kind::endpoint)) {
    if (theirs_.add(received))
      addresses_.push_back(std::exchange(theirs_, {}));
  } else if (trusted() && received.kind >= frame_kind::ready) {
    // The wire fixes these numbers, and the lower ones are all handled above or out of turn.
    frames_.push_back(std::move(received));
  } else {
    throw std::runtime_error{"a control message came out of turn"};
  }
}

void connection::on_refusal(const frame& received) {
  if (stage_ == stage::securing && dialler_ && untried_.size() > 1) {
    untried_.erase(untried_.begin());
    dialler_ = dialler{dialler_->plan()};
    stage_ = stage::dialling;
    explained_ = false;
    return;
  }
  mismatch_ = stage_ == stage::needs_hello ? "" : received.text();
  ended_ = {loss::kind::vanished, fmt::format("has refused the link: {}", received.text())};
}

void connection::on_hello(const frame& received) {
  if (const auto version = received.read<std::uint64_t>(); version != protocols::wire_version)
    throw std::runtime_error{
        mismatch_ = fmt::format("the caller has wire version {}, and the callee has {}", version,
                                protocols::wire_version)};
  if (channel_.is_tcp() && !channel_.is_secure())
    throw std::runtime_error{"the caller has not started TLS"};
  const hello& opening = transcript_.opening = received.read<hello>();
  const ticket& pass = own_.pass;
  const bool open = welcome_ == callers::any;
  const bool calls_as_client =
      open && opening.callee == protocols::membership{opening.caller, 2}.peer_of(1);
  if ((opening.callee != pass.self() && !calls_as_client) || opening.caller == pass.self() ||
      (!open && is_client_id(opening.caller)))
    throw std::runtime_error{"the caller belongs to another job"};
  has_client_key_ = channel_.is_tcp() && named_key_->value().first.value().is_for_clients;
  if (has_client_key_ && (!calls_as_client || !is_client_id(opening.caller)))
    throw std::runtime_error{mismatch_ = "a key for clients does not let a node join"};
  peer_ = opening.caller;
  has_peer_ = true;
  if (channel_.is_tcp()) {
    if (has_client_key_)
      channel_.never_wait();
    channel_.send(frame_kind::welcome, body_of(welcome{own_view(), has_client_key_ ? 1U : 0U}));
    stage_ = stage::needs_proof;
    return;
  }
  ::randombytes_buf(transcript_.answer.data(), transcript_.answer.size());
  const std::vector<held_key> keys = own_keys();
  const auto text = transcript_for(frame_kind::challenge);
  channel_.send(frame_kind::challenge,
                body_of(challenge{transcript_.answer,
                                  {sign(text, keys.front().key), sign(text, keys.back().key)}}));
  stage_ = stage::needs_proof;
}

void connection::trust_over_tcp(const view& theirs) {
  const view mine = own_view();
  const auto name_in = [](const view& seen) {
    return printable(
        {seen.interface.data(), ::strnlen(seen.interface.data(), seen.interface.size())});
  };
  routes_ = {{name_in(mine), name_in(theirs), dialler_.has_value()}};
  if (mine.near == theirs.far && mine.far == theirs.near)
    routes_.push_back({mine.near.text(), mine.far.text(), dialler_.has_value()});
  stage_ = stage::trusted;
}

void connection::on_challenge(const frame& received) {
  const auto answer = received.read<challenge>();
  transcript_.answer = answer.fresh;
  for (const held_key& each : untried_) {
    for (const signature& theirs : answer.proofs) {
      if (!verify(theirs, transcript_for(frame_kind::challenge), each.key))
        continue;
      channel_.send(frame_kind::proof, body_of(sign(transcript_for(frame_kind::proof), each.key)));
      stage_ = stage::trusted;
      return;
    }
  }
  throw std::runtime_error{mismatch_ = different_keys};
}

/// Over TCP, `proof` only says that the caller keeps the connection. A caller may drop one at any
/// moment before that, which must not look like its death.
void connection::on_proof(const frame& received) {
  if (channel_.is_tcp())
    return trust_over_tcp(transcript_.opening.seen);
  if (std::ranges::none_of(own_keys(), [&](const held_key& each) {
        return verify(received.read<signature>(), transcript_for(frame_kind::proof), each.key);
      }))
    throw std::runtime_error{mismatch_ = different_keys};
  stage_ = stage::trusted;
}

std::span<const std::byte> connection::transcript_for(frame_kind kind) noexcept {
  transcript_.signed_in = static_cast<std::uint64_t>(kind);
  return body_of(transcript_);
}

std::optional<endpoint_address> connection::take_address() noexcept {
  if (addresses_.empty())
    return std::nullopt;
  endpoint_address oldest = std::move(addresses_.front());
  addresses_.erase(addresses_.begin());
  return oldest;
}

void connection::send(const endpoint_address& mine) {
  const std::error_code failure = mine.send(channel_);
  // If the peer has gone, what it sent last says why.
  if (failure && failure != std::errc::broken_pipe && failure != std::errc::connection_reset)
    ended_ = {loss::kind::vanished, fmt::format("cannot be sent an offer: {}", failure.message())};
}

void connection::refuse(const std::string& why) const noexcept {
  channel_.send(frame_kind::refusal,
                std::as_bytes(std::span{why}).first(std::min(why.size(), max_frame_bytes)));
}

} // namespace troupe::drivers
