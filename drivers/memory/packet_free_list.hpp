#pragma once

#include <cstddef>
#include <memory>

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

  /// A packet for so many `bytes`, which must fit it. Null if all are in use.
  std::shared_ptr<std::byte> take(std::size_t bytes);

  std::size_t available() const;
  std::size_t cached() const;

private:
  struct shared_state;
  struct packet;
  template <class T>
  struct counts_in_packet;

  std::shared_ptr<shared_state> state_;
};

} // namespace troupe::detail
