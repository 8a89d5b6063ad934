#include <deque>
#include <mutex>

#include <fmt/format.h>

#include "collectives/kernels.hpp"
#include "drivers/copies/queue.hpp"
#include "protocols/copies/movers.hpp"

namespace troupe::drivers {
namespace {

/// A destination this large would only push everything else out of the caches.
constexpr std::uint64_t uncached_from = 32 << 20;

void move_objects(piece& part) {
  hop_work& work = *part.work;
  const hop_side& ring = work.to.is_ring ? work.to : work.from;
  const std::span bytes{ring.memory.base + part.begin % ring.memory.size, part.end - part.begin};
  if (work.to.is_ring)
    part.end = part.begin + work.objects->write(bytes);
  else
    work.objects->read(bytes, part.is_last);
}

void move_bytes(const piece& part) noexcept {
  const hop_work& work = *part.work;
  std::byte* const to = work.to.memory.base;
  const bool uncached = !work.to.is_ring && work.to.form.bytes() >= uncached_from;
  // Copies on other lanes may be reducing into the same memory.
  static std::mutex reducing;
  const auto alone = work.how ? std::unique_lock{reducing} : std::unique_lock<std::mutex>{};
  work.for_each_box(part.begin, part.end, [&](const copies::box& each, std::uint64_t at) {
    if (!work.value.empty())
      copies::fill_box(to, work.value, at % work.value.size(), each);
    else if (work.how)
      copies::reduce_box(
          to, work.from.memory.base, each,
          {collectives::kernel_for(work.type, *work.how), nullptr, work.type, work.how});
    else
      copies::copy_box(to, work.from.memory.base, each, uncached);
  });
}

class processor_queue final : public copy_queue {
public:
  void start(const piece& next) noexcept override { waiting_.push_back(next); }

  void poll(std::vector<piece_outcome>& finished) noexcept override {
    if (waiting_.empty())
      return;
    piece_outcome& next = finished.emplace_back(piece_outcome{waiting_.front()});
    waiting_.pop_front();
    try {
      next.done.work->objects ? move_objects(next.done) : move_bytes(next.done);
    } catch (const std::exception& failure) {
      next.failure = {errc::undecodable,
                      fmt::format("has a serializer that fails: {}", failure.what())};
    } catch (...) {
      next.failure = {errc::undecodable, "has a serializer that fails"};
    }
  }

  std::optional<std::chrono::nanoseconds> patience() noexcept override {
    return std::chrono::nanoseconds{0};
  }

private:
  std::deque<piece> waiting_;
};

} // namespace

std::unique_ptr<copy_queue> make_processor_queue() {
  return std::make_unique<processor_queue>();
}

} // namespace troupe::drivers
