#include <fmt/format.h>
#include <troupe/buffer.hpp>
#include <troupe/error.hpp>

namespace troupe {

buffer::buffer(std::size_t size)
    : data_{static_cast<std::byte*>(::operator new(size)),
            [](std::byte* bytes) { ::operator delete(bytes); }},
      size_{size} {}

buffer buffer::slice(std::size_t offset, std::size_t size) const {
  if (offset > size_ || size > size_ - offset)
    throw error{errc::invalid_argument,
                fmt::format("a buffer of {} bytes has no slice of {} at {}", size_, size, offset)};
  buffer part;
  part.data_ = {data_, data_.get() + offset};
  part.size_ = size;
  return part;
}

std::string to_string(const buffer& bytes) {
  return fmt::format("buffer({} bytes)", bytes.size());
}

} // namespace troupe
