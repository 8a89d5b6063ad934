#include "drivers/control/spawn_request.hpp"

#include <algorithm>
#include <climits>

#include "drivers/shm/memory_file.hpp"
#include "protocols/codec.hpp"

namespace troupe::drivers {

descriptor file_of(const spawn_request& request) {
  const std::vector<std::byte> bytes = protocols::encode(request);
  descriptor file = create_memory_file("troupe-spawn", bytes.size());
  std::ranges::copy(bytes, mapping{file, 0, bytes.size(), PROT_WRITE}.bytes().begin());
  return file;
}

spawn_request spawn_request_in(const descriptor& file) {
  return protocols::decode<spawn_request>(mapping{file, 0, sealed_size(file), PROT_READ}.bytes());
}

void answer_spawner(const descriptor& pipe, std::string_view sentence) noexcept {
  [[maybe_unused]] const ssize_t written =
      ::write(pipe.get(), sentence.data(), std::min<std::size_t>(sentence.size(), PIPE_BUF));
}

} // namespace troupe::drivers
