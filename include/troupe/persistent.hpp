// Requests that are started again and again, as in a halo exchange.
#pragma once

#include <functional>
#include <utility>

#include <troupe/request.hpp>

namespace troupe {

/// An operation that is described once and started many times. Between its starts it is an ordinary
/// request, so it can be waited for among others.
class TROUPE_NODISCARD persistent_request : public request {
public:
  /// `post` makes the call, as in `[&] { return world.send(1, 7, halo); }`. Nothing starts yet.
  explicit persistent_request(std::function<request()> post) noexcept : post_{std::move(post)} {}

  /// Throws `errc::invalid_argument` if the last start has not finished.
  void start() {
    if (!has_finished())
      throw error{errc::invalid_argument, "a persistent request was started while it was active"};
    request::operator=(post_());
  }

private:
  std::function<request()> post_;
};

} // namespace troupe
