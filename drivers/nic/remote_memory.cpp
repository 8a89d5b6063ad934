#include "drivers/nic/remote_memory.hpp"

#include <algorithm>

#include "protocols/shape.hpp"

namespace troupe::drivers {

std::optional<remote_key> remote_memory::expose(link_id link, const detail::placement& memory,
                                                memory_use use, std::uint64_t token) {
  std::shared_ptr<const region> registered = cache_.acquire(memory, use);
  if (registered == nullptr)
    return std::nullopt;
  return add({link, std::move(registered),
              use == memory_use::admitted ? std::optional{token} : std::nullopt},
             memory.block_at(0));
}

std::optional<remote_key> remote_memory::open(link_id link, const layout& memory, bool writable) {
  const memory_use use = writable ? memory_use::shared : memory_use::exposed;
  const std::span<std::byte> block = memory.block_at(0);
  for (const auto& [number, each] : exposures_)
    if (each.region_use == use && each.registered->memory.data() == block.data() &&
        each.registered->memory.size() == memory.size())
      return add({link, each.registered, {}, use}, block);
  auto registered = cache_.register_memory(detail::placement_of(memory), use);
  if (registered == nullptr)
    return std::nullopt;
  return add({link, std::move(registered), {}, use}, block);
}

remote_key remote_memory::add(exposure&& opened, std::span<const std::byte> memory) {
  while (exposures_.contains(++last_exposure_)) {
  }
  const region& registered = *opened.registered;
  const auto offset = static_cast<std::uint64_t>(memory.data() - registered.memory.data());
  exposures_.emplace(last_exposure_, std::move(opened));
  return {{registered.address + offset, registered.key, last_exposure_}};
}

void remote_memory::deregister(const remote_key& key) noexcept {
  exposures_.erase(static_cast<std::uint32_t>(key.words[2]));
}

void remote_memory::on_immediate(std::uint32_t number) {
  if (const auto found = exposures_.find(number);
      found != exposures_.end() && found->second.awaited)
    events_.push_back({driver_event::type::written,
                       {found->second.link, track_kind::large},
                       {},
                       *std::exchange(found->second.awaited, std::nullopt)});
}

bool remote_memory::start(work::type what, link_id link, const remote_key& key,
                          std::uint64_t offset, const detail::placement& memory,
                          std::uint64_t token) {
  const bool reading = what == work::type::read;
  const bool is_short = memory.size <= bounce_pool::short_bytes;
  auto registered =
      is_short ? nullptr : cache_.acquire(memory, reading ? memory_use::sink : memory_use::source);
  if (registered == nullptr && reading && !is_short)
    return false;
  auto made =
      std::make_unique<transfer>(transfer{{.link = link,
                                           .remote_address = key.words[0] + offset,
                                           .remote_key = key.words[1],
                                           .immediate = static_cast<std::uint32_t>(key.words[2])},
                                          what,
                                          memory,
                                          memory.block_at(0),
                                          std::move(registered),
                                          token});
  transfer& copy = *made;
  transfers_.emplace(&copy, std::move(made));
  if (copy.own != nullptr)
    post_chunk(copy);
  else if (waiting_.contains(link) || !start_bouncing(copy))
    waiting_[link].push_back(&copy);
  return true;
}

/// Returns false if it must wait for a buffer.
bool remote_memory::start_bouncing(transfer& copy) {
  copy.bounce = bounce_.take(copy.link, copy.whole.size);
  if (copy.is_posted())
    post_chunk(copy);
  return copy.is_posted();
}

void remote_memory::post_chunk(transfer& copy) {
  copy.remote_address += copy.memory.size();
  copy.offset += copy.memory.size();
  const std::size_t most = copy.own != nullptr ? largest_ : std::min(largest_, copy.bounce.size());
  copy.memory = copy.rest.first(std::min(copy.rest.size(), most));
  copy.rest = copy.rest.subspan(copy.memory.size());
  copy.registered = copy.own != nullptr ? copy.own.get() : bounce_.registered();
  if (copy.own == nullptr)
    copy.memory = copy.bounce.first(copy.memory.size());
  if (copy.own == nullptr && copy.last_chunk != work::type::read)
    copy.whole.gather(copy.offset, copy.memory);
  copy.what = copy.last_chunk == work::type::write_immediate && !copy.rest.empty()
                  ? work::type::write
                  : copy.last_chunk;
  queue_.post(copy);
}

void remote_memory::complete(work& item, bool proceed) {
  transfer& copy = *transfers_.at(&item);
  if (proceed && copy.own == nullptr && copy.what == work::type::read)
    copy.whole.scatter(copy.offset, copy.memory);
  if (proceed && !copy.rest.empty())
    return post_chunk(copy);
  if (proceed)
    events_.push_back({copy.what == work::type::read ? driver_event::type::read_done
                                                     : driver_event::type::write_done,
                       {copy.link, track_kind::large},
                       {},
                       copy.token});
  if (!copy.bounce.empty())
    bounce_.give_back(copy.link, copy.bounce);
  transfers_.erase(&item);
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    std::deque<transfer*>& queue = next->second;
    while (!queue.empty() && start_bouncing(*queue.front()))
      queue.pop_front();
    next = queue.empty() ? waiting_.erase(next) : std::next(next);
  }
}

remote_memory::access remote_memory::deregister_all(link_id link) noexcept {
  access had;
  absl::erase_if(exposures_, [&](const auto& entry) {
    if (entry.second.link != link)
      return false;
    (entry.second.awaited || entry.second.region_use == memory_use::shared ? had.writes
                                                                           : had.reads) = true;
    return true;
  });
  if (const auto unposted = waiting_.extract(link))
    for (const transfer* const each : unposted.mapped())
      transfers_.erase(each);
  return had;
}

bool remote_memory::has_transfers(link_id link) const noexcept {
  return std::ranges::any_of(transfers_, [&](const auto& entry) {
    return entry.second->link == link && entry.second->is_posted();
  });
}

bool remote_memory::is_busy() const noexcept {
  return !transfers_.empty() ||
         std::ranges::any_of(exposures_, [](const auto& each) { return !each.second.region_use; });
}

} // namespace troupe::drivers
