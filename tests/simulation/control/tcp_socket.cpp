#include "tests/simulation/control/tcp_socket.hpp"

#include <linux/tcp.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "tests/simulation/control/network.hpp"

namespace troupe::simulation {

int tcp_socket::bind(std::uint16_t port) {
  if (wires_.listener_at({near_.host, port}) != nullptr)
    return -EADDRINUSE;
  near_.port = port;
  return 0;
}

void tcp_socket::listen() {
  stage_ = stage::listening;
  wires_.add_listener(*this);
}

tcp_socket* tcp_socket::accept() {
  if (backlog_.empty())
    return nullptr;
  tcp_socket* const oldest = backlog_.front();
  backlog_.pop_front();
  return oldest;
}

void tcp_socket::connect(socket_address to) {
  near_.port = wires_.unused_port();
  far_ = to;
  stage_ = stage::dialling;
  dial();
  retry_later();
}

void tcp_socket::dial() {
  wires_.carry(near_.host, far_.host, [this] { hear_call(); });
}

/// This runs at the host that has been called.
void tcp_socket::hear_call() {
  if (other_ == nullptr || other_->stage_ == stage::closed) {
    tcp_socket* const listener = wires_.listener_at(far_);
    if (listener == nullptr)
      return wires_.carry(far_.host, near_.host, [this] { fail(ECONNREFUSED); });
    other_ = &wires_.open(far_, listener->wake_);
    other_->stage_ = stage::answering;
    other_->far_ = near_;
    other_->other_ = this;
    other_->listener_ = listener;
  }
  other_->transmit(false, true);
}

long tcp_socket::send(std::span<const char> bytes) {
  if (stage_ != stage::connected || !writes_)
    return error_ != 0 ? -take_error() : -EPIPE;
  const bool was_idle = !has_unacknowledged();
  unacknowledged_.append(bytes.begin(), bytes.end());
  wires_.time().note(bytes.size());
  push(was_idle);
  return static_cast<long>(bytes.size());
}

/// After a timeout, new bytes wait for the next retry.
void tcp_socket::push(bool was_idle) {
  if (retries_ == 0)
    transmit(true, true);
  if (was_idle)
    retry_later();
}

long tcp_socket::receive(std::span<char> into, bool peeks) {
  if (unread_.empty())
    return ended_at_ || !reads_ ? -take_error() : -EAGAIN;
  const std::size_t count = unread_.copy(into.data(), into.size());
  unread_.erase(0, peeks ? 0 : count);
  return static_cast<long>(count);
}

void tcp_socket::shut_down(bool reading, bool writing) {
  if (stage_ != stage::connected) {
    for (tcp_socket* const each : std::exchange(backlog_, {}))
      each->abort();
    return fail(ECONNRESET);
  }
  reads_ = reads_ && !reading;
  if (writing && std::exchange(writes_, false)) {
    owes_last_ = true;
    push(unacknowledged_.empty());
  }
  wake_();
}

void tcp_socket::close() {
  keep_alive_ = {};
  unread_.empty() ? shut_down(true, true) : abort();
}

short tcp_socket::events() const noexcept {
  if (stage_ == stage::closed)
    return POLLIN | POLLOUT | POLLHUP;
  const bool is_readable = !backlog_.empty() || !unread_.empty() || ended_at_ || !reads_;
  return static_cast<short>((is_readable ? POLLIN : 0) | (is_connected() ? POLLOUT : 0));
}

int tcp_socket::take_error() noexcept {
  return std::exchange(error_, 0);
}

void tcp_socket::describe(tcp_info& facts) const {
  facts.tcpi_unacked = is_connected() && has_unacknowledged() ? 1 : 0;
  facts.tcpi_probes = is_connected() && is_probing_ ? 1 : 0;
  facts.tcpi_snd_wnd = 1 << 16;
  facts.tcpi_last_ack_recv = static_cast<std::uint32_t>((wires_.time().now() - heard_at_) / 1ms);
  // Linux counts the SYN of a socket that it has dialled.
  facts.tcpi_bytes_acked = acknowledged_ + (listener_ == nullptr ? 1 : 0);
  facts.tcpi_bytes_received = received_;
  facts.tcpi_segs_in = segments_;
}

void tcp_socket::keep_alive(duration pause) {
  if (std::exchange(keep_alive_, pause) == 0s)
    probe_when_idle();
}

void tcp_socket::probe_when_idle() {
  if (!is_connected() || keep_alive_ == 0s)
    return;
  const moment now = wires_.time().now();
  const bool is_due = now >= heard_at_ + keep_alive_;
  if (is_due && !has_unacknowledged()) {
    is_probing_ = true;
    transmit(false, true);
  }
  wires_.time().at((is_due ? now : heard_at_) + keep_alive_, [this] { probe_when_idle(); });
}

void tcp_socket::fail(int error) {
  if (std::exchange(stage_, stage::closed) == stage::closed)
    return;
  error_ = error;
  ended_at_ = ended_at_.value_or(wires_.time().now());
  wake_();
}

void tcp_socket::abort() {
  if (is_connected())
    send_reset();
  fail(ECONNRESET);
}

void tcp_socket::send_reset() {
  wires_.carry(near_.host, far_.host, [to = other_] { to->fail(ECONNRESET); });
}

void tcp_socket::transmit(bool with_bytes, bool wants_answer) {
  wires_.carry(
      near_.host, far_.host,
      [to = other_,
       sent = segment{acknowledged_, with_bytes ? unacknowledged_ : "", with_bytes && owes_last_,
                      received_, ended_at_.has_value(), wants_answer}] { to->hear(sent); });
}

void tcp_socket::retry_later() {
  const duration first = stage_ == stage::dialling ? 1s : 200ms + wires_.latency();
  const duration pause = std::min(first * (1 << std::min(retries_, 10U)), longest_pause_);
  wires_.time().after(pause, [this, timer = ++timer_] {
    if (timer != timer_ || stage_ == stage::closed)
      return;
    ++retries_;
    stage_ == stage::dialling ? dial() : transmit(true, true);
    retry_later();
  });
}

void tcp_socket::hear(const segment& heard) {
  const std::uint64_t end = heard.offset + heard.bytes.size();
  if (stage_ == stage::closed || (stage_ == stage::answering && !listener_->is_listening()) ||
      (end > received_ && !reads_ && !writes_)) {
    send_reset();
    return fail(ECONNRESET);
  }
  if (stage_ == stage::answering)
    listener_->backlog_.push_back(this);
  if (std::exchange(stage_, stage::connected) == stage::dialling) {
    retries_ = 0;
    ++timer_;
  }
  ++segments_;
  heard_at_ = wires_.time().now();
  is_probing_ = false;
  if (end > received_)
    unread_.append(heard.bytes, std::exchange(received_, end) - heard.offset);
  if (heard.is_last && !ended_at_)
    ended_at_ = heard_at_;
  hear_acknowledgement(heard);
  if (heard.wants_answer)
    transmit(false, false);
  wake_();
}

void tcp_socket::hear_acknowledgement(const segment& heard) {
  if (heard.acknowledges <= acknowledged_ && !(heard.acknowledges_last && owes_last_))
    return;
  unacknowledged_.erase(0, heard.acknowledges - acknowledged_);
  acknowledged_ = heard.acknowledges;
  owes_last_ = owes_last_ && !heard.acknowledges_last;
  const bool has_held_back = std::exchange(retries_, 0) != 0;
  ++timer_;
  if (!has_unacknowledged())
    return;
  if (has_held_back)
    transmit(true, true);
  retry_later();
}

} // namespace troupe::simulation
