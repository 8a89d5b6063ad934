// Objects that are told when a request finishes, or an active message comes. Each is a cheap
// handle that any threads may use at once. Those that wait run the lane that they were made for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <troupe/buffer.hpp>
#include <troupe/lane.hpp>
#include <troupe/request.hpp>

namespace troupe {

namespace detail {
class sink;
class graph_state;
} // namespace detail

/// What a completion object is told.
class event {
public:
  status result = {};                ///< What `request::wait` would give.
  std::optional<error> failure = {}; ///< What `request::wait` would throw.
  std::uint64_t context = 0;         ///< As given to `request::signal`.
  buffer data = {};                  ///< The payload of an active message.

  /// The container that the request owned. Throws `errc::invalid_argument` if it owned none of
  /// that type.
  template <class Container>
  Container take() {
    auto* const held = dynamic_cast<detail::holder_of<Container>*>(owned_.get());
    if (held == nullptr)
      throw error{errc::invalid_argument, "this event has no container of that type"};
    return std::move(held->container);
  }

private:
  friend detail::access;

  std::shared_ptr<detail::holder> owned_;
};

/// A `synchronizer`, a `completion_queue`, a `counter` or a `handler`.
class completion {
protected:
  explicit completion(std::shared_ptr<detail::sink> sink) noexcept : sink_{std::move(sink)} {}

  detail::sink& sink() const noexcept { return *sink_; }

private:
  friend detail::access;

  std::shared_ptr<detail::sink> sink_;
};

/// Yields its events `sync_threshold` at a time.
class synchronizer : public completion {
public:
  /// `settings` may have `sync_threshold`.
  explicit synchronizer(const lane& home, const setting_values& settings = {});

  /// Polls, and returns the next events if all are there.
  std::optional<std::vector<event>> test() const;

  /// Blocks for the next events. Throws `errc::timed_out` or `errc::closed`.
  std::vector<event> wait(deadline limit = {}) const;
};

/// Yields its events in order. With `cq_type=array_atomic` it holds `cq_default_length` of them;
/// further ones wait on their lane, and hold up their senders.
class completion_queue : public completion {
public:
  /// `settings` may have `cq_type` and `cq_default_length`.
  explicit completion_queue(const lane& home, const setting_values& settings = {});

  /// The oldest event. If there is none, it polls and looks again.
  std::optional<event> try_pop() const;

  /// Blocks for the oldest event. Throws `errc::timed_out` or `errc::closed`.
  event pop(deadline limit = {}) const;

  /// The events that it holds now.
  std::size_t size() const;
};

/// Counts its events, and keeps only the first failure.
class counter : public completion {
public:
  /// Starts at 0.
  explicit counter(const lane& home);

  /// The events so far, failures included.
  std::uint64_t count() const;

  /// Waits until the count is at least `wanted`. Throws the first failure, `errc::timed_out` or
  /// `errc::closed`.
  void wait(std::uint64_t wanted, deadline limit = {}) const;
};

/// Calls a function, on a thread that polls the event's lane. The function must not block.
class handler : public completion {
public:
  /// `function` gets each event.
  explicit handler(std::function<void(event)> function);
};

/// Steps that each start once those before them have finished. One thread builds and starts it.
class graph {
public:
  /// Names a step of this graph.
  enum class step : std::size_t {};

  /// An empty graph, whose `test` and `wait` run `home`.
  explicit graph(const lane& home);
  graph(graph&& other) noexcept = default;
  graph& operator=(graph&& other) = delete;

  /// Starts no more steps, cancels those that have started, and waits for them.
  ~graph();

  /// Adds a step, which has finished when the request that it returns has; that may be empty.
  /// The action must not block. If it comes `after` others, it may run as a `handler` does.
  step add(std::function<request()> action, const std::vector<step>& after = {});

  /// Runs the steps that wait for none. A graph that has finished can start again.
  void start();

  /// Polls, and returns whether the graph has finished.
  bool test() const;

  /// Blocks until the graph has finished. Throws `errc::timed_out`, or the error of the first step
  /// that has failed, after which no step starts.
  void wait(deadline limit = {}) const;

private:
  std::shared_ptr<detail::graph_state> state_;
};

} // namespace troupe
