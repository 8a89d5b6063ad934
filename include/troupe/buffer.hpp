// Bulk data in actor messages. See docs/actors.md.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include <troupe/ownership.hpp>

namespace troupe {

namespace detail {
struct access;
} // namespace detail

/// Bytes that can be anywhere in an actor message, and cross to another node without being
/// serialised. Copies share them, so nobody may write them once a copy has been sent.
class buffer {
public:
  using value_type = std::byte;

  buffer() noexcept = default;

  /// `size` bytes that are not initialised.
  explicit buffer(std::size_t size);

  /// Takes over a container, such as a vector, a string or a `shared_array`, without a copy.
  // NOLINTBEGIN(bugprone-forwarding-reference-overload): the constraint rules that out.
  template <class Container>
  requires(!std::same_as<std::remove_cvref_t<Container>, buffer> &&
           detail::owned_range<Container>) explicit buffer(Container&& container) {
    auto owner = std::make_shared<Container>(std::forward<Container>(container));
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span{*owner});
    data_ = {std::move(owner), bytes.data()};
    size_ = bytes.size();
  }
  // NOLINTEND(bugprone-forwarding-reference-overload)

  buffer(const buffer&) noexcept = default;
  buffer& operator=(const buffer&) noexcept = default;

  buffer(buffer&& other) noexcept
      : data_{std::move(other.data_)}, size_{std::exchange(other.size_, 0)} {}

  buffer& operator=(buffer&& other) noexcept {
    data_ = std::move(other.data_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  ~buffer() = default;

  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }

  std::byte* data() noexcept { return data_.get(); }
  const std::byte* data() const noexcept { return data_.get(); }

  std::byte* begin() noexcept { return data(); }
  const std::byte* begin() const noexcept { return data(); }
  std::byte* end() noexcept { return data() + size_; }
  const std::byte* end() const noexcept { return data() + size_; }

  /// A part that shares the bytes. Throws `errc::invalid_argument` if it is not within them.
  buffer slice(std::size_t offset, std::size_t size) const;

private:
  friend detail::access;

  std::shared_ptr<std::byte> data_;
  std::size_t size_ = 0;
};

/// Its size, for CAF's logs: `buffer(4096 bytes)`.
std::string to_string(const buffer& bytes);

} // namespace troupe
