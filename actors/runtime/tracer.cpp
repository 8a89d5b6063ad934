#include "actors/runtime/tracer.hpp"

#include "actors/runtime/poll_source.hpp"
#include "actors/runtime/type_name.hpp"
#include "drivers/logger.hpp"

namespace troupe::actors {
namespace {

constexpr std::size_t slices_per_write = 1 << 14;

} // namespace

void tracer::open(const envelope& sealed) noexcept {
  if (!writer_)
    return sealed.open();
  slice running{&sealed.what(), clock::now()};
  if (const std::optional<crossing> packet = sealed.packet())
    running.packet = {packet->with, packet->bytes, packet->leaves,
                      packets_[{packet->with, packet->leaves}]++};
  const std::size_t before = slices_.size();
  ++depth_;
  sealed.open();
  --depth_;
  running.end = std::max(clock::now(), running.start);
  const std::type_info& message = running.what->message;
  const bool sleeps = message == typeid(arm);
  // An idle lane polls without end, so polls that cause nothing are left out.
  if (slices_.size() != before || !(sleeps || message == typeid(poll) || message == typeid(disarm)))
    slices_.push_back(running);
  if (depth_ == 0 && (sleeps || slices_.size() >= slices_per_write))
    flush(false);
}

void tracer::flush(bool is_last) noexcept {
  if (!writer_)
    return;
  try {
    for (const slice& each : std::exchange(slices_, {})) {
      std::string& name = names_[each.what];
      if (name.empty())
        name = type_name(each.what->actor) + ": " + type_name(each.what->message);
      writer_->add(name, each.start, each.end, each.packet);
    }
    writer_->flush(is_last);
  } catch (const std::exception& failure) {
    drivers::logger::error("{} ends here, since {}", title_, failure.what());
    writer_.reset();
  }
}

} // namespace troupe::actors
