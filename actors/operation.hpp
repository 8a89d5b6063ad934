#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <troupe/buffer.hpp>
#include <troupe/driver.hpp>
#include <troupe/error.hpp>
#include <troupe/lane.hpp>
#include <troupe/ownership.hpp>

#include "actors/collective/call.hpp"
#include "actors/streams/call.hpp"
#include "protocols/errand.hpp"
#include "protocols/peer.hpp"
#include "protocols/queued.hpp"
#include "protocols/wire.hpp"

namespace troupe::actors {

class courier;
class envoy;
struct call;
struct copy_call;
struct precondition;

/// What must happen when an operation finishes, besides its being marked done.
enum class follow_up : std::uint8_t {
  deadline = 1,  ///< Forget its deadline.
  wake = 2,      ///< Wake the threads that sleep.
  notify = 4,    ///< Call its `notify`.
  release = 8,   ///< Nobody holds its request: report a failure, and free it.
  schedule = 16, ///< Give it back to its schedule.
  courier = 32,  ///< Give it back to its courier.
  errand = 64,   ///< Give it back to its envoy, or else to the dispatcher.
  signal = 128,  ///< Tell its `listener`.
};

/// Why an operation failed.
struct fault {
  errc code;
  std::string cause;                ///< The end of the error's sentence.
  std::optional<int> rank = {};     ///< The rank to blame, if not the one that it names.
  std::optional<peer> culprit = {}; ///< The node to blame, if the operation's group may lack it.
  bool blames_nobody = false; ///< Another's shrink has ended it, and the ranks in it may be alive.
};

} // namespace troupe::actors

namespace troupe::detail {

class engine;
class sink;

struct group_state {
  std::shared_ptr<engine> owner;
  protocols::membership members;
  int rank;
  std::uint64_t context; ///< Even. The group's collectives use the next one.
  std::optional<match_by> by = match_by::rank_and_tag; ///< Nothing if it has no matcher.
  std::optional<bool> own_queues = {};                 ///< With a matcher: whether they are linear.
  std::shared_ptr<void> lifetime = {}; ///< Of a group that cannot be made again, and its offspring.
  std::string name = {};               ///< For people: `the scope "solver"`. The world has none.
};

/// The state behind a request. From its post until `done`, only the lane touches it, except where
/// a field says otherwise.
struct alignas(64) operation : protocols::queued {
  enum class type : std::uint8_t {
    send,
    signed_send, ///< A send that follows its collective's word.
    notice,      ///< A send whose data is the body of an item.
    receive,
    receive_new,
    probe,
    collective,
    multicast,
    copy,
    stream,
    shrink,
    agree,
    call,
    close,
    region, ///< Lasts while it is exposed. Its tag is the secret.
    errand, ///< One that an actor has made.
    // These go through an envoy.
    active,
    rpc,
    // Of those, the next four name a region.
    put,
    get,
    fetch_add,
    compare_swap,
    flush,
  };

  enum class phase : std::uint8_t {
    posted,    ///< Not yet in a queue.
    held,      ///< At the gate.
    waiting,   ///< In a track's backlog, or among the matcher's receives.
    exposing,  ///< In the backlog, while the drivers look at its payload.
    exposed,   ///< In the backlog, ready to be announced.
    announced, ///< The peer has yet to answer.
    matched,   ///< Too late to cancel.
    finished,
  };

  /// What the caller has been told.
  enum class news : std::uint8_t { none, finished, result };

  /// The parts that most operations do without.
  struct extras {
    std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
    /// When its caller wants its memory back: its deadline, or that of the call it is part of.
    std::chrono::steady_clock::time_point due = std::chrono::steady_clock::time_point::max();
    bool is_exposed = false;   ///< A driver or a copy has the addresses of its memory.
    bool is_abandoned = false; ///< See `abandon`.
    std::uint64_t max_bytes = 0;
    protocols::announcement announced = {}; ///< What a send says, or a receive has been told.
    std::uint32_t exposing = 0;             ///< The rails that have yet to answer.
    std::optional<errc> cancelled = {};
    actors::schedule_actor* schedule = nullptr; ///< That it is a transfer of.
    const protocols::call_word* word = nullptr; ///< A signed send's, as is the next.
    protocols::call_id of_call = {};
    protocols::item_kind item = {}; ///< A notice's.
    actors::courier* carrier = nullptr;
    std::shared_ptr<actors::call> asked = {};
    std::unique_ptr<actors::collective_extras> collective = {};
    std::unique_ptr<holder> owner = {};
    std::unique_ptr<actors::fault> failure = {};
    actors::envoy* sender = nullptr;
    protocols::errand errand =
        {};                  ///< Unless its kind is none, a track sends this, holding `where`.
    buffer held = {};        ///< A remote call's header, or the memory of `where`.
    bool tried = false;      ///< It waits in a backlog, and was the try form of a post.
    buffer staged = {};      ///< The memory of `where`, in place of a device's.
    bool serves = false;     ///< A peer may need it, so it goes on while the node starts to close.
    bool has_passed = false; ///< The gate, or it is part of one that has.
    bool is_lent = false;    ///< See `start_loan`.
    std::shared_ptr<actors::precondition> awaits = {};
    std::shared_ptr<actors::copy_call> copying = {};
    actors::stream_call streaming = {};
    bool was_waiting = false; ///< These two are for `stall_report`.
    bool is_reported = false;

