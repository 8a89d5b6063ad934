#include <algorithm>
#include <cstring>
#include <map>

#include <fmt/format.h>
#include <troupe/error.hpp>
#include <troupe/type_map.hpp>

#include "protocols/rows.hpp"
#include "protocols/shape.hpp"

namespace troupe {
namespace {

/// Copies rows of blocks to or from packed bytes. Packed bytes that are const are the source.
template <class Byte>
struct row_copier {
  std::byte* base;
  Byte* packed;

  void operator()(std::int64_t offset, std::size_t block, std::size_t count, std::int64_t stride) {
    protocols::copy_row({base + offset, block, count, stride}, packed);
    packed += block * count;
  }
};

/// `start + count * step`.
template <class Count, class Step>
std::int64_t reach_of(std::int64_t start, Count count, Step step) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(count, step, &result) ||
      __builtin_add_overflow(start, result, &result))
    throw error{errc::invalid_argument, "a size or an offset of a type map overflows 63 bits"};
  return result;
}

} // namespace

class type_map::run_list final : public detail::shape {
public:
  /// Equal elements at equal distances.
  struct run {
    std::int64_t offset; ///< Of the lowest byte of its first element.
    std::uint64_t count;
    std::int64_t stride;
    std::uint64_t element_bytes;
    std::shared_ptr<const run_list> inner; ///< Null if an element is one block.
    std::uint64_t start = 0;               ///< The bytes of the runs before it.
  };

  /// Merges what it can, so that blocks and rows are as long as they can be.
  void add(run next) {
    if (next.inner != nullptr && next.inner->runs.size() == 1) {
      const run only = next.inner->runs.front();
      if (std::int64_t row = 0;
          next.count == 1 ||
          (!__builtin_mul_overflow(only.count, only.stride, &row) && row == next.stride))
        next = {next.offset + only.offset,
                next.count * only.count,
                only.stride,
                only.element_bytes,
                only.inner,
                next.start};
    }
    if (next.inner == nullptr && std::cmp_equal(next.stride, next.element_bytes))
      next.element_bytes *= std::exchange(next.count, 1);
    if (next.inner != nullptr)
      depth = std::max(depth, next.inner->depth + 1);
    if (runs.empty() || !extend(runs.back(), next))
      runs.push_back(std::move(next));
  }

  /// Calls `row(offset, block, count, stride)` for the `bytes` from byte `first` on.
  template <class Row>
  void walk(std::int64_t origin, std::uint64_t first, std::uint64_t bytes, Row& row) const {
    for (auto at = find(first); bytes != 0; ++at) {
      std::uint64_t skip = first - at->start;
      std::uint64_t left = std::min(bytes, at->count * at->element_bytes - skip);
      first += left;
      bytes -= left;
      std::uint64_t index = skip == 0 ? 0 : skip / at->element_bytes;
      for (skip -= index * at->element_bytes; left != 0; skip = 0) {
        const std::int64_t place =
            origin + at->offset + static_cast<std::int64_t>(index) * at->stride;
        const std::uint64_t some = std::min(left, at->element_bytes - skip);
        const std::uint64_t count =
            at->inner == nullptr && some == at->element_bytes && left != some ? left / some : 1;
        if (at->inner != nullptr)
          at->inner->walk(place, skip, some, row);
        else
          row(place + static_cast<std::int64_t>(skip), some, count, at->stride);
        left -= some * count;
        index += count;
      }
    }
  }

  void gather(std::byte* base, std::uint64_t offset, std::span<std::byte> out) const override {
    row_copier<std::byte> copy{base, out.data()};
    walk(0, offset, out.size(), copy);
  }

  void scatter(std::byte* base, std::uint64_t offset,
               std::span<const std::byte> in) const override {
    row_copier<const std::byte> copy{base, in.data()};
    walk(0, offset, in.size(), copy);
  }

  std::span<std::byte> block_at(std::byte* base, std::uint64_t offset) const override {
    const run& found = *find(offset);
    const std::uint64_t index = (offset - found.start) / found.element_bytes;
    const std::uint64_t skip = (offset - found.start) % found.element_bytes;
    std::byte* const place =
        base + (found.offset + static_cast<std::int64_t>(index) * found.stride);
    return found.inner != nullptr ? found.inner->block_at(place, skip)
                                  : std::span{place, found.element_bytes}.subspan(skip);
  }

  /// Writes the lists that it uses and then itself, each once. Returns its number, from 1.
  std::int64_t write(std::vector<std::int64_t>& words,
                     std::map<const run_list*, std::int64_t>& numbers) const {
    if (const auto known = numbers.find(this); known != numbers.end())
      return known->second;
    for (const run& each : runs)
      if (each.inner != nullptr)
        each.inner->write(words, numbers);
    words.push_back(std::ssize(runs));
    for (const run& each : runs)
      words.insert(words.end(),
                   {each.offset, static_cast<std::int64_t>(each.count), each.stride,
                    each.inner != nullptr ? -numbers.at(each.inner.get())
                                          : static_cast<std::int64_t>(each.element_bytes)});
    return numbers.emplace(this, std::ssize(numbers) + 1).first->second;
  }

