#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <troupe/active.hpp>
#include <troupe/attempt.hpp>
#include <troupe/buffer.hpp>
#include <troupe/driver.hpp>
#include <troupe/error.hpp>
#include <troupe/lane.hpp>
#include <troupe/ownership.hpp>

#include "actors/runtime/address.hpp"
#include "protocols/fault.hpp"
#include "protocols/peer.hpp"
#include "protocols/queued.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
class gpu_task;
} // namespace troupe::drivers

namespace troupe::detail {

class engine;
class sink;
struct operation;

} // namespace troupe::detail

namespace troupe::actors {

using detail::operation;

struct environment;
struct precondition;

/// An operation with one reference, which whoever handles the message must release.
using operation_ref = operation*;

/// Gives up a reference to an operation.
struct releaser {
  void operator()(operation* op) const noexcept;
};

// clang-format off
// To the owner of an operation.
struct start_operation { operation* op; static constexpr bool starts = true; };
struct cancel { operation_ref op; errc why; };
/// The operation was a `try_` call, and has not finished at once. If it must not wait in a backlog,
/// its owner finishes it and says why in `refusal`, which is null if it is too late to refuse.
struct reconsider { operation* op; retry_reason* refusal; };
// clang-format on

/// What must happen when an operation finishes, besides its being marked done.
enum class follow_up : std::uint8_t {
  deadline = 1,     ///< Cancel the timer of its deadline.
  wake = 2,         ///< Wake the threads that sleep.
  continuation = 4, ///< Run its `continuation`.
  release = 8,      ///< Nobody holds its request: report a failure, and free it.
  reply = 16,  ///< It is a `transfer` that an actor has made. Tell that actor, and nobody else.
  resume = 32, ///< Its owner has posted it as a send or a receive, and now gets it back.
};

using protocols::fault;

/// What runs, or is signalled, at the end of a request that its caller does not wait for.
struct continuation {
  std::function<void()> action = {};
  std::shared_ptr<detail::sink> listener = {};
  std::uint64_t cookie = 0; ///< For the listener.
};

/// Operations that must start in the order of their posts: a category, and a key such as a context.
using ordering_domain = std::pair<std::string_view, std::uint64_t>;

/// What the node and the API need to know of a kind of operation, without knowing the kind.
struct operation_traits {
  bool is_collective = false;      ///< Only a deadline or an exception cancels it.
  bool starts_when_failed = false; ///< Other ranks must learn of its failure.
  bool is_revocable = false;       ///< The node refuses it on a revoked group.
  bool carries_data = false;       ///< Data is lost if it fails, so even a close is reported.
  bool awaits_peer = false;        ///< Only its peer's answer ends it, once it has begun.
  bool fills_memory = false;       ///< It writes `where`, and does not read it.
  bool stages_device_data = false; ///< Short or scattered device data is copied before it starts.
  bool takes_something = false;    ///< What it takes is lost if its request is dropped.
  bool ends_by_itself = false;     ///< It finishes even while the node closes.
  bool only_lends_memory = false;  ///< A device's failure goes to the memory's borrower.
  bool names_own_rank = true;      ///< Its errors start with the caller's rank.
};

} // namespace troupe::actors

namespace troupe::detail {

struct group_state {
  std::shared_ptr<engine> owner;
  const actors::environment* known; ///< The environment of `owner`.
  protocols::membership members;
  int rank;
  std::uint64_t context; ///< Even. The group's collectives use the next one.
  std::optional<match_by> by = match_by::rank_and_tag; ///< Nothing if it has no matcher.
  std::optional<bool> own_queues = {};                 ///< Set by a matcher: true if linear.
  std::shared_ptr<void> lifetime = {}; ///< Set for a one-off group, and those made from it.
  std::string name = {};               ///< For people: `the scope "solver"`. The world has none.
};

/// The state behind a request, and all that a plain send or receive needs. A service derives its
/// own kinds from it. From its post until `done`, only the actor that got it last touches it,
/// except where a field says otherwise.
struct alignas(64) operation : protocols::queued {
  /// Whether each thread keeps freed operations of the class, whose own fields are then not reset.
  static constexpr bool is_pooled = true;

