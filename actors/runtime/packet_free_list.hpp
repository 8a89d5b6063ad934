#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include <troupe/buffer.hpp>

#include "protocols/settings.hpp"

namespace troupe::detail {

/// The state behind a `packet_pool`. Any thread may call, and packets may outlive it.
///
/// Each thread has a cache. When that is empty, the thread steals half of another's. It allocates a
/// packet only if all caches are empty.
class packet_free_list {
public:
  explicit packet_free_list(const protocols::settings& settings);
  packet_free_list(const packet_free_list&) = delete;
  packet_free_list& operator=(const packet_free_list&) = delete;
  ~packet_free_list();

  std::size_t packet_bytes() const noexcept;

  /// `bytes` must fit a packet.
  std::optional<buffer> take(std::size_t bytes);

  std::size_t available() const;
  std::size_t cached() const;

private:
  struct depot;
  struct packet;
  template <class T>
  struct counts_in_packet;

  std::shared_ptr<depot> depot_;
};

/// A copy of `bytes`: in a packet of `free_list` if one is free and fits, or else on the heap.
buffer copy_of(std::span<const std::byte> bytes, packet_free_list* free_list = nullptr);

} // namespace troupe::detail
