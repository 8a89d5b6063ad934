// MPI_Alloc_mem.

#include <bit>
#include <charconv>
#include <cstring>
#include <map>
#include <memory_resource>

#include "implementations.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/objects/info.hpp"

namespace troupe::mpi {
namespace {

constexpr std::size_t longest_pooled = 8 << 10;

std::size_t alignment_in(const hints& wishes) {
  const std::string text = wishes.value_of("mpi_minimum_memory_alignment").value_or("");
  std::size_t wanted = 0;
  std::from_chars(text.data(), text.data() + text.size(), wanted);
  return std::has_single_bit(wanted) ? std::max<std::size_t>(wanted, 64) : 64;
}

/// The node's memory, which peers on this host reach with no system call. It comes in whole pages,
/// each block in a mapping of its own.
class node_memory final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    constexpr std::size_t least_page = 4096;
    std::size_t room = bytes + (alignment > least_page ? alignment : 0);
    if (room < bytes)
      throw std::bad_alloc{};
    shared_array<std::byte> pages = this_process().host.allocate(room);
    void* start = pages.data();
    std::align(alignment, bytes, start, room);
    return blocks_.emplace(start, std::move(pages)).first->first;
  }

  void do_deallocate(void* start, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    blocks_.erase(start);
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::map<void*, shared_array<std::byte>> blocks_;
};

struct allocations {
  struct block {
    std::size_t bytes;
    std::size_t alignment;
  };

  std::mutex mutex;
  node_memory pages;
  std::pmr::unsynchronized_pool_resource pool{{.largest_required_pool_block = longest_pooled},
                                              &pages};
  std::map<void*, block> blocks;
};

allocations& all_allocations() {
  static auto& all = *new allocations;
  return all;
}

} // namespace

void alloc_mem(MPI_Aint bytes, const hints& wishes, void* result) {
  if (bytes < 0)
    refuse(MPI_ERR_ARG, "the size is {}", bytes);
  out(static_cast<char*>(result), "baseptr");
  // A pool's blocks have only the alignment of their size, and g++ 12 has sizes between the powers
  // of two.
  const std::size_t alignment = alignment_in(wishes);
  const auto size = std::max(static_cast<std::size_t>(bytes), alignment);
  const allocations::block wanted{size <= longest_pooled ? std::bit_ceil(size) : size, alignment};
  allocations& all = all_allocations();
  const std::lock_guard lock{all.mutex};
  void* const address = all.pool.allocate(wanted.bytes, wanted.alignment);
  all.blocks.emplace(address, wanted);
  std::memcpy(result, &address, sizeof address);
}

void free_mem(void* address) {
  allocations& all = all_allocations();
  const std::lock_guard lock{all.mutex};
  if (const auto freed = all.blocks.extract(address))
    all.pool.deallocate(address, freed.mapped().bytes, freed.mapped().alignment);
  else if (address != nullptr)
    refuse(MPI_ERR_BASE, "{} has not come from MPI_Alloc_mem, or has been freed already", address);
}

} // namespace troupe::mpi
