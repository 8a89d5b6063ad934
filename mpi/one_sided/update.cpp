#include "mpi/one_sided/update.hpp"

#include <thread>

#include "mpi/collectives/operators.hpp"

namespace troupe::mpi {
namespace {

request swap_lock(const group& ranks, const window_part& target, std::uint64_t expected,
                  std::uint64_t desired) {
  if (target.lock_key.bytes != 0)
    return ranks.compare_swap(target.lock_key, 0, expected, desired);
  return ranks.compare_swap(target.key, static_cast<std::uint64_t>(update_lock_offset(target.size)),
                            expected, desired);
}

} // namespace

/// The first access asks for the mapping, and a later one can find the lane busy.
bool is_mapped(const group& ranks, const region_key& key) {
  std::byte first{};
  for (int tries = 0; tries < 4; ++tries) {
    request read = ranks.get(key, 0, std::span{&first, 1});
    if (read.has_succeeded())
      return true;
    read.wait();
  }
  return false;
}

update::update(const communicator& ranks, int rank, const window_part& target)
    : ranks_{ranks.ranks}, rank_{rank}, target_{target}, own_mark_{update_mark_of(ranks)} {
  std::uint64_t expected = 0;
  for (unsigned tries = 1;; ++tries) {
    const std::uint64_t holder = swap_holder(expected, own_mark_);
    if (holder == expected)
      return;
    expected = 0;
    if (tries % 8 != 0)
      continue;
    // The holder may be waiting for this core, or have died.
    std::this_thread::yield();
    if (ranks.outlives_losses && std::ranges::count(ranks_.damage().take().lost, holder - 1) != 0)
      expected = holder;
  }
}

/// A lost target fails the origin's next flush too.
update::~update() {
  std::error_code ignored;
  ranks_.flush(rank_).wait(ignored);
  swap_lock(ranks_, target_, own_mark_, 0).wait(ignored);
}

std::uint64_t update::swap_holder(std::uint64_t expected, std::uint64_t desired) const {
  return swap_lock(ranks_, target_, expected, desired).wait().tag;
}

void update::compare_and_swap(std::uint64_t start, std::span<const std::byte> desired,
                              std::span<const std::byte> expected, std::span<std::byte> old) const {
  // Programs give one buffer for `old` and for an operand.
  std::array<std::byte, 16> room{};
  const std::span found = std::span{room}.first(old.size());
  ranks_.get(target_.key, start, found).wait();
  if (std::ranges::equal(found, expected))
    ranks_.put(target_.key, start, desired).wait();
  std::ranges::copy(found, old.begin());
}

void update::move(bool writes, const type_map& map, std::int64_t offset, std::uint64_t first,
                  std::span<std::byte> near) const {
  const auto move_block = [&](std::int64_t place, std::uint64_t bytes) {
    const auto start = static_cast<std::uint64_t>(offset + place);
    const std::span block = near.first(bytes);
    near = near.subspan(bytes);
    if (writes)
      ranks_.put(target_.key, start, block).wait();
    else
      ranks_.get(target_.key, start, block).wait();
  };
  if (map.contiguous())
    move_block(map.lower() + static_cast<std::int64_t>(first), near.size());
  else
    map.for_each_block(first, near.size(), std::ref(move_block));
}

/// Spares blocks that are aligned and apart their copies. The lane is held meanwhile, as by a put.
bool update::try_in_place(std::uint64_t start, const layout& operand, const byte_operator* how,
                          const layout& old, std::uint64_t bytes) const {
  const auto is_block = [](const layout& data) { return data.size() == 0 || data.contiguous(); };
  if (!is_block(operand) || !is_block(old))
    return false;
  const std::byte* const given = operand.size() != 0 ? operand.block_at(0).data() : nullptr;
  std::byte* const found = old.size() != 0 ? old.block_at(0).data() : nullptr;
  const std::uint64_t alignment = how != nullptr && !how->function ? how->type.size : 1;
  if (found == given ||
      ((target_.phase + start) | reinterpret_cast<std::uintptr_t>(given)) % alignment != 0)
    return false;
  return ranks_.try_update(target_.key, [&](std::span<std::byte> memory) noexcept -> std::uint64_t {
    change_in_place(memory.data() + start, given, how, found, bytes);
    return bytes;
  });
}

void update::accumulate(const type_map& map, std::int64_t offset, const layout& operand,
                        const byte_operator* how, const layout& old, std::uint64_t bytes) const {
  if (bytes != 0 && map.contiguous() &&
      try_in_place(static_cast<std::uint64_t>(offset + map.lower()), operand, how, old, bytes))
    return;
  // A piece stays in the first cache between its get and its put.
  constexpr std::uint64_t piece_bytes = 8 << 10;
  // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): clearing them costs more than the update
  alignas(64) std::array<std::byte, piece_bytes> theirs;
  alignas(64) std::array<std::byte, piece_bytes> ours;
  // NOLINTEND(cppcoreguidelines-pro-type-member-init)
  const std::uint64_t element = how != nullptr ? how->type.size : 1;
  const std::uint64_t most = piece_bytes / element * element;
  for (std::uint64_t done = 0; done < bytes; done += most) {
    const std::uint64_t some = std::min(most, bytes - done);
    const std::span found = std::span{theirs}.first(some);
    std::span given = std::span{ours}.first(operand.size() != 0 ? some : 0);
    // `old` may be the operand's own buffer.
    if (!given.empty() && operand.contiguous() && old.size() == 0)
      given = operand.block_at(done).first(some);
    else if (!given.empty())
      operand.gather(done, given);
    if (how != nullptr || old.size() != 0)
      move(false, map, offset, done, found);
    if (old.size() != 0)
      old.scatter(done, found);
    if (how != nullptr)
      combine_into(found, *how, given);
    if (!given.empty())
      move(true, map, offset, done, how != nullptr ? found : given);
  }
}

} // namespace troupe::mpi