  enum class type : std::uint8_t {
    send,
    receive,
    receive_new,
    probe,
    close,
    service, ///< It has an `owner`.
  };

  /// What a track sends for it. Any but `message` needs a `transfer`, which holds the header.
  enum class framing : std::uint8_t {
    message, ///< A tagged message.
    headed,  ///< A head, and then a tagged message in the same packet.
    control, ///< A control message, which keeps its order among control messages.
    brief,   ///< A control message with a header of eight bytes.
    notice,  ///< One item that matches a receive, and keeps its order among the tagged messages.
  };

  enum class phase : std::uint8_t {
    posted,    ///< Not yet in a queue.
    held,      ///< In the dependency queue.
    waiting,   ///< In a track's backlog, or among the matcher's receives.
    exposing,  ///< In the backlog, while the drivers look at its payload.
    exposed,   ///< In the backlog, ready to be announced.
    announced, ///< The peer has yet to answer.
    matched,   ///< Too late to cancel.
    finished,
  };

  /// What the caller has been told.
  enum class news : std::uint8_t { none, finished, result };

  using time_point = std::chrono::steady_clock::time_point;

  /// The parts that a short send or receive does without.
  struct extra_fields {
    time_point deadline = time_point::max();
    /// When its caller wants its memory back: its deadline, or that of the call it is part of.
    time_point due = time_point::max();
    std::uint64_t max_bytes = 0;   ///< Of a `receive_new`.
    std::uint64_t moves_to = 0;    ///< Of a probe that claims: the context for its message.
    protocols::rts announced = {}; ///< What a send says, or a receive has been told.
    std::uint32_t exposing = 0;    ///< The rails that have yet to answer.
    std::optional<errc> cancelled = {};
    bool ends_unmatched = false;  ///< Of a probe: it does not wait, and then names `any_source`.
    bool is_relayed = false;      ///< Of a receive: its payload comes through other ranks.
    bool is_exposed = false;      ///< A driver or a copy has the addresses of its memory.
    bool is_abandoned = false;    ///< See `abandon`.
    bool is_lent = false;         ///< See `start_loan`.
    bool is_staged = false;       ///< It is part of a staged copy, so it must not start another.
    bool tried = false;           ///< A `try_` call has posted it, and it is in a backlog.
    bool has_passed = false;      ///< Its dependencies are met, so it must not be queued again.
    bool was_waiting = false;     ///< At the last check for a stall.
    bool is_reported = false;     ///< It has been reported as stalled.
    bool is_failure_seen = false; ///< The caller sets this, once the operation is done.
    std::unique_ptr<holder> container = {}; ///< The caller's data, or the result.
    std::unique_ptr<actors::fault> failure = {};
    buffer held = {};   ///< Memory that must last as long as the operation.
    buffer staged = {}; ///< The memory of `where`, in place of a device's or the caller's.
    std::shared_ptr<actors::precondition> awaits = {};
    /// A GPU's work for it. Its end releases a stream that this holds, and then waits for the rest.
    std::shared_ptr<drivers::gpu_task> on_gpu = {};
    actors::continuation then = {};
    /// Sends that the node starts together with it, so that no later send overtakes them.
    std::vector<std::unique_ptr<operation, actors::releaser>> parts = {};
  };

  virtual ~operation() = default;

  /// For people: "receive from rank 1 (tag 7)".
  virtual std::string describe() const;
  virtual actors::operation_traits traits() const noexcept;
  /// Empty if the dependency queue never holds this kind of operation.
  virtual std::optional<actors::ordering_domain> domain() const noexcept;
  /// Lets a waiting caller poll just what will finish it, if that is known. Returns whether it is
  /// done.
  virtual bool poll_directly() noexcept { return false; }
  /// A fresh operation like this send, with `memory` as its payload.
  virtual operation& duplicate(std::span<const std::byte> memory) const;

