#include "drivers/nic/registration_cache.hpp"

#include <algorithm>
#include <functional>

#include "drivers/gpu/gpu.hpp"

namespace troupe::drivers {
namespace {

bool holds(std::span<const std::byte> outer, std::span<const std::byte> inner) noexcept {
  return !std::less{}(inner.data(), outer.data()) &&
         !std::less{}(outer.data() + outer.size(), inner.data() + inner.size());
}

} // namespace

registration_cache::registration_cache(nic& endpoint, std::shared_ptr<mapping_watch> watch,
                                       std::uint64_t max_bytes, std::mutex* registering,
                                       std::shared_ptr<const shared_heap> heap)
    : nic_{endpoint}, watch_{std::move(watch)}, max_bytes_{max_bytes},
      registering_{registering}, heap_{std::move(heap)} {}

std::shared_ptr<const region> registration_cache::acquire(std::span<std::byte> memory,
                                                          memory_use use) noexcept {
  if (auto kept = find(memory, use))
    return kept;
  if (auto kept = find_owned(memory, use, nullptr))
    return kept;
  if (const auto lifetime = heap_ != nullptr ? heap_->lifetime_of(memory) : nullptr)
    return add_owned({memory.data(), memory.size()}, {{nullptr, use}, lifetime});
  // The watch starts before the registration, so that no change can fall between the two.
  const page_range pages = page_range::around(memory);
  const bool watched = watch_ != nullptr && memory.size() <= max_bytes_ && watch_->watch(pages);
  std::shared_ptr<const region> made = register_or_evict({memory.data(), memory.size()}, use);
  if (!watched)
    return made;
  if (made == nullptr || !made->locked || !watch_->is_anonymous(pages)) {
    watch_->unwatch(pages);
    return made;
  }
  entries_.push_front({made, use});
  bytes_ += memory.size();
  make_room();
  return made;
}

std::shared_ptr<const region> registration_cache::register_or_evict(const detail::placement& block,
                                                                    memory_use use) noexcept {
  if (auto made = register_memory(block, use); made != nullptr || bytes_ == 0)
    return made;
  clear();
  return register_memory(block, use);
}

/// The longer list gives way, so that neither kind of memory can crowd out the other.
void registration_cache::make_room() noexcept {
  while (bytes_ > max_bytes_ || entries_.size() + owned_.size() > max_entries) {
    if (entries_.size() > owned_.size()) {
      evict(std::prev(entries_.end()));
    } else {
      bytes_ -= owned_.back().registered->memory.size();
      owned_.pop_back();
    }
  }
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
  const detail::backing* const behind = detail::backing_of(block);
  if (behind == nullptr || behind->gpu == nullptr || !detail::is_one_block(block))
    return detail::is_on_gpu(block) ? nullptr : acquire(block.block_at(0), use);
  if (auto kept = find_owned(block.block_at(0), use, behind))
    return kept;
  using lifetime = std::weak_ptr<const void>;
  return add_owned(
      block, {{nullptr, use},
              behind->allocation != 0 ? lifetime{behind->gpu} : lifetime{behind->weak_from_this()},
              behind->allocation});
}

/// An address alone says nothing of a GPU's memory, which may have been freed and allocated again.
std::shared_ptr<const region>
registration_cache::find_owned(std::span<std::byte> memory, memory_use use,
                               const detail::backing* behind) noexcept {
  const auto is_same_memory = [&](const owned_entry& each) {
    const std::shared_ptr<const void> owner = each.lifetime.lock();
    if (behind == nullptr)
      return owner != nullptr && heap_ != nullptr && owner == heap_->lifetime_of(memory);
    return each.allocation == behind->allocation &&
           owner.get() ==
               (each.allocation != 0 ? static_cast<const void*>(behind->gpu.get()) : behind);
  };
  const auto found = std::ranges::find_if(owned_, [&](const owned_entry& each) {
    return covers(each.use, use) && holds(each.registered->memory, memory) && is_same_memory(each);
  });
  if (found == owned_.end())
    return nullptr;
  owned_.splice(owned_.begin(), owned_, found);
  return found->registered;
}

std::shared_ptr<const region> registration_cache::add_owned(const detail::placement& block,
                                                            owned_entry made) noexcept {
  // Failing is usual for a GPU's memory, and says nothing of the limit on locked memory.
  std::shared_ptr<const region> registered = made.registered =
      detail::is_on_gpu(block) ? register_memory(block, made.use)
                               : register_or_evict(block, made.use);
  if (registered == nullptr || !(registered->locked || detail::is_on_gpu(block)) ||
      block.size > max_bytes_)
    return registered;
  owned_.push_front(std::move(made));
  bytes_ += block.size;
  make_room();
  return registered;
}

void registration_cache::sweep() noexcept {
  if (owned_.empty())
    return;
  const auto now = std::chrono::steady_clock::now();
  const bool asks_runtime = now >= next_runtime_check_;
  if (asks_runtime)
    next_runtime_check_ = now + std::chrono::milliseconds{100};
  owned_.remove_if([&](const owned_entry& each) {
    const std::shared_ptr<const void> owner = each.lifetime.lock();
    const bool is_gone =
        owner == nullptr ||
        (asks_runtime && each.allocation != 0 &&
         static_cast<const gpu*>(owner.get())
                 ->runtime()
                 .allocation_at(each.registered->memory.data()) != each.allocation);
    bytes_ -= is_gone ? each.registered->memory.size() : 0;
    return is_gone;
  });
}

std::shared_ptr<const region> registration_cache::register_memory(const detail::placement& block,
                                                                  memory_use use) noexcept {
  if (!detail::is_one_block(block))
    return nullptr;
  const auto lock =
      registering_ != nullptr ? std::unique_lock{*registering_} : std::unique_lock<std::mutex>{};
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
  owned_.clear();
  while (!entries_.empty())
    evict(entries_.begin());
  bytes_ = 0;
}

} // namespace troupe::drivers
