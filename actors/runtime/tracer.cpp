#include "actors/runtime/tracer.hpp"

#include <cxxabi.h>

#include <absl/strings/str_replace.h>

#include "actors/runtime/poll_source.hpp"
#include "drivers/logger.hpp"

namespace troupe::actors {
namespace {

constexpr std::size_t slices_per_write = 1 << 14;

} // namespace

std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name{
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free};
  return absl::StrReplaceAll(name.get(), {{"troupe::actors::", ""}});
}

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
        name = name_of(each.what->actor) + ": " + name_of(each.what->message);
      writer_->add(name, each.start, each.end, each.packet);
    }
    writer_->flush(is_last);
  } catch (const std::exception& failure) {
    drivers::logger::error("{} ends here, since {}", title_, failure.what());
    writer_.reset();
  }
}

} // namespace troupe::actors
