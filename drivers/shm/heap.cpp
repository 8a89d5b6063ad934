#include "drivers/shm/heap.hpp"

#include <sys/sysinfo.h>

#include <algorithm>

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
  require_machine_has(bytes);
  const auto page = static_cast<std::size_t>(::getpagesize());
  bytes = (bytes + page - 1) / page * page;
  std::unique_lock lock{mutex_};
  const std::uint64_t offset = find_gap(bytes);
  mapping memory{file_, offset, bytes, PROT_READ | PROT_WRITE};
  // Taking the pages now turns a shortage into an error here, rather than a signal later.
  checked(::fallocate(file_.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)),
          "the system refused the pages");
  const std::uint64_t end = gaps_.extract(offset).mapped();
  if (offset + bytes < end)
    gaps_.emplace(offset + bytes, end);
  std::byte* const address = memory.bytes().data();
  blocks_.emplace(address, block{std::move(memory), offset});
  in_use_ = true;
  lock.unlock();
  return {address, [heap = shared_from_this()](std::byte* freed) { heap->release(freed); }};
}

std::uint64_t shared_heap::find_gap(std::size_t bytes) const noexcept {
  // The last gap is endless.
  return std::ranges::find_if(gaps_, [&](auto gap) { return gap.second - gap.first >= bytes; })
      ->first;
}

void shared_heap::release(const std::byte* address) noexcept {
  const std::lock_guard lock{mutex_};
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

std::optional<std::uint64_t>
shared_heap::offset_of(std::span<const std::byte> bytes) const noexcept {
  if (!in_use_.load(std::memory_order_relaxed))
    return std::nullopt;
  const std::lock_guard lock{mutex_};
  const auto after = blocks_.upper_bound(bytes.data());
  if (after == blocks_.begin())
    return std::nullopt;
  const auto& [start, found] = *std::prev(after);
  const auto inside = static_cast<std::uint64_t>(bytes.data() - start);
  if (inside + bytes.size() > found.memory.bytes().size())
    return std::nullopt;
  return found.offset + inside;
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
