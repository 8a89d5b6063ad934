#include "protocols/copies/object_stream.hpp"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "protocols/byte_stream.hpp"
#include "protocols/copy.hpp"

namespace troupe::copies {
namespace {

using record_length = std::uint32_t;

void check_record(std::uint64_t bytes) {
  if (bytes > max_object_bytes)
    throw std::length_error{
        fmt::format("an object has {} bytes, and the limit is {}", bytes, max_object_bytes)};
}

} // namespace

std::byte* object_stream::next_object() noexcept {
  const std::uint64_t at = next_++ * how_->object_size;
  return base_ + way_.box_at(at, at + how_->object_size).from;
}

std::size_t object_stream::write(std::span<std::byte> out) {
  std::size_t filled = 0;
  while (filled < out.size() && (written_ < record_.size() || next_ < count_)) {
    if (written_ == record_.size()) {
      record_.clear();
      how_->write(next_object(), record_);
      check_record(record_.size());
      const auto length = static_cast<record_length>(record_.size());
      const auto header = std::as_bytes(std::span{&length, 1});
      record_.insert(record_.begin(), header.begin(), header.end());
      written_ = 0;
    }
    const std::size_t part = std::min(record_.size() - written_, out.size() - filled);
    protocols::copy_bytes(&out[filled], &record_[written_], part);
    written_ += part;
    filled += part;
  }
  return filled;
}

void object_stream::read(std::span<const std::byte> in, bool last) {
  record_.insert(record_.end(), in.begin(), in.end());
  std::span<const std::byte> rest = record_;
  while (rest.size() >= sizeof(record_length) && next_ < count_) {
    std::span<const std::byte> body = rest;
    const auto length = protocols::take<record_length>(body);
    check_record(length);
    if (length > body.size())
      break;
    how_->read(next_object(), body.first(length));
    rest = body.subspan(length);
  }
  record_.erase(record_.begin(), record_.end() - std::ssize(rest));
  if (next_ == count_ ? !record_.empty() : last)
    throw std::length_error{fmt::format("the stream does not hold just {} objects", count_)};
}

} // namespace troupe::copies
