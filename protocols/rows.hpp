// Copies between a row of equal blocks and packed bytes. Packed bytes that are const are the
// source.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace troupe::protocols {

/// `count` blocks, whose starts lie `stride` bytes apart.
struct block_row {
  std::byte* first;
  std::size_t block;
  std::size_t count;
  std::ptrdiff_t stride;

  std::byte* at(std::size_t index) const noexcept {
    return first + static_cast<std::ptrdiff_t>(index) * stride;
  }
};

/// A block size known to the compiler turns each copy into one load and one store.
template <std::size_t Block, class Byte>
void copy_blocks(const block_row row, Byte* packed, std::size_t from = 0) noexcept {
  const std::size_t bytes = Block != 0 ? Block : row.block;
  for (std::size_t i = from; i < row.count; ++i) {
    if constexpr (std::is_const_v<Byte>)
      std::memcpy(row.at(i), packed + i * bytes, bytes);
    else
      std::memcpy(packed + i * bytes, row.at(i), bytes);
  }
}

/// A packet's lines are in its last reader's cache, and a core can have only so many stores waiting
/// for theirs. So short blocks are joined in a register, and stored together.
template <class Word>
void gather_words(const block_row row, std::byte* packed) noexcept {
  using joined [[gnu::vector_size(16)]] = Word;
  constexpr std::size_t width = sizeof(joined) / sizeof(Word);
  std::size_t done = 0;
  for (; done + width <= row.count; done += width) {
    joined words{};
    for (std::size_t i = 0; i < width; ++i) {
      Word word = 0;
      std::memcpy(&word, row.at(done + i), sizeof word);
      words[i] = word;
    }
    std::memcpy(packed + done * sizeof(Word), &words, sizeof words);
  }
  copy_blocks<sizeof(Word)>(row, packed, done);
}

/// Stores each block `Times` times. That fills the processor's queue of stores, and so limits how
/// many blocks it fetches ahead.
template <std::size_t Block, int Times, class Byte>
void copy_paced(const block_row row, Byte* packed) noexcept {
  for (std::size_t i = 0; i < row.count; ++i) {
    std::array<std::byte, Block> block; // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::memcpy(&block, std::is_const_v<Byte> ? packed + i * Block : row.at(i), Block);
    for (int time = 0; time < Times; ++time) {
      if constexpr (std::is_const_v<Byte>)
        std::memcpy(row.at(i), &block, Block);
      else
        std::memcpy(packed + i * Block, &block, Block);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
  }
}

/// The columns of a grid whose side is a power of two fall into a few of the cache's sets. There,
/// the lines that a core fetches ahead evict each other before they are used, and are fetched
/// twice.
template <std::size_t Block, class Byte>
void copy_short_blocks(const block_row row, Byte* packed) noexcept {
  constexpr bool scatters = std::is_const_v<Byte>;
  constexpr std::ptrdiff_t least_clashing_stride = scatters ? 512 : 2048;
  constexpr int stores_per_block = scatters ? 3 : 4;
  if (row.stride % least_clashing_stride == 0)
    return copy_paced<Block, stores_per_block>(row, packed);
  if constexpr (!scatters && (Block == 4 || Block == 8))
    gather_words<std::conditional_t<Block == 4, std::uint32_t, std::uint64_t>>(row, packed);
  else
    copy_blocks<Block>(row, packed);
}

template <class Byte>
void copy_row(const block_row row, Byte* packed) noexcept {
  switch (row.block) {
  case 1:
    return copy_short_blocks<1>(row, packed);
  case 2:
    return copy_short_blocks<2>(row, packed);
  case 4:
    return copy_short_blocks<4>(row, packed);
  case 8:
    return copy_short_blocks<8>(row, packed);
  case 16:
    return copy_short_blocks<16>(row, packed);
  default:
    return copy_blocks<0>(row, packed);
  }
}

} // namespace troupe::protocols
