// MPI_Alloc_mem.

#include <bit>
#include <charconv>
#include <cstring>
#include <map>

#include "implementations.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/objects/info.hpp"

namespace troupe::mpi {
namespace {

/// By the address that the user has. Under `objects_mutex`.
std::map<void*, std::shared_ptr<void>>& allocations() {
  static auto& all = *new std::map<void*, std::shared_ptr<void>>;
  return all;
}

std::size_t alignment_in(const hints& wishes) {
  const std::string text = wishes.value_of("mpi_minimum_memory_alignment").value_or("");
  std::size_t wanted = 0;
  std::from_chars(text.data(), text.data() + text.size(), wanted);
  return std::has_single_bit(wanted) ? std::max<std::size_t>(wanted, 64) : 64;
}

/// Peers on this host reach the node's memory with no system call, but it comes in whole pages,
/// each block in a mapping of its own.
std::shared_ptr<void> allocate_block(std::size_t bytes, std::size_t alignment) {
  constexpr std::size_t least_shared = 16 << 10;
  constexpr std::size_t least_page = 4096;
  if (bytes >= least_shared && alignment <= least_page) {
    const auto pages =
        std::make_shared<shared_array<std::byte>>(this_process().host.allocate(bytes));
    return {pages, pages->data()};
  }
  const std::align_val_t aligned{alignment};
  return {::operator new(bytes, aligned),
          [aligned](void* block) { ::operator delete(block, aligned); }};
}

} // namespace

void alloc_mem(MPI_Aint bytes, const hints& wishes, void* result) {
  if (bytes < 0)
    refuse(MPI_ERR_ARG, "the size is {}", bytes);
  out(static_cast<char*>(result), "baseptr");
  std::shared_ptr<void> block =
      allocate_block(static_cast<std::size_t>(bytes), alignment_in(wishes));
  void* const address = block.get();
  const std::lock_guard lock{objects_mutex()};
  allocations().emplace(address, std::move(block));
  std::memcpy(result, &address, sizeof address);
}

void free_mem(void* address) {
  std::unique_lock lock{objects_mutex()};
  const auto freed = allocations().extract(address);
  lock.unlock();
  if (freed.empty() && address != nullptr)
    refuse(MPI_ERR_BASE, "{} has not come from MPI_Alloc_mem, or has been freed already", address);
}

} // namespace troupe::mpi
