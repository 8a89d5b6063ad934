#include "drivers/ip/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <fmt/format.h>

namespace troupe::drivers {
namespace {

/// RFC 8446, 5.5, allows 2^24.5 records under one AES-GCM key. OpenSSL does not count them.
constexpr std::uint64_t records_per_key = 1 << 23;

/// The queue of errors is the thread's, which the application may use too, so it is left empty.
[[noreturn]] void throw_tls_error(std::string_view what) {
  const char* const reason = ::ERR_reason_error_string(::ERR_peek_last_error());
  ::ERR_clear_error();
  throw tls_error{fmt::format("{}: {}", what, reason != nullptr ? reason : "it was ended")};
}

template <class Result>
Result required(Result result) {
  if (!result)
    throw_tls_error("cannot set up TLS");
  return result;
}

} // namespace

/// What OpenSSL calls. No exception may pass through it.
struct tls_callbacks {
  static tls_session& session_of(BIO* wire) {
    return *static_cast<tls_session*>(::BIO_get_data(wire));
  }

  static int read(BIO* wire, char* into, std::size_t most, std::size_t* count) {
    tls_session& session = session_of(wire);
    *count = std::min(most, session.in_.size());
    session.is_starved_ = *count == 0;
    BIO_clear_retry_flags(wire);
    if (session.is_starved_) {
      BIO_set_retry_read(wire);
      return 0;
    }
    std::memcpy(into, session.in_.bytes().data(), *count);
    session.in_.drop(*count);
    return 1;
  }

  static int write(BIO* wire, const char* from, std::size_t bytes, std::size_t* count) try {
    session_of(wire).out_.append(std::as_bytes(std::span{from, bytes}));
    *count = bytes;
    return 1;
  } catch (const std::bad_alloc&) {
    return 0;
  }

  static long control(BIO* /*wire*/, int command, long /*number*/, void* /*pointer*/) {
    return command == BIO_CTRL_FLUSH ? 1 : 0;
  }

  /// OpenSSL takes a shared key in the form of a session that could be resumed.
  static int find_key(SSL* ssl, const unsigned char* name, std::size_t length,
                      SSL_SESSION** found) try {
    constexpr std::array<unsigned char, 2> aes_128_gcm_sha256{0x13, 0x01};
    const auto key =
        session_of(::SSL_get_rbio(ssl)).find_({reinterpret_cast<const char*>(name), length});
    std::unique_ptr<SSL_SESSION, decltype(&::SSL_SESSION_free)> made{::SSL_SESSION_new(),
                                                                     ::SSL_SESSION_free};
    if (!key || made == nullptr ||
        ::SSL_SESSION_set1_master_key(made.get(), key->data(), key->size()) != 1 ||
        ::SSL_SESSION_set_cipher(made.get(), ::SSL_CIPHER_find(ssl, aes_128_gcm_sha256.data())) !=
            1 ||
        ::SSL_SESSION_set_protocol_version(made.get(), TLS1_3_VERSION) != 1)
      return 0;
    *found = made.release();
    return 1;
  } catch (const std::exception&) {
    return 0;
  }

  static int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** name,
                       std::size_t* length, SSL_SESSION** offered) {
    const std::string& own = session_of(::SSL_get_rbio(ssl)).name_;
    *name = reinterpret_cast<const unsigned char*>(own.data());
    *length = own.size();
    return find_key(ssl, *name, *length, offered);
  }

  struct shared_parts {
    SSL_CTX* context;
    BIO_METHOD* wire;
  };

  /// They never change, and are never freed: a node's threads may outlive `main`.
  static const shared_parts& shared() {
    static const shared_parts parts = [] {
      required(::OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr));
      SSL_CTX* const context = required(::SSL_CTX_new(::TLS_method()));
      required(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION));
      required(::SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"));
      required(::SSL_CTX_set_num_tickets(context, 0));
      SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
      ::SSL_CTX_set_psk_use_session_callback(context, offer_key);
      ::SSL_CTX_set_psk_find_session_callback(context, find_key);
      BIO_METHOD* const wire = required(::BIO_meth_new(BIO_TYPE_SOURCE_SINK, "troupe"));
      ::BIO_meth_set_read_ex(wire, read);
      ::BIO_meth_set_write_ex(wire, write);
      ::BIO_meth_set_ctrl(wire, control);
      return shared_parts{context, wire};
    }();
    return parts;
  }
};

void tls_session::release::operator()(ssl_st* session) const noexcept {
  ::SSL_free(session);
}

tls_session::tls_session(byte_queue& in, byte_queue& out, std::string name, key_finder find)
    : in_{in}, out_{out}, name_{std::move(name)}, find_{std::move(find)},
      ssl_{required(::SSL_new(tls_callbacks::shared().context))} {
  BIO* const wire = required(::BIO_new(tls_callbacks::shared().wire));
  ::BIO_set_data(wire, this);
  ::BIO_set_init(wire, 1);
  ::SSL_set_bio(ssl_.get(), wire, wire);
}

tls_session::tls_session(byte_queue& in, byte_queue& out, std::string name, const secret_key& key)
    : tls_session{in, out, std::move(name),
                  key_finder{[key](std::string_view /*name*/) { return key; }}} {
  // No authority is trusted, so a server that shows a certificate in place of the key fails.
  ::SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
  ::SSL_set_connect_state(ssl_.get());
  shake_hands();
}

tls_session::tls_session(byte_queue& in, byte_queue& out, key_finder find)
    : tls_session{in, out, {}, std::move(find)} {
  ::SSL_set_accept_state(ssl_.get());
}

bool tls_session::shake_hands() {
  is_starved_ = false;
  const bool is_over = ::SSL_do_handshake(ssl_.get()) == 1;
  if (is_over ? ::SSL_session_reused(ssl_.get()) != 1 : !is_starved_)
    throw_tls_error("the TLS handshake has failed");
  return is_established_ = is_over;
}

std::size_t tls_session::open(std::span<std::byte> plain) {
  if (!is_established_ && !shake_hands()) [[unlikely]]
    return 0;
  if (!has_input())
    return 0;
  std::size_t count = 0;
  is_starved_ = false;
  if (::SSL_read_ex(ssl_.get(), plain.data(), plain.size(), &count) != 1 && !is_starved_)
    throw_tls_error("a TLS record is damaged or forged");
  has_plain_ = count == plain.size() && ::SSL_pending(ssl_.get()) != 0;
  return count;
}

bool tls_session::is_amid_record() const noexcept {
  // After a header with nothing behind it, only the state tells: "RB" is that of reading a body.
  return is_starved_ && (::SSL_has_pending(ssl_.get()) == 1 ||
                         std::string_view{::SSL_rstate_string(ssl_.get())} == "RB");
}

void tls_session::seal(std::span<const std::byte> plain) {
  records_ += 1 + plain.size() / SSL3_RT_MAX_PLAIN_LENGTH;
  if (records_ > records_per_key && ::SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1)
    records_ = 0;
  if (std::size_t count = 0; ::SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &count) != 1)
    throw_tls_error("cannot encrypt");
}

} // namespace troupe::drivers
