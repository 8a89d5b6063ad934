#include "drivers/trace_writer.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "protocols/name_hash.hpp"

namespace troupe::drivers {
namespace {

std::string as_json(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Viewers take 32 bits, and give 0 a meaning of its own.
std::uint64_t viewer_id(std::uint64_t wide) {
  return wide % (1U << 30) + 1;
}

std::uint64_t hash_of_words(std::initializer_list<std::uint64_t> words) {
  return protocols::name_hash(
      {reinterpret_cast<const char*>(words.begin()), words.size() * sizeof(std::uint64_t)});
}

} // namespace

trace_writer::trace_writer(trace_file file, peer self, protocols::lane_key lane,
                           const protocols::partition_table& partitions, std::string_view node_name,
                           std::string_view lane_name)
    : file_{std::move(file)}, self_{self}, lane_{lane}, partitions_{partitions} {
  const auto process = static_cast<std::uint64_t>(self);
  place_ = fmt::format(R"("pid":{},"tid":{})", viewer_id(process),
                       viewer_id(hash_of_words({process, static_cast<std::uint64_t>(lane)})));
  for (const auto& [what, name] : {std::pair{"process", node_name}, {"thread", lane_name}})
    unwritten_ += fmt::format(R"(,{{"ph":"M",{},"name":"{}_name","args":{{"name":{}}}}})"
                              "\n",
                              place_, what, as_json(name));
}

void trace_writer::add(const std::string& name, clock::time_point start, clock::time_point end,
                       const std::optional<packet>& carried) {
  std::string& quoted = quoted_[name];
  if (quoted.empty())
    quoted = as_json(name);
  using microseconds = std::chrono::duration<double, std::micro>;
  unwritten_ += fmt::format(R"(,{{"ph":"X",{},"ts":{:.3f},"dur":{:.3f},"name":{})", place_,
                            microseconds{start - file_.epoch()}.count(),
                            microseconds{end - start}.count(), quoted);
  if (carried) {
    const std::uint64_t arrow =
        hash_of_words({static_cast<std::uint64_t>(carried->leaves ? self_ : carried->with),
                       static_cast<std::uint64_t>(carried->leaves ? carried->with : self_),
                       static_cast<std::uint64_t>(lane_), carried->number});
    unwritten_ +=
        fmt::format(R"(,"bind_id":"0x{:x}","flow_{}":true,"args":{{"peer":{},"bytes":{}}})", arrow,
                    carried->leaves ? "out" : "in", as_json(partitions_.name_of(carried->with)),
                    carried->bytes);
  }
  unwritten_ += "}\n";
}

void trace_writer::flush(bool is_last) {
  if (!unwritten_.empty() && file_.append(unwritten_, is_last))
    unwritten_.clear();
}

} // namespace troupe::drivers
