// Whole engines, whose genuine traffic is changed on its way.

#include "tests/fuzz/targets.hpp"
#include "tests/simulation/workloads.hpp"

namespace troupe::fuzz {

/// The first byte picks the work. Each further four are a packet's number, an offset in it, a
/// length, and a value for those bytes; a length of 0 cuts the packet there.
void packets(input data) {
  using namespace simulation;
  if (data.empty())
    return;
  const auto at = [&](std::size_t index) { return std::to_integer<std::size_t>(data[index]); };
  timeline time{at(0)};
  cluster nodes{time,
                3,
                {{.reads = time.one_in(2), .writes = time.one_in(2)}},
                {{"eager_limit", "1k"}, {"max_message_memory", "1m"}}};
  nodes.tamper = [&, number = std::size_t{0}](bytes& packet) mutable {
    for (std::size_t edit = 1; edit + 4 <= data.size(); edit += 4) {
      if (at(edit) != number || packet.empty())
        continue;
      const std::size_t offset = at(edit + 1) % packet.size();
      if (at(edit + 2) % 9 == 0)
        packet.resize(offset);
      std::fill_n(packet.begin() + static_cast<std::ptrdiff_t>(offset),
                  std::min(at(edit + 2) % 9, packet.size() - offset), data[edit + 3]);
    }
    ++number;
  };
  judge rules{nodes};
  stage run{nodes, time, rules};
  const std::array work{send_in_order,     cancel_send,     multicast,   pour_stream,
                        ask_actor,         access_region,   send_active, copy_by_third,
                        reduce_and_shrink, revoke_and_agree};
  work.at(at(0) % work.size())(run);
  // A peer that lies can spoil any result, but each node must still close.
  nodes.run([&] { return rules.review(); }, 200ms);
  if (!nodes.close_all(1min).empty())
    std::abort();
  nodes.run([&] { return rules.review(); }, 200ms);
}

} // namespace troupe::fuzz
