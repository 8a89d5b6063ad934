// Files as the ends of copies. See docs/copies.md.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include <troupe/layout.hpp>
#include <troupe/region.hpp>

namespace troupe {

/// An open file, as a memory that copies read and write. A cheap handle; the file stays open while
/// a view, a region or a copy uses it.
class file {
public:
  /// Opens a file that exists. Throws `errc::io_failed`.
  static file open(const std::string& path, rights allowed = rights::read);

  /// Opens a file for reading and writing, makes it if need be, and gives it `bytes` as its length.
  /// What it held within that length stays. Throws `errc::io_failed`.
  static file create(const std::string& path, std::uint64_t bytes);

  /// Its length when it was opened.
  std::uint64_t size() const noexcept { return where_.size; }

private:
  template <class Handle>
  friend const detail::placement& detail::placement_of(const Handle& handle) noexcept;

  explicit file(detail::placement where) noexcept : where_{std::move(where)} {}

  detail::placement where_;
};

} // namespace troupe
