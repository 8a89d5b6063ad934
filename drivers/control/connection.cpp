#include "drivers/control/connection.hpp"

#include <stdexcept>

#include <fmt/format.h>
#include <sodium.h>

#include "drivers/registry.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
namespace {

using protocols::loss;

constexpr std::size_t max_offers = 64;

/// Starts an `offer` frame. The driver's own bytes follow.
struct offer_header {
  std::array<char, max_driver_name> driver;
  std::uint64_t latency_ns;
};

template <class T>
T body_as(const frame& received) {
  if (const auto body = received.as<T>())
    return *body;
  throw std::runtime_error{"a control message is too short"};
}

} // namespace

connection::connection(const ticket& pass, protocols::peer_id peer)
    : pass_{pass}, socket_{dial(peer)}, stage_{stage::needs_challenge}, peer_{peer} {
  hello& opening = transcript_.opening;
  opening = {protocols::wire_version, pass.self(), peer, {}};
  ::randombytes_buf(opening.fresh.data(), opening.fresh.size());
  send_frame(socket_, frame_kind::hello, body_of(opening));
}

connection::connection(const ticket& pass, descriptor socket) noexcept
    : pass_{pass}, socket_{std::move(socket)}, stage_{stage::needs_hello} {}

void connection::serve() {
  try {
    for (frame received; !ended_;) {
      const receipt got = receive_frame(socket_, received);
      if (got == receipt::nothing)
        return;
      if (got == receipt::frame)
        handle(received);
      else if (trusted())
        ended_ = {loss::kind::vanished, "has ended without closing its node"};
      else
        ended_ = {loss::kind::left, "has ended"};
    }
  } catch (const std::runtime_error& fault) {
    refuse(fault.what());
    ended_ = {loss::kind::vanished, fmt::format("cannot be reached: {}", fault.what())};
  }
}

void connection::handle(frame& received) {
  const auto is = [&](frame_kind kind, stage in) { return received.kind == kind && stage_ == in; };
  explained_ = received.kind == frame_kind::goodbye || received.kind == frame_kind::refusal;
  if (received.kind == frame_kind::goodbye) {
    ended_ = {loss::kind::left, "has closed its node"};
  } else if (received.kind == frame_kind::refusal) {
    ended_ = {loss::kind::vanished, fmt::format("has refused the link: {}", received.text())};
  } else if (is(frame_kind::hello, stage::needs_hello)) {
    on_hello(received);
  } else if (is(frame_kind::challenge, stage::needs_challenge)) {
    on_challenge(received);
  } else if (is(frame_kind::proof, stage::needs_proof)) {
    verify(frame_kind::proof, body_as<signature>(received));
  } else if (is(frame_kind::offer, stage::trusted) && theirs_.offers.size() < max_offers) {
    on_offer(received);
  } else if (is(frame_kind::card, stage::trusted)) {
    theirs_.credit = body_as<std::uint64_t>(received);
    card_complete_ = true;
  } else {
    throw std::runtime_error{"a control message came out of turn"};
  }
}

void connection::on_hello(const frame& received) {
  if (const auto version = body_as<std::uint64_t>(received); version != protocols::wire_version)
    throw std::runtime_error{fmt::format("the caller has wire version {}, and rank {} has {}",
                                         version, pass_.rank, protocols::wire_version)};
  const hello& opening = transcript_.opening = body_as<hello>(received);
  if (opening.callee != pass_.self() || opening.caller == pass_.self() ||
      !pass_.world().contains(opening.caller))
    throw std::runtime_error{"the caller belongs to another job"};
  peer_ = opening.caller;
  ::randombytes_buf(transcript_.answer.data(), transcript_.answer.size());
  send_frame(socket_, frame_kind::challenge,
             body_of(challenge{transcript_.answer, sign(frame_kind::challenge)}));
  stage_ = stage::needs_proof;
}

void connection::on_challenge(const frame& received) {
  const auto answer = body_as<challenge>(received);
  transcript_.answer = answer.fresh;
  verify(frame_kind::challenge, answer.proof);
  send_frame(socket_, frame_kind::proof, body_of(sign(frame_kind::proof)));
}

void connection::on_offer(frame& received) {
  const auto header = body_as<offer_header>(received);
  theirs_.offers.push_back(
      {{header.driver.data(), ::strnlen(header.driver.data(), header.driver.size())},
       std::chrono::nanoseconds{std::min<std::uint64_t>(header.latency_ns, 1ULL << 60)},
       {received.body.begin() + sizeof header, received.body.end()},
       std::move(received.descriptors)});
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
    throw std::runtime_error{"the two ends hold different job keys"};
  stage_ = stage::trusted;
}

std::optional<card> connection::take_card() noexcept {
  if (!std::exchange(card_complete_, false))
    return std::nullopt;
  return std::exchange(theirs_, {});
}

void connection::send(const card& mine) {
  std::error_code failure;
  for (const card::offer& each : mine.offers) {
    offer_header header{{}, static_cast<std::uint64_t>(each.latency.count())};
    each.driver.copy(header.driver.data(), header.driver.size());
    std::vector<std::byte> body(sizeof header + each.bytes.size());
    std::ranges::copy(each.bytes, std::ranges::copy(body_of(header), body.begin()).out);
    failure = failure ? failure : send_frame(socket_, frame_kind::offer, body, each.descriptors);
  }
  failure = failure ? failure : send_frame(socket_, frame_kind::card, body_of(mine.credit));
  // If the peer has gone, what it sent last says why.
  if (failure && failure != std::errc::broken_pipe && failure != std::errc::connection_reset)
    ended_ = {loss::kind::vanished, fmt::format("cannot be sent an offer: {}", failure.message())};
}

void connection::refuse(const std::string& why) const noexcept {
  send_frame(socket_, frame_kind::refusal,
             std::as_bytes(std::span{why}).first(std::min(why.size(), max_frame_bytes)));
}

} // namespace troupe::drivers