  std::vector<run> runs;
  int depth = 1;

private:
  /// Lists of indices are often regular in stretches.
  static bool extend(run& last, const run& next) noexcept {
    std::int64_t distance = 0;
    if (next.count != 1 || next.inner != last.inner ||
        __builtin_sub_overflow(next.offset, last.offset, &distance))
      return false;
    if (last.count == 1 && last.inner == nullptr && std::cmp_equal(distance, last.element_bytes)) {
      last.element_bytes += next.element_bytes;
      return true;
    }
    if (std::int64_t row = 0;
        next.element_bytes != last.element_bytes ||
        (last.count != 1 &&
         (__builtin_mul_overflow(last.count, last.stride, &row) || row != distance)))
      return false;
    last.stride = last.count++ == 1 ? distance : last.stride;
    return true;
  }

  std::vector<run>::const_iterator find(std::uint64_t offset) const {
    return offset == 0 ? runs.begin()
                       : std::prev(std::ranges::upper_bound(runs, offset, {}, &run::start));
  }
};

type_map::type_map(std::span<const part> parts) {
  run_list made;
  std::int64_t size = 0;
  for (const auto& [offset, element, count, stride] : parts) {
    if (count == 0 || element.size_ == 0)
      continue;
    const std::int64_t last = reach_of(offset, count - 1, stride);
    const std::int64_t lower = reach_of(std::min(offset, last), 1, element.lower_);
    const std::int64_t upper = reach_of(std::max(offset, last), 1, element.upper_);
    lower_ = size == 0 ? lower : std::min(lower_, lower);
    upper_ = size == 0 ? upper : std::max(upper_, upper);
    const auto start =
        static_cast<std::uint64_t>(std::exchange(size, reach_of(size, count, element.size_)));
    made.add({offset + element.lower_, count, stride, element.size_, element.runs_, start});
  }
  size_ = static_cast<std::uint64_t>(size);
  if (reach_of(upper_, -1, lower_) == 0 ||
      (made.runs.size() == 1 && made.runs[0].count == 1 && made.runs[0].inner == nullptr))
    return;
  if (made.runs.size() == 1 && made.runs[0].count == 1) {
    runs_ = made.runs[0].inner;
    return;
  }
  if (made.depth > max_type_map_depth)
    throw error{errc::limit_exceeded,
                fmt::format("a type map may be nested only {} deep", max_type_map_depth)};
  for (run_list::run& each : made.runs)
    each.offset -= lower_;
  runs_ = std::make_shared<const run_list>(std::move(made));
}

type_map type_map::repeated(std::uint64_t count, std::int64_t stride) const {
  if (count == 1)
    return *this;
  if (runs_ == nullptr && lower_ == 0 && stride == upper_)
    return type_map{static_cast<std::uint64_t>(reach_of(0, count, size_))};
  const part all{0, *this, count, stride};
  return type_map{std::span{&all, 1}};
}

detail::placement type_map::place(const void* address) const noexcept {
  // As integers, since no offset may be added to a null pointer.
  return {std::bit_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) +
                                    static_cast<std::uintptr_t>(lower_)),
          size_, runs_};
}

void type_map::for_each_block(std::uint64_t first, std::uint64_t bytes,
                              const std::function<void(std::int64_t, std::uint64_t)>& visit) const {
  if (bytes == 0)
    return;
  if (runs_ == nullptr)
    return visit(lower_ + static_cast<std::int64_t>(first), bytes);
  auto row = [&](std::int64_t offset, std::uint64_t block, std::uint64_t count,
                 std::int64_t stride) {
    for (std::int64_t index = 0; std::cmp_less(index, count); ++index)
      visit(offset + index * stride, block);
  };
  runs_->walk(lower_, first, bytes, row);
}

// A description is the lower bound, the size, and then lists: each a length, and four words a run.
// The last of those is the size of a block, or the negated number of an earlier list.

std::vector<std::byte> type_map::encode() const {
  std::vector<std::int64_t> words{lower_, static_cast<std::int64_t>(size_)};
  if (std::map<const run_list*, std::int64_t> numbers; runs_ != nullptr)
    runs_->write(words, numbers);
  const auto bytes = std::as_bytes(std::span{words});
  return {bytes.begin(), bytes.end()};
}

type_map type_map::decode(std::span<const std::byte> description) try {
  const auto require = [](bool holds) {
    if (!holds)
      throw error{errc::undecodable, "it is malformed"};
  };
  const auto next = [&] {
    std::int64_t word = 0;
    require(description.size() >= sizeof word);
    std::memcpy(&word, description.data(), sizeof word);
    description = description.subspan(sizeof word);
    return word;
  };
  const std::int64_t lower = next();
  const auto size = static_cast<std::uint64_t>(next());
  std::vector<type_map> lists;
  while (!description.empty()) {
    std::vector<part> parts;
    for (std::int64_t left = next(); left > 0; --left) {
      const std::array words{next(), next(), next(), next()};
      require(words[3] >= -std::ssize(lists));
      parts.push_back({words[0],
                       words[3] < 0 ? lists[static_cast<std::size_t>(-words[3] - 1)]
                                    : type_map{static_cast<std::uint64_t>(words[3])},
                       static_cast<std::uint64_t>(words[1]), words[2]});
    }
    lists.emplace_back(parts);
  }
  const part whole{lower, lists.empty() ? type_map{size} : lists.back()};
  require(whole.element.size_ == size);
  return type_map{std::span{&whole, 1}};
} catch (const error& failure) {
  throw error{errc::undecodable, fmt::format("cannot decode a type map: {}", failure.what())};
}

} // namespace troupe
