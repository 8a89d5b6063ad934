#include "actors/runtime/tracer.hpp"

#include <cxxabi.h>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "actors/runtime/poll_source.hpp"
#include "drivers/logger.hpp"
#include "protocols/name_hash.hpp"

namespace troupe::actors {
namespace {

constexpr std::size_t slices_per_write = 1 << 14;

std::string as_json(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Viewers take 32 bits, and give 0 a meaning of its own.
std::uint64_t viewer_id(std::uint64_t wide) {
  return wide % (1U << 30) + 1;
}

std::uint64_t hash_of(std::initializer_list<std::uint64_t> words) {
  return protocols::name_hash(
      {reinterpret_cast<const char*>(words.begin()), words.size() * sizeof(std::uint64_t)});
}

} // namespace

std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name{
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free};
  return absl::StrReplaceAll(name.get(), {{"troupe::actors::", ""}});
}

tracer::tracer(const origin& from, drivers::trace_file file, std::string_view node_name,
               std::string_view lane_name)
    : origin_{from}, file_{std::move(file)} {
  const auto self = static_cast<std::uint64_t>(from.self);
  place_ = fmt::format(R"("pid":{},"tid":{})", viewer_id(self),
                       viewer_id(hash_of({self, static_cast<std::uint64_t>(from.lane)})));
  for (const auto& [what, name] : {std::pair{"process", node_name}, {"thread", lane_name}})
    unwritten_ += fmt::format(R"(,{{"ph":"M",{},"name":"{}_name","args":{{"name":{}}}}})"
                              "\n",
                              place_, what, as_json(name));
}

void tracer::open(const envelope& sealed) noexcept {
  if (!file_)
    return sealed.open();
  slice running{&sealed.what(), clock::now(), {}, sealed.packet()};
  if (running.packet)
    running.arrow = next_arrow(*running.packet);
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

/// A small track's packets arrive in order, so both ends number them alike.
std::uint64_t tracer::next_arrow(const crossing& packet) {
  const peer from = packet.leaves ? origin_.self : packet.with;
  const peer to = packet.leaves ? packet.with : origin_.self;
  return hash_of({static_cast<std::uint64_t>(from), static_cast<std::uint64_t>(to),
                  static_cast<std::uint64_t>(origin_.lane),
                  packets_[{packet.with, packet.leaves}]++});
}

std::string tracer::format(const slice& done) {
  using microseconds = std::chrono::duration<double, std::micro>;
  std::string& name = names_[done.what];
  if (name.empty())
    name = as_json(name_of(done.what->actor) + ": " + name_of(done.what->message));
  std::string text = fmt::format(R"(,{{"ph":"X",{},"ts":{:.3f},"dur":{:.3f},"name":{})", place_,
                                 microseconds{done.start - file_->epoch()}.count(),
                                 microseconds{done.end - done.start}.count(), name);
  if (done.packet)
    text += fmt::format(R"(,"bind_id":"0x{:x}","flow_{}":true,"args":{{"peer":{},"bytes":{}}})",
                        done.arrow, done.packet->leaves ? "out" : "in",
                        as_json(origin_.partitions.name_of(done.packet->with)), done.packet->bytes);
  return text + "}\n";
}

void tracer::flush(bool is_last) noexcept {
  if (!file_ || (slices_.empty() && unwritten_.empty()))
    return;
  try {
    for (const slice& each : std::exchange(slices_, {}))
      unwritten_ += format(each);
    if (file_->append(unwritten_, is_last))
      unwritten_.clear();
  } catch (const std::exception& failure) {
    drivers::logger::error("{}: the trace {:?} ends here, since {}",
                           origin_.partitions.name_of(origin_.self), origin_.path, failure.what());
    file_.reset();
  }
}

} // namespace troupe::actors
