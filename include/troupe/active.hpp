// Messages that need no receive, since they name a handler.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <troupe/buffer.hpp>
#include <troupe/request.hpp>

namespace troupe {

namespace detail {
struct arrived_call;
} // namespace detail

/// The longest active message. A remote call's body may be of any size.
inline constexpr std::uint64_t max_active_bytes = std::uint64_t{1} << 30;

/// The longest header of a remote call.
inline constexpr std::size_t max_rpc_header_bytes = 128;

/// A view of a handler's name, with its hash. A constant one costs nothing to pass.
class handler_name {
public:
  /// An empty name, which no handler has.
  constexpr handler_name() noexcept = default;

  /// Views `text`, which must outlive the call that gets this.
  constexpr handler_name(std::string_view text) noexcept : text_{text} {
    for (const char letter : text)
      hash_ = (hash_ ^ static_cast<unsigned char>(letter)) * 0x100'0000'01b3;
  }

  constexpr handler_name(const char* text) noexcept : handler_name{std::string_view{text}} {}
  handler_name(const std::string& text) noexcept : handler_name{std::string_view{text}} {}

  /// The name itself.
  constexpr std::string_view text() const noexcept { return text_; }

  /// The hash by which the handler is looked up.
  constexpr std::uint64_t hash() const noexcept { return hash_; }

private:
  std::string_view text_;
  std::uint64_t hash_ = 0xcbf2'9ce4'8422'2325; ///< FNV-1a.
};

/// What a handler gets. It is valid until the handler returns.
class active_message {
public:
  active_message(const active_message&) = delete;
  active_message& operator=(const active_message&) = delete;
  ~active_message() = default;

  int source = 0;        ///< The sender's rank.
  std::uint64_t tag = 0; ///< As the sender gave it.
  /// The size of `data`; or of the put or get that this signals, or of a remote call's body.
  std::uint64_t bytes = 0;
  /// The payload, or a remote call's header. A short payload is read in its packet, with no copy.
  std::span<const std::byte> data;

  /// `data` as a buffer that outlives the handler. With the setting `zero_copy_am`, it lies in a
  /// packet of the lane's pool if one is free.
  buffer keep() const;

protected:
  explicit active_message(detail::arrived_call& call) noexcept;

  detail::arrived_call& call() const noexcept { return call_; }

private:
  detail::arrived_call& call_;
};

/// A remote call, whose body waits at the sender until the handler says where it lands.
class rpc : public active_message {
public:
  /// Starts to receive the body, as `group::recv` would. Without this the body is dropped.
  template <writable Data>
  request_for<Data> receive(Data&& into) {
    return request_for<Data>{post_receive(detail::payload_of(std::forward<Data>(into)))};
  }

private:
  friend detail::access;

  explicit rpc(detail::arrived_call& call) noexcept : active_message{call} {}

  detail::operation* post_receive(detail::payload&& into);
};

} // namespace troupe
