#include "drivers/shm/heap.hpp"

#include <sys/sysinfo.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "drivers/limits.hpp"

namespace troupe::drivers {
namespace {

/// The kernel would take all memory before it refused such a request, so refuse it first.
void require_machine_has(std::size_t bytes) {
  struct sysinfo machine {};
  checked(::sysinfo(&machine), "cannot read the machine's memory size");
  if (bytes / machine.mem_unit > machine.totalram + machine.totalswap)
    throw std::system_error{ENOMEM, std::generic_category(), "the machine has less"};
}

} // namespace

std::shared_ptr<void> shared_heap::allocate(std::size_t bytes) {
  if (::getpid() != owner_)
    throw std::system_error{EPERM, std::generic_category(), "the node is the parent process's"};
  require_machine_has(bytes);
  const auto page = static_cast<std::size_t>(::getpagesize());
  bytes = (bytes + page - 1) / page * page;
  std::unique_lock lock{mutex_};
  const std::uint64_t offset = gaps_by_size_.lower_bound({bytes, 0})->second;
  require_file_size(offset + bytes, "the heap cannot grow");
  mapping memory{file_, offset, bytes, PROT_READ | PROT_WRITE};
  // Taking the pages now turns a shortage into an error here, rather than a signal later.
  checked(::fallocate(file_.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)),
          "the system refused the pages");
  if (const std::uint64_t end = remove_gap(offset); offset + bytes < end)
    add_gap(offset + bytes, end);
  std::byte* const address = memory.bytes().data();
  blocks_.emplace(address, block{std::move(memory), offset});
  ++changes_;
  lock.unlock();
  return {address, [heap = shared_from_this()](std::byte* freed) { heap->release(freed); }};
}

bool shared_heap::holds(const std::byte* address) const noexcept {
  return lifetime_of({address, 1}) != nullptr;
}

std::shared_ptr<const void>
shared_heap::lifetime_of(std::span<const std::byte> memory) const noexcept {
  if (changes_ == 0)
    return nullptr;
  const std::lock_guard lock{mutex_};
  const auto after = blocks_.upper_bound(memory.data());
  if (after == blocks_.begin())
    return nullptr;
  const block& found = std::prev(after)->second;
  const auto offset = std::bit_cast<std::uintptr_t>(memory.data()) -
                      std::bit_cast<std::uintptr_t>(found.memory.bytes().data());
  return offset + memory.size() <= found.memory.bytes().size() ? found.lifetime : nullptr;
}

void shared_heap::add_gap(std::uint64_t start, std::uint64_t end) {
  gaps_.emplace(start, end);
  gaps_by_size_.emplace(end - start, start);
}

std::uint64_t shared_heap::remove_gap(std::uint64_t start) noexcept {
  const std::uint64_t end = gaps_.extract(start).mapped();
  gaps_by_size_.erase({end - start, start});
  return end;
}

void shared_heap::release(const std::byte* address) noexcept {
  if (::getpid() != owner_)
    return;
  const std::lock_guard lock{mutex_};
  ++changes_;
  const block freed = std::move(blocks_.extract(address).mapped());
  const std::size_t bytes = freed.memory.bytes().size();
  ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(freed.offset), static_cast<off_t>(bytes));
  std::uint64_t start = freed.offset;
  std::uint64_t end = start + bytes;
  if (gaps_.contains(end))
    end = remove_gap(end);
  if (const auto after = gaps_.lower_bound(start);
      after != gaps_.begin() && std::prev(after)->second == start)
    remove_gap(start = std::prev(after)->first);
  add_gap(start, end);
}

std::optional<std::uint64_t> heap_index::offset_of(std::span<const std::byte> bytes) noexcept {
  const std::uint64_t changes = heap_.changes_.load(std::memory_order_acquire);
  if (changes == 0)
    return std::nullopt;
  if (std::exchange(seen_, changes) != changes)
    known_.clear();
  const auto address = std::bit_cast<std::uintptr_t>(bytes.data());
  if (const auto after = known_.upper_bound(address);
      after == known_.begin() || std::prev(after)->second.end <= address)
    look_up(bytes.data());
  const auto& [start, found] = *std::prev(known_.upper_bound(address));
  if (!found.offset || bytes.size() > found.end - address)
    return std::nullopt;
  return *found.offset + (address - start);
}

void heap_index::look_up(const std::byte* address) {
  const std::lock_guard lock{heap_.mutex_};
  const auto after = heap_.blocks_.upper_bound(address);
  std::uintptr_t start = 0;
  if (after != heap_.blocks_.begin()) {
    const auto& [first, before] = *std::prev(after);
    start = std::bit_cast<std::uintptr_t>(first) + before.memory.bytes().size();
    known_[std::bit_cast<std::uintptr_t>(first)] = {start, before.offset};
  }
  if (start <= std::bit_cast<std::uintptr_t>(address))
    known_[start] = {after != heap_.blocks_.end() ? std::bit_cast<std::uintptr_t>(after->first)
                                                  : ~std::uintptr_t{0},
                     std::nullopt};
}

std::shared_ptr<std::byte> heap_view::map(std::uint64_t offset, std::uint64_t bytes,
                                          bool writable) const noexcept {
  try {
    const descriptor file = open_();
    if (const std::size_t size = sealed_size(file); offset > size || bytes > size - offset)
      return nullptr;
    const std::uint64_t lead = offset % static_cast<std::uint64_t>(::getpagesize());
    const auto pages = std::make_shared<mapping>(file, offset - lead, lead + bytes,
                                                 writable ? PROT_READ | PROT_WRITE : PROT_READ);
    return {pages, &pages->bytes()[lead]};
  } catch (const std::runtime_error&) {
    return nullptr;
  }
}

bool heap_view::remap(std::uint64_t offset, std::uint64_t bytes) noexcept try {
  const descriptor file = open_();
  const std::size_t size = sealed_size(file);
  if (offset > size || bytes > size - offset)
    return false;
  mapping whole{file, 0, size, PROT_READ};
  if (keeps_)
    earlier_.push_back(std::move(memory_));
  memory_ = std::move(whole);
  return true;
} catch (const std::exception&) {
  return false;
}

} // namespace troupe::drivers
