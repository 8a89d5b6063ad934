// The ways in which a job finds another to merge with: a port, its launcher, or the caller's own.

#include <filesystem>

#include <fmt/format.h>
#include <troupe/node.hpp>

#include "actors/api/engine.hpp"
#include "actors/api/merging.hpp"
#include "drivers/control/control_plane.hpp"
#include "drivers/control/spawn_request.hpp"
#include "drivers/join/port.hpp"

namespace troupe {
namespace {

using message = std::vector<std::byte>;

/// Ends a root's wait for the other side at `limit`, or once its own side could not go on.
drivers::wait_check check_for(const group& own, deadline limit, const char* awaited) {
  // As a pending request, this also shows the wait in reports of stalls.
  const auto damage =
      std::make_shared<request>(own.named(fmt::format("the wait for {}", awaited)).damage(1));
  return [own, limit, awaited, damage] {
    if (damage->test())
      if (const std::optional<error> why = actors::error_for(own.damage().take()))
        throw error{*why};
    if (deadline::clock::now() >= limit.when())
      throw error{errc::timed_out,
                  fmt::format("the deadline has passed in the wait for {}", awaited)};
  };
}

/// A connection to a port, with the first message that has come over it.
using accepted_call = std::pair<drivers::port_call, message>;

group merge_with_caller(const group& own, int root, const std::function<accepted_call()>& accept) {
  std::optional<drivers::port_call> call;
  const auto swap = [&](std::span<const std::byte> mine) {
    message theirs;
    if (call)
      theirs = call->receive();
    else if (!mine.empty())
      std::tie(call, theirs) = accept();
    if (call)
      call->send(mine);
    return theirs;
  };
  return actors::merge_groups(own, root, swap, true);
}

group merge_with_port(const group& own, int root, deadline limit,
                      const std::function<drivers::port_address()>& find) {
  std::optional<drivers::port_call> call;
  const auto swap = [&](std::span<const std::byte> mine) {
    if (!call && mine.empty())
      return message{};
    if (!call)
      call = drivers::call_port(find(), detail::access::state_of(own)->owner->settings(),
                                check_for(own, limit, "the port to accept"));
    call->send(mine);
    return call->receive();
  };
  return actors::merge_groups(own, root, swap, false);
}

/// Returns the pipe on which the launcher answers.
drivers::descriptor ask_launcher(detail::engine& node, drivers::spawn_request request) {
  for (program& each : request.programs)
    each.folder = std::filesystem::absolute(each.folder.empty() ? "." : each.folder);
  std::array<int, 2> ends{};
  drivers::checked(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "cannot create a pipe");
  drivers::descriptor answers{ends[0]};
  drivers::descriptor for_launcher{ends[1]};
  node.control().spawn(std::array{drivers::file_of(request), std::move(for_launcher)});
  return answers;
}

} // namespace

group group::spawn(const std::vector<program>& programs, int root) const {
  return merge_with_caller(*this, root, [&] {
    drivers::port_listener listener{false, state_->owner->settings()};
    const drivers::descriptor answers =
        ask_launcher(*state_->owner, {programs, listener.address().secret});
    return listener.accept([&, check = check_for(*this, {}, "the spawned ranks")] {
      std::array<char, PIPE_BUF> why{};
      if (const ssize_t length = ::read(answers.get(), why.data(), why.size()); length >= 0) {
        const std::string_view said{why.data(), static_cast<std::size_t>(length)};
        throw error{errc::cannot_join,
                    fmt::format("cannot spawn: {}", said.empty() ? "troupe run has gone" : said)};
      }
      check();
    });
  });
}

group group::accept(const port& at, int root, const wait_options& options) const {
  return merge_with_caller(*this, root, [&, limit = deadline{options.deadline.when()}] {
    if (at.listener_ == nullptr)
      throw error{
          errc::invalid_argument,
          "the root has no such port: it has been closed, or another process has opened it"};
    return at.listener_->accept(check_for(*this, limit, "a connection"));
  });
}

group group::connect(std::string_view port_name, int root, const wait_options& options) const {
  return merge_with_port(*this, root, options.deadline.when(),
                         [&] { return drivers::port_address::named(port_name); });
}

group group::merge(const root_exchange& swap, bool is_first, int root) const {
  return actors::merge_groups(*this, root, swap, is_first);
}

port node::open_port(const port_options& options) const try {
  const std::shared_ptr<detail::engine> runner = engine();
  const protocols::settings& settings = runner->settings();
  auto listener =
      std::make_shared<drivers::port_listener>(options.for_other_hosts || runner->spans_hosts() ||
                                                   !settings.advertise.empty() || settings.ports,
                                               settings);
  std::string name = listener->address().name();
  return {std::move(listener), std::move(name)};
} catch (const error&) {
  throw;
} catch (const std::system_error& failure) {
  throw error{errc::cannot_join, fmt::format("cannot open a port: {}", failure.what())};
}

std::optional<group> node::join_parents() const {
  const drivers::port_secret parents = engine()->ticket().parents;
  if (parents.id == peer{})
    return std::nullopt;
  return merge_with_port(universe(), 0, {}, [&] { return drivers::port_address{parents}; });
}

bool node::outlives_losses() const {
  return engine()->ticket().ends_at_failure == 0;
}

} // namespace troupe
