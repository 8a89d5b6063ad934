// How an operation is waited for, cancelled or continued. See docs/messages.md.
#pragma once

#include <concepts>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

#include <troupe/error.hpp>
#include <troupe/nodiscard.hpp>
#include <troupe/options.hpp>
#include <troupe/ownership.hpp>

namespace troupe {

class completion;
class request;

namespace detail {

struct operation;

/// Lets the library reach inside its own handles.
struct access;

template <class Request, class = void>
struct continuation {
  static_assert(!std::is_class_v<Request>, "then needs #include <troupe/actors.hpp>");
};

/// Waits, and returns whether the operation has succeeded.
inline bool succeeds(request& pending) noexcept;

std::optional<std::size_t> wait_any(std::span<request* const> requests);

/// Ends the request of an attempt that was posted, and is being dropped.
void finish_attempt(request& pending) noexcept;

/// Has a coroutine resumed once a request has finished, unless this is gone by then.
class resumption {
public:
  resumption() noexcept = default;
  resumption(resumption&& other) noexcept = default;
  resumption& operator=(resumption&& other) = delete;
  ~resumption();

  /// Returns false if the request has finished already.
  bool arrange(request& pending, std::coroutine_handle<> suspended);

private:
  class waker;

  std::shared_ptr<waker> waker_;
};

template <class Request>
struct awaiter {
  Request pending;
  resumption later = {};

  bool await_ready() const noexcept { return false; }
  bool await_suspend(std::coroutine_handle<> suspended) {
    return later.arrange(pending, suspended);
  }

  auto await_resume() {
    if constexpr (requires { pending.take(); })
      return pending.take();
    else
      return pending.wait();
  }
};

} // namespace detail

/// What a finished operation reports.
struct status {
  int source = 0;          ///< The sender's rank; for a send or a collective, the caller's own.
  std::uint64_t tag = 0;   ///< The message's tag.
  std::uint64_t bytes = 0; ///< The message's size.
};

namespace detail {

/// The result of an operation that has ended inside its call, and so has no state in the library.
struct early_result {
  enum class news : std::uint8_t { none, untold, told };

  std::uint64_t tag = 0;
  std::uint32_t bytes = 0;
  int source = 0;
  std::uint32_t lane = 0; ///< Its number in this process; or 0 if the memory was the caller's.
  news is = news::none;

  status tell() noexcept {
    if (is == news::none)
      return {};
    is = news::told;
    return {source, tag, bytes};
  }
};

} // namespace detail

/// An operation in flight. It completes exactly once: done, failed or cancelled.
///
/// Any thread may use a request, one at a time. Dropping an unfinished one cancels a receive whose
/// message nobody could read. Any other operation goes on: unobserved if it owns its buffer, and
/// otherwise the destructor waits for it. Only an exception that unwinds past it cancels it then.
class TROUPE_NODISCARD request {
public:
  /// An empty request, which counts as finished.
  request() noexcept = default;

  request(request&& other) noexcept
      : operation_{std::exchange(other.operation_, nullptr)}, early_{other.early_} {
    other.early_.is = detail::early_result::news::none;
  }

  request& operator=(request&& other) noexcept {
    const detail::early_result taken = other.early_;
    other.early_.is = detail::early_result::news::none;
    early_ = taken;
    if (detail::operation* old =
            std::exchange(operation_, std::exchange(other.operation_, nullptr)))
      drop(old);
    return *this;
  }

  ~request() {
    if (operation_ != nullptr)
      drop(operation_);
  }

  /// Blocks until the operation finishes. Throws its `troupe::error` if it failed.
  status wait() { return operation_ != nullptr ? wait_for_operation(*operation_) : early_.tell(); }

  /// Like `wait()`, but reports a failure in `code`; `failure()` has the details.
  status wait(std::error_code& code) noexcept;

  /// Blocks until the operation finishes, or until `limit`, which leaves it pending.
  /// Returns whether it has finished; `wait()` then gives the result at once.
  [[nodiscard]] bool wait_for(deadline limit);

  /// Advances the engine without blocking, and returns whether the operation has finished.
  [[nodiscard]] bool test() noexcept;

  /// As `test`, but does not advance the engine.
  [[nodiscard]] bool has_finished() const noexcept {
    return operation_ == nullptr || is_done(*operation_);
  }

  /// As `has_finished`, but false if the operation has failed.
  [[nodiscard]] bool has_succeeded() const noexcept {
    return operation_ == nullptr || is_done_well(*operation_);
  }

  /// The error of an operation that has finished and failed.
  std::optional<error> failure() const;

  /// Cancels the operation and waits for its buffer. Returns whether the operation has ended
  /// unmatched, by this call or by its deadline; if not, its result is the ordinary one. A
  /// collective cannot be cancelled, and for one this returns at once.
  bool cancel();

  /// Like `cancel()`, but does not wait. The operation's result says whether it was cancelled.
  void start_cancel() noexcept;

  /// Lets the operation finish unobserved, and empties this request. Its buffer must be owned or
  /// passed through `borrow`. A failure is reported on standard error.
  void detach();

  /// Signals `target` when the operation finishes, and empties this request. The buffer must be
  /// owned or passed through `borrow`.
  void signal(const completion& target, std::uint64_t context = 0) &&;

  /// Gives what `wait` does. Unless the operation has finished, the coroutine goes on as a
  /// `handler`, on a thread that polls the lane.
  auto operator co_await() & noexcept { return detail::awaiter<request&>{*this}; }
  auto operator co_await() && noexcept { return detail::awaiter<request>{std::move(*this)}; }

