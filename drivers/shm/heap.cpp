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
  const std::uint64_t offset = find_gap(bytes);
  require_file_size(offset + bytes, "the heap cannot grow");
  mapping memory{file_, offset, bytes, PROT_READ | PROT_WRITE};
  // Taking the pages now turns a shortage into an error here, rather than a signal later.
  checked(::fallocate(file_.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)),
          "the system refused the pages");
  const std::uint64_t end = gaps_.extract(offset).mapped();
  if (offset + bytes < end)
    gaps_.emplace(offset + bytes, end);
  std::byte* const address = memory.bytes().data();
  blocks_.emplace(address, block{std::move(memory), offset});
  ++changes_;
  lock.unlock();
  return {address, [heap = shared_from_this()](std::byte* freed) { heap->release(freed); }};
}

bool shared_heap::holds(const std::byte* address) const noexcept {
  if (changes_ == 0)
    return false;
  const std::lock_guard lock{mutex_};
  const auto after = blocks_.upper_bound(address);
  return after != blocks_.begin() &&
         std::less{}(address, std::to_address(std::prev(after)->second.memory.bytes().end()));
}

std::uint64_t shared_heap::find_gap(std::size_t bytes) const noexcept {
  // The last gap is endless.
  return std::ranges::find_if(gaps_, [&](auto gap) { return gap.second - gap.first >= bytes; })
      ->first;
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
  std::uint64_t end = freed.offset + bytes;
  if (const auto following = gaps_.extract(end))
    end = following.mapped();
  const auto after = gaps_.lower_bound(freed.offset);
  if (after != gaps_.begin() && std::prev(after)->second == freed.offset)
    std::prev(after)->second = end;
  else
    gaps_.emplace(freed.offset, end);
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
    if (const std::size_t size = sealed_size(file_); offset > size || bytes > size - offset)
      return nullptr;
    const std::uint64_t lead = offset % static_cast<std::uint64_t>(::getpagesize());
    const auto pages = std::make_shared<mapping>(file_, offset - lead, lead + bytes,
                                                 writable ? PROT_READ | PROT_WRITE : PROT_READ);
    return {pages, &pages->bytes()[lead]};
  } catch (const std::runtime_error&) {
    return nullptr;
  }
}

const std::byte* heap_view::at(std::uint64_t offset, std::uint64_t bytes) noexcept {
  const auto covered = [&] {
    return offset <= memory_.bytes().size() && bytes <= memory_.bytes().size() - offset;
  };
  try {
    if (!covered())
      memory_ = mapping{file_, 0, sealed_size(file_), PROT_READ};
  } catch (const std::runtime_error&) {
    return nullptr;
  }
  return covered() ? memory_.bytes().data() + offset : nullptr;
}

} // namespace troupe::drivers
