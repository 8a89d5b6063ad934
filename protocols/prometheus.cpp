#include <array>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <troupe/counters.hpp>

namespace troupe {
namespace {

struct metric {
  const char* name;
  const char* help;
  amount traffic_counter::*direction;
  std::uint64_t amount::*unit;
};

constexpr std::array<metric, 4> metrics{{
    {"troupe_sent_messages_total", "Messages sent.", &traffic_counter::sent, &amount::messages},
    {"troupe_sent_bytes_total", "Payload sent.", &traffic_counter::sent, &amount::bytes},
    {"troupe_received_messages_total", "Messages received.", &traffic_counter::received,
     &amount::messages},
    {"troupe_received_bytes_total", "Payload received.", &traffic_counter::received,
     &amount::bytes},
}};

std::string labels_of(const traffic_counter& row) {
  return fmt::format(
      R"(node="{}",peer="{}",rank="{}",driver="{}",protocol="{}")", to_string(row.node),
      to_string(row.peer), row.rank ? fmt::to_string(*row.rank) : "",
      absl::StrReplaceAll(row.driver, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
      to_string(row.protocol));
}

} // namespace

std::string to_prometheus(std::span<const traffic_counter> counters) {
  std::string text;
  for (const metric& each : metrics) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} counter\n", each.name, each.help);
    for (const traffic_counter& row : counters)
      text +=
          fmt::format("{}{{{}}} {}\n", each.name, labels_of(row), row.*each.direction.*each.unit);
  }
  return text;
}

} // namespace troupe
