// TLS 1.3 with a key that both ends have beforehand, so there are no certificates.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "drivers/ip/byte_queue.hpp"
#include "drivers/ip/secret_key.hpp"

struct ssl_st;

namespace troupe::drivers {

/// The session has failed, for good.
struct tls_error : std::runtime_error {
  using runtime_error::runtime_error;
};

/// One end of a session. It makes no system call: records come from one queue, and go to another.
class tls_session {
public:
  /// Gives the key that a client has named, if the server has it.
  using key_finder = std::function<std::optional<secret_key>(std::string_view name)>;

  /// The most that a record takes on the wire.
  static constexpr std::size_t longest_record = (16 << 10) + 512;

  /// A client, which names its `key` in the clear.
  tls_session(byte_queue& in, byte_queue& out, std::string name, const secret_key& key);

  /// A server.
  tls_session(byte_queue& in, byte_queue& out, key_finder find);

  tls_session(const tls_session&) = delete;
  tls_session& operator=(const tls_session&) = delete;

  /// Whether both ends have proved the key, so that `seal` may be called.
  bool is_established() const noexcept { return is_established_; }

  /// Goes on with the handshake, or decrypts. Returns how much of `plain` it has filled: nothing
  /// only when it needs more records. Throws `tls_error`.
  std::size_t open(std::span<std::byte> plain);

  /// Whether `open` has something to work on.
  bool has_input() const noexcept { return !in_.empty() || has_plain_; }

  /// Whether it has the start of a record, and waits for the rest.
  bool is_amid_record() const noexcept;

  /// Encrypts. Throws `tls_error`.
  void seal(std::span<const std::byte> plain);

private:
  friend struct tls_callbacks;

  struct release {
    void operator()(ssl_st* session) const noexcept;
  };

  tls_session(byte_queue& in, byte_queue& out, std::string name, key_finder find);
  bool shake_hands();

  byte_queue& in_;
  byte_queue& out_;
  std::string name_;
  key_finder find_;
  std::unique_ptr<ssl_st, release> ssl_;
  std::uint64_t records_ = 0; ///< Sealed under the present traffic key.
  bool is_established_ = false;
  bool has_plain_ = false;
  bool is_starved_ = false; ///< OpenSSL has asked for bytes that have not come.
};

} // namespace troupe::drivers