  // A plain message touches only the first two cache lines, which end within `group`.
  type kind : 4 = type::send;
  std::uint8_t free_list : 4 = 0; ///< The index of the list that it returns to.
  phase stage = phase::posted;
  std::uint8_t follow_ups = 0;
  // `done` and `references` use atomic_ref, so that a fresh operation is set up by one store.
  bool done = false;            ///< Once set, the results are valid and actors keep off.
  std::uint32_t references = 1; ///< Held by its request, and by messages that may come late.

  placement where;
  std::uint64_t bytes = 0; ///< The message's size, once known.
  int rank = 0;            ///< The rank that it names; after a match, the sender's.
  bool strict = false;     ///< A send is synchronous; a receive does not survive losses.
  bool has_extras = false; ///< For the lane: whether `extras` or `where` holds anything.
  bool detachable = true;  ///< For the caller only.
  news told = news::none;  ///< For the caller only.
  /// Null for a `transfer` with a peer. It stays while pooled, to spare the counting.
  std::shared_ptr<const group_state> group;

  /// Set for the type `service`. The tracks and the matcher own the others.
  actors::subscriber<actors::start_operation, actors::cancel, actors::reconsider> owner;
  /// For the caller only: `std::uncaught_exceptions()` at the post, if that left it unfinished.
  int exceptions = 0;
  bool has_container = false; ///< For the caller only.
  framing framed = framing::message;

  const extra_fields& extras() const noexcept { return has_extras ? *extras_ : no_extras; }

  /// The extras, for writing. They are allocated on first use.
  extra_fields& edit_extras() {
    if (!has_extras)
      add_extras();
    return *extras_;
  }

  /// Lets go of all that the extras and `where` hold.
  virtual void clear_extras() noexcept;

  const actors::fault* failure() const noexcept {
    return has_extras ? extras_->failure.get() : nullptr;
  }

  bool has(actors::follow_up what) const noexcept {
    return (follow_ups & static_cast<std::uint8_t>(what)) != 0;
  }
  void add(actors::follow_up what) noexcept { follow_ups |= static_cast<std::uint8_t>(what); }
  void remove(actors::follow_up what) noexcept {
    follow_ups &= static_cast<std::uint8_t>(~static_cast<unsigned>(what));
  }

  bool is_done() const noexcept {
    return std::atomic_ref{const_cast<bool&>(done)}.load(std::memory_order_acquire);
  }
  void mark_done() noexcept { std::atomic_ref{done}.store(true, std::memory_order_release); }

  bool is_receive() const noexcept {
    return kind == type::receive || kind == type::receive_new || kind == type::probe;
  }
  bool is_tagged_send() const noexcept { return kind == type::send && framed == framing::message; }
  /// Whether a caller has posted it, and not an actor.
  bool is_callers() const noexcept {
    return kind == type::service || (group != nullptr && context == group->context);
  }

private:
  static const extra_fields no_extras;

  [[gnu::noinline]] void add_extras();

  std::unique_ptr<extra_fields> extras_; ///< It stays while pooled, to spare the allocation.
};

static_assert(sizeof(operation) <= 192);

} // namespace troupe::detail

namespace troupe::actors {

inline operation& operation_of(protocols::queued& queued) noexcept {
  return static_cast<operation&>(queued);
}

inline status status_of(const operation& op) noexcept {
  return {op.is_receive() ? op.rank : op.group->rank, op.tag, op.bytes};
}

/// Where `op` keeps what its request hands back.
template <class Result>
Result& result_of(const operation& op) noexcept {
  return static_cast<detail::holder_of<Result>&>(*op.extras().container).container;
}

/// The name of a handler or a stream, for errors. It stays while its operation is pooled, to spare
/// the copy.
class remembered_name {
public:
  void set(handler_name name) {
    if (hash_ != name.hash()) [[unlikely]]
      replace(name);
  }

  const std::string& text() const noexcept { return text_; }

private:
  [[gnu::noinline]] void replace(handler_name name) {
    text_ = name.text();
    hash_ = name.hash();
  }

  std::uint64_t hash_ = 0;
  std::string text_;
};

/// "tag 7", "any tag" or a tag under a mask.
std::string describe_tag(const operation& op);

} // namespace troupe::actors