    bool is_failure_seen = false; ///< By the caller.

    // The caller sets these before it asks for the follow-up.
    std::function<void()> notify = {};
    std::shared_ptr<sink> listener = {};
    std::uint64_t cookie = 0;
  };

  type kind = type::send;
  phase stage = phase::posted;
  std::uint8_t follow_ups = 0;
  // These two are reached through atomic_ref, so that a fresh operation is set up by one store.
  bool done = false;            ///< Once set, the lane keeps off, and the results are there.
  std::uint32_t references = 1; ///< Its request, and messages that may come late.

  placement where;
  std::shared_ptr<const group_state> group; ///< Stays while pooled, to spare the counting.
  std::uint64_t bytes = 0;                  ///< The message's size, once known.
  int rank = 0;                             ///< The peer that it names, and then the actual one.
  bool strict = false;     ///< A send is synchronous; a receive does not survive losses.
  bool has_extras = false; ///< For the lane: whether `more` or `where` holds anything.
  bool detachable = true;  ///< For the caller only.
  news told = news::none;  ///< For the caller only.
  /// For the caller only: the exceptions that were in flight at a post which did not finish it.
  /// Only such a post sets it, so that a plain message touches just two cache lines.
  int exceptions = 0;

  /// What an operation that goes through an envoy is aimed at. It sets those fields that it needs.
  struct {
    std::uint64_t handler; ///< A key; or 0 for an access without a signal.
    std::uint64_t region;
    std::uint64_t offset;
    std::uint64_t operand;
    std::uint64_t expected;
  } aim = {};

  extras more;
  actors::collective_call call = {};

  // The name of its handler or its stream, for errors. It stays while pooled, to spare the copy.
  std::uint64_t handler_hash = 0;
  std::string handler_text;

  extras& elaborate() noexcept {
    has_extras = true;
    return more;
  }

  const actors::fault* failure() const noexcept {
    return has_extras ? more.failure.get() : nullptr;
  }

  bool has(actors::follow_up what) const noexcept {
    return (follow_ups & static_cast<std::uint8_t>(what)) != 0;
  }

  void add(actors::follow_up what) noexcept { follow_ups |= static_cast<std::uint8_t>(what); }

  bool is_done() const noexcept {
    return std::atomic_ref{const_cast<bool&>(done)}.load(std::memory_order_acquire);
  }

  void mark_done() noexcept { std::atomic_ref{done}.store(true, std::memory_order_release); }

  bool is_errand() const noexcept {
    return has_extras && more.errand.kind != protocols::errand_kind::none;
  }

  bool goes_through_envoy() const noexcept { return kind >= type::active; }
  bool names_region() const noexcept { return kind >= type::put && kind <= type::compare_swap; }
  bool is_collective() const noexcept {
    return kind == type::collective || kind == type::multicast;
  }

  bool is_receive() const noexcept {
    return kind == type::receive || kind == type::receive_new || kind == type::probe;
  }

  actors::collective_extras& collective_extras() {
    if (elaborate().collective == nullptr)
      more.collective = std::make_unique<actors::collective_extras>();
    return *more.collective;
  }
};

} // namespace troupe::detail

namespace troupe::actors {

using detail::operation;

/// An operation with one reference, which whoever handles the message must release.
using operation_ref = operation*;

inline operation& operation_of(protocols::queued& queued) noexcept {
  return static_cast<operation&>(queued);
}

inline status status_of(const operation& op) noexcept {
  return {op.is_receive() ? op.rank : op.group->rank, op.tag, op.bytes};
}

/// Where `op` keeps what its request hands back.
template <class Result>
Result& result_of(operation& op) noexcept {
  return static_cast<detail::holder_of<Result>&>(*op.more.owner).container;
}

/// What the operation is, for people: "receive from rank 1 (tag 7)".
std::string name_of_request(const operation& op);

/// For people, to follow a `sentence` that names ranks of `group`: which group that is, and who
/// they are in the world. It is empty for the world itself.
std::string legend_for(const detail::group_state& group, std::string_view sentence);

/// The whole error of a failed operation.
error error_of(const operation& op);

} // namespace troupe::actors
