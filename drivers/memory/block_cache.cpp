#include "drivers/memory/block_cache.hpp"

#include <algorithm>

namespace troupe::drivers {
namespace {

/// Blocks come in multiples of this, so that they fit again. Smaller buffers are left to malloc.
constexpr std::size_t block_step = 64 << 10;

constexpr std::size_t most_cached_bytes = 32 << 20;

} // namespace

class block_cache::lease {
public:
  lease(std::weak_ptr<block_cache> home, buffer block) noexcept
      : home_{std::move(home)}, block_{std::move(block)} {}

  lease(lease&&) noexcept = default;
  lease& operator=(lease&&) noexcept = default;

  ~lease() {
    if (const auto home = home_.lock())
      home->keep(std::move(block_));
  }

  std::byte* begin() noexcept { return block_.begin(); }
  std::byte* end() noexcept { return block_.end(); }

private:
  std::weak_ptr<block_cache> home_;
  buffer block_;
};

buffer block_cache::make(std::size_t bytes) {
  if (bytes < block_step || bytes > most_cached_bytes)
    return buffer{bytes};
  const std::size_t size = (bytes + block_step - 1) / block_step * block_step;
  buffer block;
  {
    const std::lock_guard lock{mutex_};
    const auto fits = [&](const buffer& each) { return each.size() == size; };
    if (const auto found = std::find_if(free_.rbegin(), free_.rend(), fits);
        found != free_.rend()) {
      block = std::move(*found);
      free_.erase(std::prev(found.base()));
      bytes_ -= size;
    }
  }
  return buffer{lease{weak_from_this(), block.empty() ? buffer{size} : block}}.slice(0, bytes);
}

void block_cache::keep(buffer block) {
  const std::lock_guard lock{mutex_};
  bytes_ += free_.emplace_back(std::move(block)).size();
  for (; bytes_ > most_cached_bytes; free_.erase(free_.begin()))
    bytes_ -= free_.front().size();
}

} // namespace troupe::drivers
