// What one thread of a kernel does. It is plain C++ too, so that the test device runs the same.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "collectives/extremum.hpp"
#include "drivers/gpu/runtime.hpp"

#if defined(__CUDACC__) || defined(__HIPCC__)
#define TROUPE_IN_KERNEL __device__
#else
#define TROUPE_IN_KERNEL
#endif

// A kernel's argument has plain arrays, since std::array has no functions for a device.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace troupe::drivers {

/// A box as a kernel's argument, with its lists inside it. It counts in words.
struct kernel_box {
  static constexpr std::uint64_t most_listed = 128;
  static constexpr std::size_t most_filled = 256;

  struct axis {
    std::uint64_t count;
    std::uint64_t from_stride;
    std::uint64_t to_stride;
    bool is_listed;
  };

  std::byte* to;
  const std::byte* from;
  std::uint64_t run;
  axis rows;
  axis planes;
  std::uint64_t from_list[most_listed]; ///< The offsets along the axis that is listed.
  std::uint64_t to_list[most_listed];
  alignas(16) std::byte value[most_filled]; ///< Rotated to the phase at which runs start.
  std::uint64_t value_words;

  TROUPE_IN_KERNEL std::uint64_t words() const { return run * rows.count * planes.count; }

  /// Replaces the word `index` of the destination with `combine(that, the source's)`.
  template <class Word, class Combine>
  TROUPE_IN_KERNEL void move(std::uint64_t index, Combine combine) const {
    const std::uint64_t within = index % run;
    const std::uint64_t row = index / run % rows.count;
    const std::uint64_t plane = index / run / rows.count;
    Word& out = reinterpret_cast<Word*>(
        to)[within + (rows.is_listed ? to_list[row] : row * rows.to_stride) +
            (planes.is_listed ? to_list[plane] : plane * planes.to_stride)];
    const std::uint64_t in = within + (rows.is_listed ? from_list[row] : row * rows.from_stride) +
                             (planes.is_listed ? from_list[plane] : plane * planes.from_stride);
    combine(out, from != nullptr ? reinterpret_cast<const Word*>(from)[in]
                                 : reinterpret_cast<const Word*>(value)[within % value_words]);
  }
};

struct alignas(16) wide_word {
  std::uint64_t halves[2];
};

/// The widest word, of up to 16 bytes, in which `work` can be done.
inline std::size_t word_size_for(const gpu_work& work) noexcept {
  if (work.how)
    return work.type.size;
  const copies::box& part = work.part;
  const std::uint64_t all =
      16 | part.run | reinterpret_cast<std::uintptr_t>(work.to + part.to) | part.rows.to_stride |
      part.planes.to_stride | work.value.size() |
      (work.from == nullptr ? 0
                            : reinterpret_cast<std::uintptr_t>(work.from + part.from) |
                                  part.rows.from_stride | part.planes.from_stride);
  return all & -all;
}

/// Calls `launch` with each argument that `work` takes: one, unless it has a long list.
template <class Launch>
void for_each_kernel_box(const gpu_work& work, std::size_t word, Launch launch) {
  const copies::box& part = work.part;
  const auto in_words = [word](const copies::box::axis& along) {
    return kernel_box::axis{along.count, along.from_stride / word, along.to_stride / word,
                            along.is_indexed()};
  };
  kernel_box made{work.to + part.to,
                  work.from != nullptr ? work.from + part.from : nullptr,
                  part.run / word,
                  in_words(part.rows),
                  in_words(part.planes),
                  {},
                  {},
                  {},
                  work.value.size() / word};
  for (std::size_t at = 0; at < work.value.size(); ++at)
    made.value[at] = work.value[(work.phase + at) % work.value.size()];
  const copies::box::axis& listed = part.rows.is_indexed() ? part.rows : part.planes;
  if (!listed.is_indexed())
    return launch(made);
  std::uint64_t& count = (part.rows.is_indexed() ? made.rows : made.planes).count;
  for (std::uint64_t first = 0; first < listed.count; first += count) {
    count = std::min(listed.count - first, kernel_box::most_listed);
    for (std::uint64_t at = 0; at < count; ++at) {
      made.from_list[at] = listed.from_at(first + at) / word;
      made.to_list[at] = listed.to_at(first + at) / word;
    }
    launch(made);
  }
}

struct overwrite {
  template <class Word>
  TROUPE_IN_KERNEL void operator()(Word& out, const Word& in) const {
    out = in;
  }
};

