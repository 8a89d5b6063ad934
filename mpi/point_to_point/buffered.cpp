// Buffered sends.

#include "mpi/datatypes/packing.hpp"
#include "mpi/point_to_point/messages.hpp"

namespace troupe::mpi {

/// The attached memory only sets the limit. The copies are the engine's own, so the buffer cannot
/// become fragmented.
class send_buffer {
public:
  send_buffer(void* first, MPI_Count bytes) noexcept
      : address{first}, size{is_automatic() ? 0 : bytes} {}

  void send(const layout& memory, const group& ranks, int rank, std::uint64_t tag) {
    const auto bytes = static_cast<MPI_Count>(memory.size());
    const std::lock_guard lock{mutex_};
    if (sends_.size() >= sweep_at_ || !fits(bytes))
      sweep();
    if (!fits(bytes))
      refuse(MPI_ERR_BUFFER,
             "the attached buffer has {} of its {} bytes in use, and no room for {}", used_, size,
             bytes);
    sends_.emplace_back(ranks.send(rank, tag, packed(memory)), bytes);
    used_ += bytes;
  }

  /// Finishes when all that it has now has been sent.
  operation flush() {
    const std::lock_guard lock{mutex_};
    operation all;
    for (auto& each : std::exchange(sends_, {}))
      all.details().others.push_back(std::move(each.first));
    used_ = 0;
    return all;
  }

  void* address;
  MPI_Count size;

private:
  bool is_automatic() const noexcept { return reinterpret_cast<std::intptr_t>(address) == -2; }
  bool fits(MPI_Count bytes) const noexcept { return is_automatic() || bytes <= size - used_; }

  /// The engine prints the failure of a send that is dropped.
  void sweep() {
    if (!sends_.empty())
      std::ignore = sends_.back().first.test();
    std::erase_if(sends_, [](const auto& each) { return each.first.has_finished(); });
    used_ = 0;
    for (const auto& each : sends_)
      used_ += each.second;
    sweep_at_ = 16 + 2 * sends_.size();
  }

  std::mutex mutex_;
  std::vector<std::pair<request, MPI_Count>> sends_;
  MPI_Count used_ = 0;
  std::size_t sweep_at_ = 16;
};

namespace {

using buffer_place = std::shared_ptr<send_buffer>;

/// Under `objects_mutex`, as a communicator's is.
buffer_place& process_buffer() {
  static buffer_place& attached = *new buffer_place;
  return attached;
}

buffer_place buffer_at(const buffer_place& place) {
  const std::lock_guard lock{objects_mutex()};
  return place;
}

void attach_buffer(buffer_place& place, void* address, MPI_Count size) {
  if (size < 0)
    refuse(MPI_ERR_ARG, "the size is {}", size);
  const std::lock_guard lock{objects_mutex()};
  if (place != nullptr)
    refuse(MPI_ERR_BUFFER, "a buffer is attached already; detach that first");
  place = std::make_shared<send_buffer>(address, size);
}

operation flush_buffer(const buffer_place& place) {
  const buffer_place attached = buffer_at(place);
  return attached != nullptr ? attached->flush() : operation{};
}

void detach_buffer(buffer_place& place, void* result, MPI_Count& size) {
  out(static_cast<char*>(result), "buffer_addr");
  finish(flush_buffer(place));
  const std::lock_guard lock{objects_mutex()};
  const buffer_place old = std::move(place);
  const void* const address = old != nullptr ? old->address : nullptr;
  std::memcpy(result, &address, sizeof address);
  size = old != nullptr ? old->size : 0;
}

} // namespace

operation start_bsend(const data& message, int rank, int tag, communicator& ranks) {
  const layout memory = message.memory();
  if (rank == MPI_PROC_NULL)
    return {};
  buffer_place attached = buffer_at(ranks.attached);
  if (attached == nullptr)
    attached = buffer_at(process_buffer());
  const int destination = ranks.peer_at(rank);
  if (attached == nullptr)
    refuse(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
  attached->send(memory, ranks.ranks, destination, sent_tag(tag));
  return {};
}

void buffer_attach(void* address, MPI_Count size) {
  attach_buffer(process_buffer(), address, size);
}

void buffer_detach(void* result, MPI_Count& size) {
  detach_buffer(process_buffer(), result, size);
}

operation start_buffer_flush() {
  return flush_buffer(process_buffer());
}

void comm_attach_buffer(communicator& ranks, void* address, MPI_Count size) {
  attach_buffer(ranks.attached, address, size);
}

void comm_detach_buffer(communicator& ranks, void* result, MPI_Count& size) {
  detach_buffer(ranks.attached, result, size);
}

operation start_comm_flush(communicator& ranks) {
  return flush_buffer(ranks.attached);
}

} // namespace troupe::mpi
