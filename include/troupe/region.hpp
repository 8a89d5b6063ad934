// Memory that peers read and write while its owner does something else.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include <troupe/active.hpp>
#include <troupe/peer.hpp>
#include <troupe/reduction.hpp>
#include <troupe/request.hpp>

namespace troupe {

/// What peers may do to a region. Atomics need both.
enum class rights : std::uint8_t { read = 1, write = 2, read_write = 3 };

/// Names a region on its lane. It is plain data, to be sent in any message.
struct region_key {
  peer owner{};             ///< The node that has the memory.
  std::uint64_t secret = 0; ///< Random, and never used again.
  std::uint64_t bytes = 0;  ///< The size of the region.
  std::uint64_t terms = 0;  ///< The rights, the kind of memory, and where atomics may go.

  bool operator==(const region_key&) const = default;
};

/// Memory that `group::expose` has opened to peers. It must stay mapped until it is released.
class TROUPE_NODISCARD region {
public:
  region() noexcept = default;
  region(region&& other) noexcept = default;

  region& operator=(region&& other) noexcept {
    const request old = release();
    key_ = other.key_;
    exposure_ = std::move(other.exposure_);
    return *this;
  }

  /// Releases it, and waits as a dropped request does.
  ~region() { exposure_.start_cancel(); }

  /// What peers need to reach it.
  region_key key() const noexcept { return key_; }

  /// Ends the key. Completes when no peer can reach the memory any more.
  request release() noexcept {
    exposure_.start_cancel();
    return std::move(exposure_);
  }

private:
  friend class group;

  region(const region_key& key, request exposure) noexcept
      : key_{key}, exposure_{std::move(exposure)} {}

  region_key key_;
  request exposure_;
};

/// Options of `group::put` and `group::get`.
struct access_options {
  /// One that has not started by then fails with `errc::timed_out`.
  time_limit deadline = {};
  /// A handler of the region's owner, which gets an empty message once the bytes have moved.
  handler_name signal = {};
  std::uint64_t tag = 0;  ///< Of that message.
  gpu_stream stream = {}; ///< The access starts once the work now on this stream has finished.
};

/// An atomic operation in flight. The `tag` of its status is what the word held before.
class TROUPE_NODISCARD atomic_request : public request {
public:
  atomic_request() noexcept = default;

  /// Waits, and returns what the word held before.
  std::uint64_t take() { return wait().tag; }

  /// As for any request, but gives what `take` does.
  auto operator co_await() & noexcept { return detail::awaiter<atomic_request&>{*this}; }
  auto operator co_await() && noexcept { return detail::awaiter<atomic_request>{std::move(*this)}; }

  /// As `request::then`. The handler may take the word too: `on_done(std::uint64_t)`.
  template <class Self, class OnDone, class OnError, class Request = atomic_request>
  void then(Self self, OnDone on_done, OnError on_error) && {
    detail::continuation<Request>::attach(std::move(*this), self, std::move(on_done),
                                          std::move(on_error));
  }

private:
  friend class group;
  friend detail::access;

  explicit atomic_request(detail::operation* operation) noexcept : request{operation} {}
  explicit atomic_request(const detail::early_result& result) noexcept : request{result} {}
};

namespace detail {

/// The unsigned integer that has the size of `T`.
template <class T>
using word_for =
    std::conditional_t<sizeof(T) <= 2,
                       std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                       std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <class T>
std::uint64_t word_of(T value) noexcept {
  return std::bit_cast<word_for<T>>(value);
}

/// The function of `group::try_update`, with its type erased.
struct region_update {
  const void* function;
  std::uint64_t (*call)(const void* function, std::span<std::byte> memory) noexcept;
};

struct typed_atomic {
  element_type type;
  std::uint64_t operand;
  std::optional<reduction> how = {}; ///< Nothing if the operand replaces the word.
  std::optional<std::uint64_t> expected = {};
};

} // namespace detail

/// An atomic operation on a `T`, in flight.
template <class T>
class TROUPE_NODISCARD typed_atomic_request : public request {
public:
  typed_atomic_request() noexcept = default;

  /// Waits, and returns what the word held before.
  T take() { return std::bit_cast<T>(static_cast<detail::word_for<T>>(wait().tag)); }

  /// As for any request, but gives what `take` does.
  auto operator co_await() & noexcept { return detail::awaiter<typed_atomic_request&>{*this}; }
  auto operator co_await() && noexcept {
    return detail::awaiter<typed_atomic_request>{std::move(*this)};
  }

  /// As `request::then`. The handler may take the word too: `on_done(T)`.
  template <class Self, class OnDone, class OnError>
  void then(Self self, OnDone on_done, OnError on_error) && {
    detail::continuation<typed_atomic_request>::attach(std::move(*this), self, std::move(on_done),
                                                       std::move(on_error));
  }

private:
  friend class group;

  explicit typed_atomic_request(request&& untyped) noexcept : request{std::move(untyped)} {}
};

} // namespace troupe
