// Every driver, and every path through it. A new driver adds a wiring.
#pragma once

#include <functional>

#include <fmt/format.h>

#include "tests/support/job.hpp"
#include "tests/support/rdma.hpp"
#include "tests/support/tcp_rails.hpp"
#include "tests/support/test_driver.hpp"

namespace troupe::test {

struct wiring {
  std::string name;
  int ranks; ///< Messages go from the first to the last.
  std::map<std::string, std::string> settings = {};
  std::optional<capabilities> test_driver = {};
  decltype(node_options::drivers) drivers = {};
};

inline wiring nic_wiring(const std::string& driver, const std::string& provider,
                         const std::string& protocol) {
  return {fmt::format("{} {}, {}", driver, provider, protocol),
          2,
          {{"drivers", driver},
           {"ofi_provider_name", provider},
           {"rdv_protocol", protocol},
           {"eager_limit", "16k"}}};
}

inline std::vector<wiring> wirings() {
  if (const char* const profile = fabric_profile()) {
    std::vector all{nic_wiring("ofi", profile, "read"), nic_wiring("ofi", profile, "write"),
                    nic_wiring("ofi", profile, "writeimm")};
    for (wiring& each : all)
      each.settings["interface"] = "all";
    return all;
  }
  if (wants_rdma())
    return {nic_wiring("verbs", "auto", "read"),
            nic_wiring("verbs", "auto", "write"),
            {"verbs, two shallow queue pairs",
             2,
             {{"drivers", "verbs"},
              {"alloc_progress_endpoint", "on"},
              {"net_max_sends", "4"},
              {"net_max_cqes", "64"}}},
            nic_wiring("verbs", "auto", "writeimm"),
            nic_wiring("ofi", "verbs;ofi_rxm", "read"),
            nic_wiring("ofi", "verbs;ofi_rxm", "writeimm")};
  return {
      {"self", 1},
      {"shm, single copy", 2, {{"shm_detour", "off"}, {"shm_single_copy_from", "128k"}}},
      {"shm, pipelined", 2, {{"shm_detour", "off"}, {"shm_single_copy", "off"}}},
      {"shm, past the caches", 2, {{"shm_detour", "on"}, {"strategy", "priority"}}},
      {"shm, no credit", 2, {{"credit", "0"}, {"strategy", "fifo"}, {"shm_ring_size", "128k"}}},
      nic_wiring("tcp", "auto", "writeimm"),
      nic_wiring("tcp", "auto", "write"),
      nic_wiring("tcp", "auto", "stream"),
      {"tcp, encrypted",
       2,
       {{"drivers", "tls"}, {"eager_limit", "16k"}},
       {},
       {{"tls", [] { return std::make_unique<encrypted_tcp>(); }}}},
      nic_wiring("ofi", "net", "read"),
      nic_wiring("ofi", "net", "write"),
      nic_wiring("ofi", "net", "writeimm"),
      nic_wiring("ofi", "tcp;ofi_rxm", "read"),
      nic_wiring("ofi", "tcp;ofi_rxm", "writeimm"),
      {"a driver that can do nothing special", 2, {}, capabilities{}},
      {"a driver that lends short packets",
       2,
       {},
       capabilities{.max_msg_size = 3001,
                    .supports_buf_send = true,
                    .supports_buf_recv = true,
                    .supports_wait_any = true,
                    .no_send_poll = true}},
      {"a driver that takes segments",
       2,
       {},
       capabilities{.supports_iovec = true,
                    .max_iovecs = 3,
                    .supports_wait_any = true,
                    .prefers_wait_any = true,
                    .max_pkt_sends = 4,
                    .max_pkt_recvs = 2}},
      {"a driver that takes layouts",
       2,
       {},
       capabilities{.supports_data = true, .supports_wait_any = true, .min_period = 20us}},
  };
}

inline void in_every_job(const std::function<void(job& ranks, int last)>& body) {
  for (const wiring& each : wirings()) {
    INFO(each.name);
    const auto network = std::make_shared<test_network>(each.test_driver.value_or(capabilities{}));
    node_options options = each.test_driver ? network->options() : node_options{{}, each.drivers};
    options.settings = each.settings;
    {
      job ranks{each.ranks, options};
      body(ranks, each.ranks - 1);
    }
    for (const std::string& violation : network->seen().violations)
      FAIL(violation);
    CHECK(network->seen().small_packets.empty() != each.test_driver.has_value());
  }
}

inline void on_every_driver(const std::function<void(const group& from, const group& to)>& body) {
  in_every_job([&](const job& ranks, int last) { body(ranks[0], ranks[last]); });
}

} // namespace troupe::test
