#include "drivers/nic/registration_cache.hpp"

#include <algorithm>
#include <functional>

namespace troupe::drivers {
namespace {

bool holds(std::span<const std::byte> outer, std::span<const std::byte> inner) noexcept {
  return !std::less{}(inner.data(), outer.data()) &&
         !std::less{}(outer.data() + outer.size(), inner.data() + inner.size());
}

} // namespace

registration_cache::registration_cache(nic& endpoint, std::shared_ptr<mapping_watch> watch,
                                       std::uint64_t max_bytes, std::mutex* turn)
    : nic_{endpoint}, watch_{std::move(watch)}, max_bytes_{max_bytes}, turn_{turn} {}

std::shared_ptr<const region> registration_cache::acquire(std::span<std::byte> memory,
                                                          memory_use use) noexcept {
  if (auto kept = find(memory, use))
    return kept;
  // Watched first, so that no change can fall between the two.
  const page_range pages = page_range::around(memory);
  const bool watched = watch_ != nullptr && memory.size() <= max_bytes_ && watch_->watch(pages);
  std::shared_ptr<const region> made = register_memory({memory.data(), memory.size()}, use);
  if (made == nullptr && !entries_.empty()) {
    clear();
    made = register_memory({memory.data(), memory.size()}, use);
  }
  if (!watched)
    return made;
  if (made == nullptr || !made->locked || !watch_->is_anonymous(pages)) {
    watch_->unwatch(pages);
    return made;
  }
  entries_.push_front({made, use});
  bytes_ += memory.size();
  while (bytes_ > max_bytes_ || entries_.size() > max_entries)
    evict(std::prev(entries_.end()));
  return made;
}

std::shared_ptr<const region> registration_cache::find(std::span<std::byte> memory,
                                                       memory_use use) noexcept {
  if (watch_ == nullptr)
    return nullptr;
  const auto search = [&] {
    return std::ranges::find_if(entries_, [&](const entry& each) {
      return covers(each.use, use) && holds(each.registered->memory, memory);
    });
  };
  const bool trusted = search() != entries_.end() && watch_->is_settled(page_range::around(memory));
  apply_changes();
  const auto found = search();
  if (found == entries_.end())
    return nullptr;
  if (!trusted) {
    evict(found);
    return nullptr;
  }
  entries_.splice(entries_.begin(), entries_, found);
  return found->registered;
}

std::shared_ptr<const region> registration_cache::acquire(const detail::placement& block,
                                                          memory_use use) noexcept {
  constexpr std::size_t max_device_entries = 64;
  const detail::backing* const behind = detail::backing_of(block);
  if (!detail::is_on_gpu(block))
    return acquire(block.block_at(0), use);
  for (const device_entry& each : device_entries_)
    if (each.span.lock().get() == behind && covers(each.use, use) &&
        holds(each.registered->memory, block.block_at(0)))
      return each.registered;
  std::shared_ptr<const region> made = register_memory(block, use);
  if (made != nullptr && max_bytes_ != 0)
    device_entries_.push_front({{made, use}, behind->weak_from_this()});
  device_entries_.resize(std::min(device_entries_.size(), max_device_entries));
  return made;
}

std::shared_ptr<const region> registration_cache::register_memory(const detail::placement& block,
                                                                  memory_use use) noexcept {
  if (!detail::is_one_block(block))
    return nullptr;
  const auto lock = turn_ != nullptr ? std::unique_lock{*turn_} : std::unique_lock<std::mutex>{};
  try {
    return detail::is_on_gpu(block) ? nic_.register_device_memory(block, use)
                                    : nic_.register_memory({block.base, block.size}, use);
  } catch (const std::system_error&) {
    return nullptr;
  }
}

void registration_cache::apply_changes() noexcept {
  std::array<page_range, mapping_watch::remembered> buffer{};
  for (const page_range& changed : watch_->changes_since(seen_, buffer))
    for (auto each = entries_.begin(); each != entries_.end();)
      each = page_range::around(each->registered->memory).overlaps(changed) ? evict(each)
                                                                            : std::next(each);
}

registration_cache::position registration_cache::evict(position victim) noexcept {
  watch_->unwatch(page_range::around(victim->registered->memory));
  bytes_ -= victim->registered->memory.size();
  return entries_.erase(victim);
}

void registration_cache::clear() noexcept {
  device_entries_.clear();
  while (!entries_.empty())
    evict(entries_.begin());
}

} // namespace troupe::drivers
