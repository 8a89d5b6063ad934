#include "drivers/shm/send_pool.hpp"

#include <algorithm>

#include "drivers/limits.hpp"

namespace troupe::drivers {
namespace {

constexpr std::size_t reserve_chunks = 4;

constexpr std::size_t whole_lines(std::size_t bytes) noexcept {
  return (bytes + cache_line - 1) & ~(cache_line - 1);
}

} // namespace

send_pool::send_pool(std::size_t bytes)
    : budget_{bytes / (64 << 10)}, quota_{budget_ / 2 + 1}, limit_{budget_ + reserve_chunks},
      file_{create_memory_file("troupe-pool", first_chunk_at)} {
  static_assert(sizeof(ready_set) <= first_chunk_at);
  ready_ = reinterpret_cast<ready_set*>(
      mappings_.emplace_back(file_, 0, first_chunk_at, PROT_READ | PROT_WRITE).bytes().data());
  extend(limit_ + 1);
}

void send_pool::extend(std::size_t chunks) {
  constexpr const char* failure = "cannot create shared memory";
  const std::size_t start = first_chunk_at + chunks_.size() * chunk_bytes;
  const std::size_t end = start + chunks * chunk_bytes;
  require_file_size(end, failure);
  checked(::ftruncate(file_.get(), static_cast<off_t>(end)), failure);
  free_.reserve(chunks_.size() + chunks);
  chunks_.reserve(chunks_.size() + chunks);
  const std::size_t lead = start % static_cast<std::size_t>(::getpagesize());
  std::byte* const memory =
      &mappings_.emplace_back(file_, start - lead, end - start + lead, PROT_READ | PROT_WRITE)
           .bytes()[lead];
  for (std::size_t i = 0; i < chunks; ++i)
    chunks_.push_back({memory + i * chunk_bytes});
}

bool send_pool::has_room(const share& of, std::size_t bytes) noexcept {
  const std::size_t taken = opened_ - free_.size() + (filled_ + bytes > chunk_bytes ? 1 : 0);
  if (of.holds_.size() < quota_ && taken <= (of.holds_.empty() ? limit_ : budget_))
    return true;
  is_short_ = true;
  has_refused_empty_ = has_refused_empty_ || of.holds_.empty();
  return false;
}

bool send_pool::open_chunk() noexcept try {
  const bool is_new = free_.empty() || opened_ < budget_;
  if (is_new && opened_ == chunks_.size())
    extend(chunks_.size());
  if (opened_ != 0)
    unpin(current_);
  current_ = is_new ? static_cast<std::uint32_t>(opened_++) : free_.front();
  if (!is_new)
    free_.erase(free_.begin());
  // Traffic that has filled one chunk will fill the next.
  if (is_new && current_ != 0)
    take_pages({chunks_[current_].memory, chunk_bytes});
  ++chunks_[current_].users;
  // Zen 3 copies several times slower to an address that is a few bytes further into its page than
  // the source. No buffer must meet that every time.
  filled_ = skew_ = (skew_ + 11 * cache_line) % 4096;
  return true;
} catch (const std::exception&) {
  limit_ = std::min(limit_, opened_);
  budget_ = std::min(budget_, limit_);
  is_short_ = true;
  return false;
}

std::span<std::byte> send_pool::lend(share& to, std::size_t bytes, std::size_t most) noexcept {
  take_back(to);
  // That reads a cache line of each reader's, so it is left to idle time while it can be.
  if ((filled_ + bytes > chunk_bytes && free_.empty()) || !has_room(to, bytes))
    reclaim();
  if (!has_room(to, bytes) || (filled_ + bytes > chunk_bytes && !open_chunk()))
    return {};
  const std::size_t start = filled_;
  filled_ = std::min(chunk_bytes, whole_lines(start + std::max(bytes, most)));
  ++chunks_[current_].users;
  to.lent_ = {current_, start, filled_};
  return {chunks_[current_].memory + start, filled_ - start};
}

void send_pool::take_back(share& from) noexcept {
  if (const auto lent = std::exchange(from.lent_, std::nullopt)) {
    if (lent->chunk == current_ && lent->end == filled_)
      filled_ = lent->start;
    unpin(lent->chunk);
  }
}

pooled_packet send_pool::commit(share& of, std::size_t bytes, std::uint64_t until) noexcept {
  const share::window lent = *std::exchange(of.lent_, std::nullopt);
  if (lent.chunk == current_ && lent.end == filled_)
    filled_ = whole_lines(lent.start + bytes);
  if (of.holds_.empty())
    holders_.push_back(&of);
  if (!of.holds_.empty() && of.holds_.back().chunk == lent.chunk) {
    of.holds_.back().until = until;
    unpin(lent.chunk);
  } else {
    of.holds_.push_back({lent.chunk, until});
  }
  burst_ += protocols::overwrites_lines(bytes) ? 0 : bytes;
  return {first_chunk_at + lent.chunk * chunk_bytes + lent.start,
          static_cast<std::uint32_t>(bytes)};
}

void send_pool::unpin(std::uint32_t number) noexcept {
  if (--chunks_[number].users != 0)
    return;
  free_.push_back(number);
  stalled_since_.reset();
}

void send_pool::drop_oldest(share& of) noexcept {
  unpin(of.holds_.front().chunk);
  of.holds_.pop_front();
  if (of.excused_ != 0) {
    --of.excused_;
    --budget_;
    --limit_;
  }
}

void send_pool::excuse(share& of) noexcept {
  take_back(of);
  of.excused_ = of.holds_.size();
  budget_ += of.excused_;
  limit_ += of.excused_;
}

void send_pool::release(share& of) noexcept {
  take_back(of);
  while (!of.holds_.empty())
    drop_oldest(of);
  std::erase(holders_, &of);
}

void send_pool::reclaim() noexcept {
  std::erase_if(holders_, [&](share* each) {
    // Acquire: the reader has finished with everything before the position that it published.
    const std::uint64_t consumed = each->consumed_.load(std::memory_order_acquire);
    while (!each->holds_.empty() && each->holds_.front().until <= consumed)
      drop_oldest(*each);
    return each->holds_.empty();
  });
}

void send_pool::relieve() noexcept {
  reclaim();
  is_short_ = false;
  if (!std::exchange(has_refused_empty_, false))
    return stalled_since_.reset();
  const auto now = clock::now();
  if (stalled_since_ && now - *stalled_since_ < stall_time)
    return;
  limit_ += stalled_since_ ? 1U : 0U;
  stalled_since_ = now;
}

void send_pool::warm() noexcept {
  if (burst_ != 0) {
    reclaim();
    to_warm_ = std::min(whole_lines(std::exchange(burst_, 0)), longest_warmed);
    warmed_ = filled_;
  }
  const std::size_t ahead = warmed_ / chunk_bytes;
  const std::size_t start = warmed_ % chunk_bytes;
  if (ahead > free_.size() || (ahead != 0 && opened_ < budget_)) {
    to_warm_ = 0;
    return;
  }
  const std::size_t bytes = std::min(warmed_at_once, chunk_bytes - start);
  std::byte* const memory = chunks_[ahead == 0 ? current_ : free_[ahead - 1]].memory + start;
  for (std::size_t at = 0; at < bytes; at += cache_line)
    claim_line(memory + at);
  warmed_ += bytes;
  // The start and the end of a chunk may go unused.
  to_warm_ -= start < 4096 ? 0 : std::min(to_warm_, bytes);
}

} // namespace troupe::drivers
