// What `troupe check` does over a link, with each kind of memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <troupe/troupe.hpp>

namespace troupe::cli {

/// A block of one kind of memory.
struct test_memory {
  std::string kind;
  layout bytes;
  std::shared_ptr<void> owner;
};

/// Why this process has no GPU; empty if it has.
std::string why_no_gpu();

/// Host and shared memory; and, with a `gpu_rank`, pinned and device memory of that rank's GPU.
std::vector<test_memory> allocate_each_kind(const node& owner, std::optional<int> gpu_rank);

/// Sends messages of several sizes to the next rank, and receives those of the one before. Throws
/// `std::runtime_error` if one is wrong or late.
void verify_messages(const group& ring, const layout& memory);

/// Likewise for a put into the next rank's memory, and a get from there.
void verify_accesses(const group& ring, const layout& memory);

/// Likewise for an allreduce.
void verify_sum(const group& ranks, const layout& memory);

} // namespace troupe::cli
