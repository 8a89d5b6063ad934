#include <cstdio>
#include <cstdlib>

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/api/engine.hpp"
#include "drivers/limits.hpp"
#include "drivers/shm/heap.hpp"

namespace troupe {
namespace {

/// Turns what the system refuses during set-up into Troupe's own error.
template <class Start>
auto joining(Start start) {
  try {
    return start();
  } catch (const error&) {
    throw;
  } catch (const std::system_error& failure) {
    // std::thread gives only a bare EAGAIN if it cannot start, as when its stack cannot be mapped.
    const bool is_bare = failure.code() == std::errc::resource_unavailable_try_again &&
                         failure.what() == failure.code().message();
    throw error{
        errc::cannot_join,
        fmt::format("cannot start a node: {}{}", failure.what(),
                    is_bare ? drivers::limit_behind(EAGAIN) + drivers::limit_behind(ENOMEM) : "")};
  } catch (const std::bad_alloc&) {
    throw error{errc::out_of_memory,
                "cannot start a node: there is no memory" + drivers::limit_behind(ENOMEM)};
  }
}

} // namespace

node::node(std::shared_ptr<detail::engine> engine) noexcept : engine_{std::move(engine)} {}

node::node() : node{node_options{}} {}

node::node(const node_options& options)
    : node{joining([&] { return detail::engine::start(nullptr, options); })} {}

node::node(caf::actor_system& system, const node_options& options)
    : node{joining([&] { return detail::engine::start(&system, options); })} {}

std::vector<node> node::local_job(int size, const node_options& options) {
  return local_job({{std::string{}, size}}, options);
}

std::vector<node> node::local_job(const std::vector<std::pair<std::string, int>>& partitions,
                                  const node_options& options) {
  std::vector<protocols::program_label> programs;
  for (const auto& [name, size] : partitions) {
    if (name.size() > protocols::max_partition_name)
      throw error{errc::invalid_argument,
                  fmt::format("a partition's name has up to {} bytes, not {}",
                              protocols::max_partition_name, name.size())};
    programs.push_back(drivers::own_label(name, static_cast<int>(programs.size()), size));
  }
  return joining([&] {
    std::vector<node> nodes;
    for (drivers::job_session& place : drivers::make_job(programs))
      nodes.push_back(node{detail::engine::start(nullptr, options, std::move(place))});
    return nodes;
  });
}

node& node::operator=(node&& other) noexcept {
  const node old{std::exchange(engine_, std::exchange(other.engine_, nullptr))};
  return *this;
}

node::~node() {
  if (engine_ != nullptr && !engine_->embedded())
    engine_->for_closing()->shut_down();
}

request node::adopt(detail::operation* operation) noexcept {
  return detail::access::adopt(*operation);
}

std::shared_ptr<detail::engine> node::engine() const {
  if (engine_ == nullptr)
    throw error{errc::closed, "this node has been moved from"};
  return engine_->current();
}

group node::world() const {
  return detail::access::make_group(engine()->world());
}

lane node::main_lane() const {
  return detail::access::make_lane(engine());
}

std::vector<traffic_counter> node::counters() const {
  return engine()->lanes().counters();
}

std::shared_ptr<void> node::allocate_bytes(std::size_t count, std::size_t element_size) const {
  drivers::shared_heap& heap = engine()->heap();
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, element_size, &bytes))
    bytes = std::numeric_limits<std::size_t>::max();
  try {
    return bytes == 0 ? nullptr : heap.allocate(bytes);
  } catch (const std::system_error& failure) {
    throw error{errc::out_of_memory,
                fmt::format("rank {}: cannot allocate {} bytes: {}", world().rank(),
                            element_size == 1 ? fmt::format("{}", count)
                                              : fmt::format("{} values of {}", count, element_size),
                            failure.what())};
  }
}

request node::start_close(deadline limit) {
  return detail::access::adopt(engine()->for_closing()->start_close(limit));
}

request node::start_close() {
  return start_close(engine()->settings().close_timeout);
}

void node::close(deadline limit) {
  detail::require_may_block("close");
  const std::shared_ptr<detail::engine> last = engine()->for_closing();
  if (!last->is_abandoned())
    last->cluster().hand_over(limit);
  request closing = start_close(limit);
  std::error_code code;
  closing.wait(code);
  last->stop();
  closing.wait();
}

void node::close() {
  close(engine()->settings().close_timeout);
}

void node::abort(int code) const noexcept {
  // A status has eight bits, and a failure must not turn into 0.
  if (code != 0 && code % 256 == 0)
    code = 1;
  std::fflush(nullptr);
  if (engine_ != nullptr && !engine_->is_abandoned())
    engine()->control().abort(code);
  std::_Exit(code);
}

bool node::is_gpu_aware() const {
  return engine()->settings().gpu_aware.value_or(false);
}

} // namespace troupe
