#pragma once

#include <poll.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "drivers/control/dialler.hpp"
#include "drivers/control/endpoint_address.hpp"
#include "drivers/control/job.hpp"
#include "drivers/control/key_proof.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers {

/// What one end brings to a connection.
struct credentials {
  ticket pass;
  keyring keys = only_key(pass.key);
  std::shared_ptr<const std::vector<interface_address>> interfaces = {}; ///< Those with a rail.
};

/// One control socket between two nodes. Each end proves that it holds a key, and then other
/// frames may pass.
///
///   over TCP      caller    TLS, hello ->                 proof ->
///                 callee                    <- welcome
///   on one host   caller    hello ->                      proof ->
///                 callee                    <- challenge
class connection {
public:
  using clock = std::chrono::steady_clock;

  /// Calls `peer` on a socket that is connected.
  connection(credentials own, descriptor socket, protocols::peer_id peer);

  /// Calls `peer` over TCP. With `outlasts_cuts`, it goes on while no host answers.
  connection(credentials own, const dial_plan& plan, protocols::peer_id peer,
             bool outlasts_cuts = false);

  /// Calls whichever node listens at `plan`, as a client with a fresh identity.
  static connection as_client(keyring keys, const dial_plan& plan);

  /// Whose calls are answered: those of the ranks of jobs, or of clients too. All need a key.
  enum class callers : std::uint8_t { ranks, any };

  /// Answers a call.
  connection(credentials own, descriptor socket, callers welcome = callers::ranks);

  const drivers::channel& channel() const noexcept { return channel_; }

  /// What `serve` waits for, and when it must be called regardless.
  pollfd awaited() const noexcept;
  clock::time_point next_try() const noexcept;

  clock::time_point began() const noexcept { return began_; }

  /// Who is at the other end, or claims to be.
  std::optional<protocols::peer_id> peer() const noexcept {
    return has_peer_ ? std::optional{peer_} : std::nullopt;
  }

  /// The identity by which a caller knows this end.
  protocols::peer_id called_as() const noexcept { return transcript_.opening.callee; }

  /// How it was dialled, if this end has called over TCP.
  const dial_plan* plan() const noexcept { return dialler_ ? &dialler_->plan() : nullptr; }

  bool dialling() const noexcept { return stage_ == stage::dialling; }
  bool trusted() const noexcept { return stage_ == stage::trusted; }

  /// Whether frames may be sent on it.
  bool is_usable() const noexcept { return trusted() && !ended_ && !is_spare_; }

  /// Whether the other end is known to trust it too.
  bool is_settled() const noexcept { return is_settled_; }

  /// Whether the caller has proved a key for clients, and no more.
  bool has_client_key() const noexcept { return has_client_key_; }

  /// Whether the end of this connection means that the peer is lost. It does not for a spare
  /// connection, or for a caller that has proved no key.
  bool speaks_for_peer() const noexcept {
    return !is_spare_ && (trusted() || stage_ == stage::needs_challenge);
  }

  /// Handles what is waiting.
  void serve();

  /// What a trusted connection over TCP proves: a route between two interfaces, and, unless
  /// something on the way changes them, one between two addresses. It gives them once.
  std::vector<protocols::ip_route> take_routes() noexcept { return std::exchange(routes_, {}); }

  /// The oldest of the peer's endpoint addresses, one for each lane, that has come whole.
  std::optional<endpoint_address> take_address() noexcept;

  /// The other frames that have come from a trusted peer.
  std::vector<frame> take_frames() noexcept { return std::exchange(frames_, {}); }

  /// Whether a holder of the full key has called to speak the membership protocol.
  bool is_about_members() const noexcept {
    return !has_client_key_ && !dialler_ && !frames_.empty() &&
           frames_.front().kind == frame_kind::membership;
  }

  /// From now on a full socket ends it at once.
  void never_wait() noexcept { channel_.never_wait(); }

  /// The `attach` with which the caller has opened, if it has. Nothing is read after that.
  const std::optional<frame>& attachment() const noexcept { return attachment_; }

  /// Why the connection has ended, if it has.
  const std::optional<protocols::loss>& ended() const noexcept { return ended_; }

