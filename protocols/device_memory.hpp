// Which memory a driver may be given. The rest is staged.
#pragma once

#include <troupe/capabilities.hpp>
#include <troupe/layout.hpp>

namespace troupe::protocols {

/// Whether a driver may be given the addresses of `data`.
inline bool addressable(const capabilities& driver, const detail::placement& data) noexcept {
  const address_space kind = data.memory();
  return kind == address_space::host ||
         (kind == address_space::cuda ? driver.supports_cuda : driver.supports_hip);
}

/// Whether a driver may be given all of `data`, which is not empty, as one span.
inline bool one_span(const capabilities& driver, const detail::placement& data) noexcept {
  return data.form == nullptr ||
         (addressable(driver, data) && data.block_at(0).size() == data.size);
}

/// Whether a driver's `admit` or `write` may be given `data`, which is not empty.
inline bool writable_in_place(const capabilities& driver, const detail::placement& data) noexcept {
  return driver.writes_layouts ? addressable(driver, data) : one_span(driver, data);
}

} // namespace troupe::protocols
