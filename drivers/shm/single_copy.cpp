#include "drivers/shm/single_copy.hpp"

#include <valgrind/memcheck.h>

#include <algorithm>

namespace troupe::drivers {
namespace {

constexpr std::uint64_t longest_chunk = 512 << 10;

/// Each system call is dear, so a copy is only halved, unless that would hold up the lane.
std::uint64_t chunk_of(std::uint64_t bytes) noexcept {
  constexpr std::uint64_t step = 64 << 10;
  return std::clamp((bytes / 2 + step - 1) / step * step, step, longest_chunk);
}

/// The chunks that nobody has claimed, in one word. The generation keeps a slow sender from
/// claiming in a later copy with what it read of an earlier one.
struct chunk_range {
  static constexpr int bits = 22;
  static constexpr std::uint32_t most = (1U << bits) - 1;

  std::uint32_t front;
  std::uint32_t back;
  std::uint64_t generation;

  static chunk_range of(std::uint64_t word) noexcept {
    return {static_cast<std::uint32_t>(word) & most,
            static_cast<std::uint32_t>(word >> bits) & most, word >> 2 * bits};
  }

  std::uint64_t word() const noexcept { return (generation << bits | back) << bits | front; }
  bool empty() const noexcept { return front >= back; }
};

constexpr std::uint64_t longest_copy = chunk_range::most * longest_chunk;

std::uint32_t chunks_in(std::uint64_t bytes) noexcept {
  return static_cast<std::uint32_t>((bytes + chunk_of(bytes) - 1) / chunk_of(bytes));
}

} // namespace

remote_key copy_helper::expose(std::span<const std::byte> payload) {
  exposed_.emplace(++last_exposure_, payload);
  return {{reinterpret_cast<std::uint64_t>(payload.data()), last_exposure_}};
}

bool copy_helper::has_work() const noexcept {
  return !idle() && peer_.writable() && std::ranges::any_of(theirs_.copies, [](const auto& copy) {
    return !chunk_range::of(copy.unclaimed).empty();
  });
}

bool copy_helper::step() noexcept {
  if (!peer_.writable())
    return false;
  for (shared_copy& copy : theirs_.copies) {
    std::uint64_t word = copy.unclaimed;
    chunk_range range = chunk_range::of(word);
    if (range.empty())
      continue;
    --range.back;
    if (!copy.unclaimed.compare_exchange_strong(word, range.word()))
      return true;
    // The claim keeps the receiver from reusing the other fields.
    const auto payload = exposed_.find(copy.exposure.load());
    const std::uint64_t bytes = copy.bytes;
    const std::uint64_t offset = range.back * chunk_of(bytes);
    if (payload == exposed_.end() || bytes > payload->second.size() || offset >= bytes ||
        !write(copy.destination + offset,
               payload->second.subspan(offset, std::min(chunk_of(bytes), bytes - offset))))
      copy.spoiled = 1;
    ++copy.helped;
    return true;
  }
  return false;
}

bool copy_helper::write(std::uint64_t address, std::span<const std::byte> chunk) noexcept {
  static_assert(sizeof theirs_.target == sizeof(iovec));
  // The receiver revokes and then empties the target, so one of the two stops this write.
  theirs_.target[0] = address;
  theirs_.target[1] = chunk.size();
  const void* const for_kernel = theirs_.target.data();
  return theirs_.writes.is_revoked == 0 &&
         peer_.write(*static_cast<const iovec*>(for_kernel), chunk);
}

bool copy_reader::start(const remote_key& key, const layout& destination, std::uint64_t bytes,
                        std::uint64_t token) {
  if (bytes > longest_copy || (!in_heap(key) && !(peer_.readable() && destination.contiguous())))
    return false;
  reads_.push_back({key, destination, bytes, token, 0, chunks_in(bytes)});
  return true;
}

void copy_reader::share(read& job) noexcept {
  shared_copy& copy = mine_.copies[++generation_ % mine_.copies.size()];
  if (in_heap(job.key) || job.back < 2)
    return;
  copy.exposure.store(job.key.words[1], std::memory_order_relaxed);
  copy.destination.store(reinterpret_cast<std::uint64_t>(job.destination.block_at(0).data()),
                         std::memory_order_relaxed);
  copy.bytes.store(job.bytes, std::memory_order_relaxed);
  copy.helped.store(0, std::memory_order_relaxed);
  copy.spoiled.store(0, std::memory_order_relaxed);
  // Release: a sender that claims a chunk sees the fields above.
  copy.unclaimed.store(chunk_range{0, job.back, generation_}.word(), std::memory_order_release);
  job.shared = &copy;
}

/// Claims the next chunk, or all that are left. Returns false if the sender has taken them.
bool copy_reader::claim(read& job, bool everything) noexcept {
  if (job.shared == nullptr)
    return job.front < job.back;
  std::uint64_t word = job.shared->unclaimed;
  chunk_range range{};
  do {
    range = chunk_range::of(word);
    job.back = std::min(job.back, range.back);
    if (job.front >= job.back)
      return false;
    range.front = everything ? job.back : job.front + 1;
  } while (!job.shared->unclaimed.compare_exchange_weak(word, range.word()));
  return true;
}

bool copy_reader::helper_finished(const read& job) noexcept {
  return job.shared == nullptr || job.shared->helped >= chunks_in(job.bytes) - job.back;
}

void copy_reader::copy_chunk(read& job) noexcept {
  const std::uint64_t offset = job.front++ * chunk_of(job.bytes);
  const std::uint64_t bytes = std::min(chunk_of(job.bytes), job.bytes - offset);
  if (!in_heap(job.key))
    job.failed =
        !peer_.read(job.key.words[0] + offset, job.destination.block_at(offset).first(bytes));
  else if (const std::byte* payload = heap_.at(job.key.words[0], job.bytes))
    job.destination.scatter(offset, {payload + offset, bytes});
  else
    job.failed = true;
  if (job.failed) {
    claim(job, true);
    job.front = job.back;
  }
}

copy_reader::result copy_reader::finish_oldest() noexcept {
  const read& job = reads_.front();
  // The fence keeps the copy before the check: a sender revokes first, and then reuses its memory.
  std::atomic_thread_fence(std::memory_order_acquire);
  const bool good = !job.failed && (job.shared == nullptr || job.shared->spoiled == 0) &&
                    mine_.revoked == 0 && (in_heap(job.key) || peer_.alive());
  // Memcheck cannot see what another process has written.
  if (good && job.shared != nullptr)
    VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(job.destination.block_at(0).data(), job.bytes);
  const result finished{good ? driver_event::type::read_done : driver_event::type::read_refused,
                        job.token};
  reads_.pop_front();
  --started_;
  return finished;
}

bool copy_reader::has_work() const noexcept {
  const auto unfinished = [](const read& job) { return job.front < job.back; };
  const auto startable = static_cast<std::ptrdiff_t>(std::min(reads_.size(), mine_.copies.size()));
  return !idle() && (helper_finished(reads_.front()) ||
                     std::any_of(reads_.begin(), reads_.begin() + startable, unfinished));
}

std::optional<copy_reader::result> copy_reader::step() noexcept {
  if (reads_.front().front >= reads_.front().back && helper_finished(reads_.front()))
    return finish_oldest();
  // While the sender finishes its last chunk of one read, the next one begins.
  for (std::size_t i = 0; i < std::min(reads_.size(), mine_.copies.size()); ++i) {
    read& job = reads_[i];
    if (i == started_) {
      share(job);
      ++started_;
    }
    if (job.front < job.back && claim(job, false)) {
      copy_chunk(job);
      return result{driver_event::type::progressed};
    }
  }
  return std::nullopt;
}

bool copy_reader::revoke() noexcept {
  for (read& job : reads_) {
    claim(job, true);
    job.front = job.back;
    job.failed = true;
  }
  mine_.target[1] = 0;
  return std::ranges::all_of(reads_, helper_finished) || !peer_.alive() || peer_.is_at_rest();
}

} // namespace troupe::drivers
