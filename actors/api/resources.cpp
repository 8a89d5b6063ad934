// Lanes, packet pools and matchers.

#include <exception>

#include <fmt/format.h>
#include <troupe/lane.hpp>

#include "actors/api/engine.hpp"
#include "actors/api/waiting.hpp"
#include "actors/runtime/blocking.hpp"
#include "actors/runtime/packets.hpp"

namespace troupe {
namespace {

protocols::settings settings_for(const node& owner, protocols::resource kind,
                                 const setting_values& given) {
  return detail::access::engine_of(owner)->settings().specialised(kind, given);
}

} // namespace

packet_pool::packet_pool(std::shared_ptr<detail::packet_free_list> free_list) noexcept
    : free_list_{std::move(free_list)} {}

packet_pool::packet_pool(const node& owner, const setting_values& settings)
    : packet_pool{std::make_shared<detail::packet_free_list>(
          settings_for(owner, protocols::resource::pool, settings))} {}

std::optional<buffer> packet_pool::take(std::size_t bytes) const {
  if (bytes > free_list_->packet_bytes())
    throw error{errc::invalid_argument,
                fmt::format("{} bytes do not fit this pool's packet_size of {}", bytes,
                            free_list_->packet_bytes())};
  return detail::take_packet(*free_list_, bytes);
}

std::size_t packet_pool::available() const {
  return free_list_->available();
}

std::size_t packet_pool::cached() const {
  return free_list_->cached();
}

lane::lane(std::shared_ptr<detail::engine> engine) noexcept : engine_{std::move(engine)} {}

lane::lane(const node& owner, std::string_view name, const lane_options& options) {
  try {
    engine_ = detail::access::engine_of(owner)->add_lane(name, options);
  } catch (const error&) {
    throw;
  } catch (const std::system_error& failure) {
    throw error{errc::limit_exceeded,
                fmt::format("cannot make the lane {:?}: {}", name, failure.what())};
  }
}

bool lane::progress() const noexcept {
  actors::lane& home = engine_->known().home;
  if (actors::lane::may_wait(!engine_->settings().has(protocols::lock_mode::poll)) && home.enter())
    home.leave();
  return engine_->progress().poll_as_caller();
}

bool lane::progress_until(const std::function<bool()>& done, deadline limit) const {
  // `done` may take what it finds, so it is not asked again once it has answered.
  bool answered = false;
  std::exception_ptr thrown;
  const auto over = [&]() noexcept {
    try {
      const actors::users_code inside;
      answered = answered || done();
    } catch (...) {
      answered = true;
      thrown = std::current_exception();
    }
    return answered;
  };
  if (!over()) {
    detail::require_may_wait("progress_until", "use progress");
    engine_->progress().wait_until(over, limit.when());
  }
  if (thrown != nullptr)
    std::rethrow_exception(thrown);
  return answered;
}

std::optional<packet_pool> lane::pool() const {
  const std::shared_ptr<detail::packet_free_list>& free_list = engine_->known().packets;
  return free_list != nullptr ? std::optional{detail::access::make_pool(free_list)} : std::nullopt;
}

matcher::matcher(const node& owner, std::string_view name, match_by by,
                 const setting_values& settings)
    : name_{name}, by_{by}, linear_{settings_for(owner, protocols::resource::matcher, settings)
                                        .matching_engine_type == "queue"} {}

} // namespace troupe