  /// `was_cut`: a trusted connection has ended without a goodbye. `fell_silent`: the connection has
  /// ended because the other host did not answer.
  bool was_cut() const noexcept { return was_cut_; }
  bool fell_silent() const noexcept { return fell_silent_; }

  /// Whether a frame has come since the last call.
  bool take_sign_of_life() noexcept { return std::exchange(has_heard_, false); }

  /// Where an accepted call over TCP has come from; otherwise unspecified.
  const ip_address& caller_address() const noexcept { return caller_address_; }

  /// Whether it has sent more than probes and their answers since the last call.
  bool take_activity() noexcept { return channel_.take_activity(); }

  /// Whether the other end said why it ended the connection.
  bool explained() const noexcept { return explained_; }

  /// Why one end has refused the other, unless a caller was plainly no node; otherwise empty.
  const std::string& mismatch() const noexcept { return mismatch_; }

  /// Sends an endpoint address on a trusted connection.
  void send(const endpoint_address& mine);

  /// Tells the other end `why` it is being dropped.
  void refuse(const std::string& why) const noexcept;

  /// Refuses, and ends the connection.
  void end(const std::string& why);

  /// As `end`, for a caller that is not who it claims to be.
  void disown(const std::string& why);

  /// Gives up a duplicate connection: sends `spare` and nothing more. The connection ends when the
  /// other end has done the same.
  void make_spare() noexcept;

private:
  enum class stage {
    dialling,
    securing,
    needs_hello,
    needs_welcome,
    needs_challenge,
    needs_proof,
    trusted
  };

  using nonce = std::array<unsigned char, 32>;

  /// A TCP socket, as one of its ends sees it.
  struct view {
    ip_address near;
    ip_address far;
    std::array<char, 16> interface;
  };

  struct hello {
    std::uint64_t version;
    protocols::peer_id caller;
    protocols::peer_id callee;
    nonce fresh;
    view seen;
  };

  struct welcome {
    view seen;
    std::uint64_t took_client_key;
  };

  struct challenge {
    nonce fresh;
    std::array<signature, 2> proofs; ///< By the callee's key, and by its old one.
  };

  /// What both ends sign. The kind of frame stops either from replaying the other's signature.
  struct transcript {
    hello opening;
    nonce answer;
    std::uint64_t signed_in;
  };

  void open_call();
  void say_hello();
  void finish_dialling();
  void receive_frames();
  void on_tls_failure(const std::string& why);
  void handle(frame& received);
  void on_refusal(const frame& received);
  void on_hello(const frame& received);
  void on_challenge(const frame& received);
  void on_proof(const frame& received);
  std::span<const std::byte> transcript_for(frame_kind kind) noexcept;
  std::vector<held_key> own_keys() const;
  view own_view() const;
  void trust_over_tcp(const view& theirs);

  credentials own_;
  callers welcome_ = callers::ranks;
  std::optional<dialler> dialler_;
  drivers::channel channel_;
  /// Read at construction, since a socket that has been reset no longer tells its peer's address.
  ip_address caller_address_ =
      !dialler_ && channel_.is_tcp() ? far_end(channel_.socket()).address : ip_address{};
  stage stage_;
  clock::time_point began_ = clock::now();
  // Not an optional: g++ compares the value of an empty one, which valgrind reports.
  protocols::peer_id peer_{};
  bool has_peer_ = false;
  std::vector<held_key> untried_; ///< A TCP caller's current key, and those still to try.
  std::shared_ptr<std::optional<key_match>> named_key_; ///< What a caller over TCP has named.
  transcript transcript_{};
  std::vector<protocols::ip_route> routes_;
  endpoint_address theirs_;
  std::vector<endpoint_address> addresses_;
  std::vector<frame> frames_;
  std::optional<frame> attachment_;
  bool outlasts_cuts_ = false;
  bool has_client_key_ = false;
  bool is_settled_ = false;
  bool is_spare_ = false;
  bool explained_ = false;
  bool was_cut_ = false;
  bool fell_silent_ = false;
  bool has_heard_ = false;
  std::string mismatch_;
  std::optional<protocols::loss> ended_;
};

} // namespace troupe::drivers
