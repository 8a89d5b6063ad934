#include "mpi/environment/memory.hpp"

#include <bit>
#include <charconv>
#include <cstring>
#include <map>
#include <variant>

#include "implementations.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/objects/info.hpp"

namespace troupe::mpi {
namespace {

std::size_t alignment_in(const hints& given_hints) {
  const std::string text = given_hints.value_of("mpi_minimum_memory_alignment").value_or("");
  std::size_t wanted = 0;
  std::from_chars(text.data(), text.data() + text.size(), wanted);
  return std::has_single_bit(wanted) ? std::max<std::size_t>(wanted, 64) : 64;
}

/// Hands out the node's memory, which peers on this host reach with no system call. The node gives
/// whole pages, and a mapping for each request, so short blocks share slabs.
///
/// Its lists are on the ordinary heap, since a forked child shares the slabs.
class block_heap {
public:
  void* allocate(std::size_t bytes, std::size_t alignment) {
    const std::lock_guard lock{mutex_};
    if (std::max(bytes, alignment) <= page) {
      const std::size_t rounded = std::bit_ceil(std::max(bytes, alignment));
      std::vector<void*>& list = free_[rounded];
      if (list.empty())
        add_slab(list, rounded);
      void* const start = blocks_.emplace(list.back(), &list).first->first;
      list.pop_back();
      return start;
    }
    std::size_t room = std::max<std::size_t>(bytes, 1) + (alignment > page ? alignment : 0);
    shared_array<std::byte> pages = this_process().host.allocate(room);
    void* start = pages.data();
    return blocks_.emplace(std::align(alignment, bytes, start, room), std::move(pages))
        .first->first;
  }

  /// Returns false if no block starts there.
  bool release(void* start) {
    const std::lock_guard lock{mutex_};
    const auto freed = blocks_.extract(start);
    if (auto* const* const list =
            freed ? std::get_if<std::vector<void*>*>(&freed.mapped()) : nullptr)
      (*list)->push_back(start);
    return !freed.empty();
  }

  bool holds(std::span<const std::byte> memory) {
    const std::lock_guard lock{mutex_};
    const auto has_it = [&](const shared_array<std::byte>& pages) {
      return !std::less{}(memory.data(), pages.data()) &&
             !std::less{}(pages.data() + pages.size(), memory.data() + memory.size());
    };
    const auto after = blocks_.upper_bound(const_cast<std::byte*>(memory.data()));
    const auto* const pages = after != blocks_.begin()
                                  ? std::get_if<shared_array<std::byte>>(&std::prev(after)->second)
                                  : nullptr;
    return pages != nullptr ? has_it(*pages) : std::ranges::any_of(slabs_, has_it);
  }

private:
  static constexpr std::size_t page = 4096;

  void add_slab(std::vector<void*>& list, std::size_t block_bytes) {
    constexpr std::size_t slab_bytes = 64 << 10;
    std::byte* const slab = slabs_.emplace_back(this_process().host.allocate(slab_bytes)).data();
    for (std::size_t offset = 0; offset != slab_bytes; offset += block_bytes)
      list.push_back(slab + offset);
  }

  std::mutex mutex_;
  std::vector<shared_array<std::byte>> slabs_;
  std::map<std::size_t, std::vector<void*>> free_; ///< By size, which is a power of two.
  /// The blocks in use. Each has its own pages, or a free list to go back to.
  std::map<void*, std::variant<shared_array<std::byte>, std::vector<void*>*>> blocks_;
};

block_heap& heap() {
  static auto& only = *new block_heap;
  return only;
}

} // namespace

bool is_from_alloc_mem(std::span<const std::byte> memory) {
  return heap().holds(memory);
}

void alloc_mem(MPI_Aint bytes, const hints& given_hints, void* result) {
  if (bytes < 0)
    refuse(MPI_ERR_ARG, "the size is {}", bytes);
  out(static_cast<char*>(result), "baseptr");
  void* const address = heap().allocate(static_cast<std::size_t>(bytes), alignment_in(given_hints));
  std::memcpy(result, &address, sizeof address);
}

void free_mem(void* address) {
  if (address != nullptr && !heap().release(address))
    refuse(MPI_ERR_BASE, "{} has not come from MPI_Alloc_mem, or has been freed already", address);
}

} // namespace troupe::mpi