/// Replaces `*place` with `desired` if it is `expected`, atomically. Returns what it was.
template <class Unit>
TROUPE_IN_KERNEL Unit compare_and_swap(Unit* place, Unit expected, Unit desired) {
#if defined(__CUDACC__) || defined(__HIPCC__)
  return atomicCAS(place, expected, desired);
#else
  return __sync_val_compare_and_swap(place, expected, desired);
#endif
}

template <class To, class From>
TROUPE_IN_KERNEL To same_bits(const From& from) {
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

/// Gives the bits that the host's kernels do. A `Word` of 16 bits that is no integer goes through
/// float.
struct reduce_by {
  /// It is atomic, since a copy on another stream may be reducing into the same word.
  template <class Word>
  TROUPE_IN_KERNEL void operator()(Word& out, const Word& in) const {
    using unit = std::conditional_t<sizeof(Word) == 8, unsigned long long, unsigned>;
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(&out) % sizeof(unit);
    auto* const place = reinterpret_cast<unit*>(reinterpret_cast<char*>(&out) - offset);
    for (unit seen = *place;;) {
      unit wanted = seen;
      char* const part = reinterpret_cast<char*>(&wanted) + offset;
      const Word result =
          combine(same_bits<Word>(*reinterpret_cast<char(*)[sizeof(Word)]>(part)), in);
      __builtin_memcpy(part, &result, sizeof result);
      const unit found = compare_and_swap(place, seen, wanted);
      if (found == seen)
        return;
      seen = found;
    }
  }

  template <class Word>
  TROUPE_IN_KERNEL Word combine(Word left, Word right) const {
    if (how == reduction::min || how == reduction::max)
      return choose(left, right);
    using real = std::conditional_t<sizeof(Word) == 2, float, Word>;
    using number = std::conditional_t<std::is_integral_v<Word>, std::uint64_t, real>;
    const auto one = static_cast<number>(left);    // NOLINT(bugprone-signed-char-misuse)
    const auto other = static_cast<number>(right); // NOLINT(bugprone-signed-char-misuse)
    if constexpr (std::is_integral_v<Word>) {
      if (how == reduction::bit_and || how == reduction::bit_or)
        return static_cast<Word>(how == reduction::bit_and ? one & other : one | other);
      if (how == reduction::bit_xor)
        return static_cast<Word>(one ^ other);
    }
    return static_cast<Word>(how == reduction::sum ? one + other : one * other);
  }

  template <class Word>
  TROUPE_IN_KERNEL Word choose(Word left, Word right) const {
    if constexpr (std::is_integral_v<Word>) {
      return (how == reduction::max ? left < right : right < left) ? right : left;
    } else {
      using longer = std::conditional_t<sizeof(Word) == 4, std::int32_t, std::int64_t>;
      using bits = std::conditional_t<sizeof(Word) == 2, std::int16_t, longer>;
      const auto infinity = same_bits<bits>(static_cast<Word>(same_bits<float>(0x7f80'0000)));
      return same_bits<Word>(collectives::extremum(how == reduction::max, infinity,
                                                   same_bits<bits>(left), same_bits<bits>(right)));
    }
  }

  reduction how;
};

/// Calls `visit` with a null pointer to the first of `Words` that has `size` bytes.
template <class... Words, class Visit>
void with_word_of(std::size_t size, Visit visit) {
  static_cast<void>(
      ((sizeof(Words) == size && (visit(static_cast<Words*>(nullptr)), true)) || ...));
}

/// Calls `launch(argument, null word pointer, combine)` for each kernel that `work` takes.
template <class Half, class Bfloat16, class Launch>
void for_each_kernel(const gpu_work& work, Launch launch) {
  const std::size_t size = word_size_for(work);
  const auto by = [&](auto combine) {
    return [&, combine](auto* word) {
      for_each_kernel_box(work, size, [&](const kernel_box& part) { launch(part, word, combine); });
    };
  };
  using family = element_type::family;
  if (!work.how)
    with_word_of<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, wide_word>(
        size, by(overwrite{}));
  else if (work.type.kind == family::signed_integer)
    with_word_of<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(size,
                                                                        by(reduce_by{*work.how}));
  else if (work.type.kind == family::unsigned_integer)
    with_word_of<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(
        size, by(reduce_by{*work.how}));
  else if (work.type.kind == family::floating_point)
    with_word_of<Half, float, double>(size, by(reduce_by{*work.how}));
  else
    with_word_of<Bfloat16>(size, by(reduce_by{*work.how}));
}

} // namespace troupe::drivers
// NOLINTEND(modernize-avoid-c-arrays)