  /// Runs `on_done(status)` or `on_error(caf::error)` in the event-based actor `self` when the
  /// operation finishes. The buffer must be owned or passed through `borrow`.
  template <class Self, class OnDone, class OnError, class Request = request>
  void then(Self self, OnDone on_done, OnError on_error) && {
    detail::continuation<Request>::attach(std::move(*this), self, std::move(on_done),
                                          std::move(on_error));
  }

protected:
  explicit request(detail::operation* operation) noexcept : operation_{operation} {}
  explicit request(const detail::early_result& result) noexcept : early_{result} {}

  /// Waits, and returns the container's holder. Throws if the request has none.
  detail::holder& finished_holder();

private:
  friend class group;
  friend class rpc;
  friend class stream;
  friend detail::access;

  friend bool detail::succeeds(request& pending) noexcept;

  static void drop(detail::operation* operation) noexcept;
  static bool is_done(const detail::operation& operation) noexcept;
  static bool is_done_well(const detail::operation& operation) noexcept;
  static bool succeeds(detail::operation& operation) noexcept;
  static status wait_for_operation(detail::operation& operation);

  // At most one of the two is set.
  detail::operation* operation_ = nullptr;
  detail::early_result early_;
};

inline bool detail::succeeds(request& pending) noexcept {
  if (pending.operation_ != nullptr)
    return request::succeeds(*pending.operation_);
  pending.early_.tell();
  return true;
}

/// A request that owns its buffer, and hands it back on completion.
template <class Container>
class TROUPE_NODISCARD owning_request : public request {
public:
  owning_request() noexcept = default;

  /// Waits, and returns the container. Throws the operation's error, unless `wait` has already
  /// reported it: so the container can be had back after a failure too.
  Container take() {
    return std::move(static_cast<detail::holder_of<Container>&>(finished_holder()).container);
  }

  /// As for any request, but gives what `take` does.
  auto operator co_await() & noexcept { return detail::awaiter<owning_request&>{*this}; }
  auto operator co_await() && noexcept { return detail::awaiter<owning_request>{std::move(*this)}; }

  /// As `request::then`. The handlers may take the container too: `on_done(Container, status)` or
  /// `on_done(Container)`, and `on_error(caf::error, Container)`.
  template <class Self, class OnDone, class OnError>
  void then(Self self, OnDone on_done, OnError on_error) && {
    detail::continuation<owning_request>::attach(std::move(*this), self, std::move(on_done),
                                                 std::move(on_error));
  }

protected:
  explicit owning_request(detail::operation* operation) noexcept : request{operation} {}

private:
  friend class group;
  friend class node;
  friend class rpc;
  friend class stream;
  friend detail::access;
};

/// A `Request` whose buffer is the caller's, so that somebody must wait for it.
template <class Request>
class TROUPE_NODISCARD borrowing : public Request {
public:
  borrowing() noexcept = default;

  /// Drops this request, and holds `other`.
  borrowing& operator=(Request&& other) noexcept {
    Request::operator=(std::move(other));
    return *this;
  }

  // Compilers quote these three, so each has its advice on the same line.
  // clang-format off
  void then(auto&&...) = delete; // Pass the container by value, or wrap it in troupe::borrow.
  void signal(auto&&...) = delete; // Pass the container by value, or wrap it in troupe::borrow.
  void detach() = delete; // Pass the container by value, or wrap it in troupe::borrow.
  // clang-format on

private:
  friend class group;
  friend class rpc;
  friend class stream;

  explicit borrowing(detail::operation* operation) noexcept : Request{operation} {}
  explicit borrowing(const detail::early_result& result) noexcept : Request{result} {}
};

namespace detail {

template <class Data>
using request_holding = std::conditional_t<owned_range<Data>, owning_request<Data>, request>;

} // namespace detail

/// The request that an operation on `Data` returns, which may also read `Input`.
template <class Data, class Input = Data>
using request_for =
    std::conditional_t<detail::callers_memory<Data> || detail::callers_memory<Input>,
                       borrowing<detail::request_holding<Data>>, detail::request_holding<Data>>;

/// A container or span of requests.
template <class Range>
concept request_range =
    std::ranges::forward_range<Range> && std::derived_from<detail::element_of<Range>, request>;

/// Waits for every request, then throws the error of the first that failed.
template <request_range Range>
void wait_all(Range&& requests) {
  request* failed = nullptr;
  for (request& each : requests)
    if (!detail::succeeds(each) && failed == nullptr)
      failed = &each;
  if (failed != nullptr)
    failed->wait();
}

/// Waits for every request, then throws the error of the first that failed.
template <class... Requests>
requires(std::derived_from<std::remove_reference_t<Requests>, request>&&...) void wait_all(
    Requests&&... requests) {
  (detail::succeeds(requests), ...);
  (requests.wait(), ...);
}

/// As the `wait_any` below, for requests that lie in different places.
inline std::optional<std::size_t> wait_any(std::span<request* const> requests) {
  return detail::wait_any(requests);
}

/// Waits until a request finishes, and returns its index. Passes over those that are empty, waited
/// for, or returned before; returns nothing when no other is left.
template <request_range Range>
std::optional<std::size_t> wait_any(Range&& requests) {
  std::vector<request*> list;
  list.reserve(static_cast<std::size_t>(std::ranges::distance(requests)));
  for (request& each : requests)
    list.push_back(&each);
  return detail::wait_any(list);
}

} // namespace troupe
