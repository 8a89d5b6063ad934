// Copies between a row of equal blocks and packed bytes. Packed bytes that are const are the
// source.
#pragma once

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
template <class Word, class Byte>
void copy_words(const block_row row, Byte* packed) noexcept {
  std::size_t done = 0;
  if constexpr (!std::is_const_v<Byte>) {
    using joined [[gnu::vector_size(16)]] = Word;
    constexpr std::size_t width = sizeof(joined) / sizeof(Word);
    for (; done + width <= row.count; done += width) {
      joined words{};
      for (std::size_t i = 0; i < width; ++i) {
        Word word = 0;
        std::memcpy(&word, row.at(done + i), sizeof word);
        words[i] = word;
      }
      std::memcpy(packed + done * sizeof(Word), &words, sizeof words);
    }
  }
  copy_blocks<sizeof(Word)>(row, packed, done);
}

template <class Byte>
void copy_row(const block_row row, Byte* packed) noexcept {
  switch (row.block) {
  case 1:
    return copy_blocks<1>(row, packed);
  case 2:
    return copy_blocks<2>(row, packed);
  case 4:
    return copy_words<std::uint32_t>(row, packed);
  case 8:
    return copy_words<std::uint64_t>(row, packed);
  case 16:
    return copy_blocks<16>(row, packed);
  default:
    return copy_blocks<0>(row, packed);
  }
}

} // namespace troupe::protocols
