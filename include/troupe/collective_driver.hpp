// The interface of a collective driver, which runs whole collectives in place of the schedules.
// docs/collective-drivers.md has an example.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <troupe/collective.hpp>
#include <troupe/error.hpp>

namespace troupe {

/// Where a group's ranks are. Hosts and packages are numbered from 0, by their first ranks.
struct collective_topology {
  struct place {
    int host;
    int package; ///< Counted over all hosts. Ranks that are not bound to one share a number.
  };

  int rank;                  ///< This node's rank.
  int hosts;                 ///< The number of hosts.
  std::vector<place> places; ///< By rank.
  bool is_crowded = false;   ///< Whether some host has fewer processors than ranks.

  int size() const noexcept { return static_cast<int>(places.size()); }
};

/// A reduction's operator.
struct reducer {
  using kernel = bool (*)(const reducer& self, std::byte* out, const std::byte* left,
                          const std::byte* right, std::size_t bytes) noexcept;

  /// Fills `out`, which may be either operand, with `left` combined with `right`. Returns false if
  /// a user's function has thrown; the request must then fail.
  [[nodiscard]] bool operator()(std::byte* out, const std::byte* left, const std::byte* right,
                                std::size_t bytes) const noexcept {
    return function(*this, out, left, right, bytes);
  }

  kernel function;                  ///< What the call operator calls.
  void* state;                      ///< For `function` alone.
  element_type type;                ///< The type of the elements.
  std::optional<reduction> builtin; ///< Nothing for a user's function.
};

/// One rank's part in a call. It and its buffers stay valid until it has finished.
struct collective_request {
  collective_kind kind;
  int root;
  /// The size of one rank's block for scatter, gather, allgather and alltoall; else of the data.
  /// It is 0 for scatterv, gatherv and alltoallv, whose sizes not every rank knows.
  std::uint64_t bytes;
  const std::byte* input; ///< Contiguous. In place, one of the two buffers lies in the other.
  std::byte* output;      ///< Broadcast has only this. A rank that gets nothing has none.
  /// The call's number in its group. Calls that the driver does not get leave gaps.
  std::uint64_t sequence;
  /// A hash of `sequence` and of all that the ranks must agree on. Compare two with `agree`.
  std::uint64_t fingerprint;
  reducer combine;
  std::uint64_t input_bytes = 0;  ///< All that `input` has.
  std::uint64_t output_bytes = 0; ///< All that `output` has room for.
  /// If counts divide the input: where each rank's block starts, and then where the last one ends.
  std::span<const std::uint64_t> input_offsets = {};
  std::span<const std::uint64_t> output_offsets = {}; ///< As `input_offsets`, for the output.
};

/// Whether two fingerprints are of the same call. If not, just wait: the engine finds out why.
constexpr bool agree(std::uint64_t one, std::uint64_t other) noexcept {
  // The low byte is the type of the elements, or 0 for any.
  return one == other || ((one ^ other) >> 8 == 0 && (one % 256 == 0 || other % 256 == 0));
}

/// A request that has finished.
struct collective_outcome {
  const collective_request* request;
  std::optional<errc> failure = {};
  std::string_view cause = {}; ///< The end of the error's message, valid until the next poll.
  /// A schedule runs the call after all. Every rank must say so, and leave its input as it was.
  bool is_declined = false;
};

/// What one rank's session tells all the others.
using collective_offer = std::array<std::byte, 64>;

/// A driver's state for one group. It starts with `offer`, `connect` and `confirm`, each of which
/// comes once all ranks have done the step before. If a step throws on any rank, the group does
/// without the driver.
class collective_session {
public:
  virtual ~collective_session() = default;

  /// What the other ranks get in `connect`.
  virtual collective_offer offer() { return {}; }

  /// Takes every rank's offer.
  virtual void connect(std::span<const collective_offer> /*offers*/) {}

  /// Called when every rank has connected.
  virtual void confirm() {}

  /// Starts a request, which `poll` reports later. Requests come in order, and many may be in
  /// flight.
  virtual void start(const collective_request& request) noexcept = 0;

  /// May be called in place of `start` for a short call. It checks up to `looks` times whether the
  /// request has succeeded. If it returns true, `poll` does not report the request.
  virtual bool run(const collective_request& request, int /*looks*/) noexcept {
    start(request);
    return false;
  }

  /// The call has failed. Returns true if the session had the request, and has dropped it for good.
  virtual bool abandon(const collective_request& request) noexcept = 0;

  /// A rank without which `request` cannot go on at this instant. The engine asks that rank, so
  /// that a disagreement or a departure is an error and no hang.
  virtual std::optional<int> awaited(const collective_request& request) noexcept = 0;

  /// Called if the awaited `rank` can no longer be asked. Returns how that rank's call differs, or
  /// an empty string if the session cannot tell.
  virtual std::string difference(const collective_request& /*request*/, int /*rank*/) { return {}; }
};

/// One actor of a lane owns each instance, and makes one call at a time, to it or its sessions.
/// No call may block.
class collective_driver {
public:
  virtual ~collective_driver() = default;

  /// Whether the driver takes such a call; if not, a schedule does. Every rank must give the same
  /// answer, each time. Decline the kinds that you do not know.
  virtual bool available(const collective_topology& topology, collective_kind kind,
                         std::uint64_t bytes) const noexcept = 0;

  /// Whether `available` is also asked about scatterv, gatherv, allgatherv and alltoallv. Their
  /// sessions must compare the counts of each pair of ranks. An alltoallv is never in place.
  virtual bool takes_counts() const noexcept { return false; }

  /// Starts to serve a group, or throws to say why not. `topology` outlives the session.
  virtual std::unique_ptr<collective_session> open(const collective_topology& topology) = 0;

  /// Adds the requests that have finished. Returns whether it did any work.
  virtual bool poll(std::vector<collective_outcome>& finished) noexcept = 0;

  /// Called before the lane sleeps with requests in flight, and again after a millisecond of sleep.
  /// Returns how soon it needs a poll even if `descriptor()` stays quiet.
  virtual std::optional<std::chrono::nanoseconds> arm() noexcept {
    return std::chrono::milliseconds{1};
  }

  /// Called after each sleep, and clears the descriptor.
  virtual void disarm() noexcept {}

  /// What to sleep on, or -1. Asked once.
  virtual int descriptor() const noexcept { return -1; }
};

/// The version of this interface. A library that was built for another is refused.
inline constexpr std::uint32_t collective_interface = 3;

/// What a shared library exports as `troupe_collective_plugin`.
struct collective_plugin {
  std::uint32_t interface;
  const char* name;
  collective_driver* (*make)();
};

} // namespace troupe

/// Makes a shared library the collective driver `name`, of the class `type`.
#define TROUPE_COLLECTIVE_DRIVER(name, type)                                                       \
  extern "C"                                                                                       \
      [[gnu::visibility("default")]] const ::troupe::collective_plugin troupe_collective_plugin {  \
    ::troupe::collective_interface, name, []() -> ::troupe::collective_driver* {                   \
      return new type; /* NOLINT(bugprone-macro-parentheses) */                                    \
    }                                                                                              \
  }
