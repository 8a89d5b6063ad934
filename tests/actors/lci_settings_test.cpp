// LCI's settings that shape links and lanes. The others are tested beside what they govern, under
// their names.

#include "tests/support/nic_job.hpp"
#include "tests/support/wired_job.hpp"

namespace troupe::test {
namespace {

TEST_CASE("every attribute of LCI is a setting") {
  for (const char* name : {"packet_return_threshold",
                           "imm_nbits_tag",
                           "imm_nbits_rcomp",
                           "rdv_protocol",
                           "alloc_default_device",
                           "alloc_default_packet_pool",
                           "alloc_default_matching_engine",
                           "packet_size",
                           "npackets",
                           "matching_engine_type",
                           "backend",
                           "ofi_provider_name",
                           "max_msg_size",
                           "max_inject_size",
                           "ibv_gid_idx",
                           "ibv_force_gid_auto_select",
                           "ibv_odp_strategy",
                           "ibv_prefetch_strategy",
                           "use_dmabuf",
                           "net_max_sends",
                           "net_max_recvs",
                           "net_max_cqes",
                           "net_send_reserved_pct",
                           "ofi_lock_mode",
                           "alloc_default_endpoint",
                           "alloc_progress_endpoint",
                           "use_reg_cache",
                           "ibv_td_strategy",
                           "sync_threshold",
                           "zero_copy_am",
                           "cq_type",
                           "cq_default_length"})
    CHECK_MESSAGE(
        std::ranges::count(protocols::setting_table(), name, &protocols::setting::name) == 1, name);
}

/// One lane on each rank, with settings that differ.
struct unequal_lanes : wired_job {
  unequal_lanes(const setting_values& first, const setting_values& second)
      : wired_job{capabilities{}}, target{ranks.nodes[1], "side", {second}},
        from{ranks[0].on(lane{ranks.nodes[0], "side", {first}})}, to{ranks[1].on(target)} {}

  lane target;
  group from;
  group to;
};

TEST_CASE("imm_nbits_tag and imm_nbits_rcomp: what fits both ends' bits has the short header") {
  const unequal_lanes job{{{"imm_nbits_tag", "20"}, {"imm_nbits_rcomp", "1"}},
                          {{"imm_nbits_tag", "18"}, {"imm_nbits_rcomp", "13"}}};
  const completion_queue queue{job.target};
  for (const char* name : {"0", "1", "2"})
    job.to.on_active(name, queue);
  const auto header_of = [&](const char* name, std::uint64_t tag) {
    finish(job.from.send_active(1, name, tag, pattern(8)));
    CHECK(queue.pop(patience).result.tag == tag);
    return job.network->seen().small_packets.back().size() - 8;
  };
  CHECK(header_of("1", (1 << 18) - 1) == 8);
  CHECK(header_of("1", 1 << 18) == 24);
  CHECK(header_of("2", 0) == 24);
  CHECK(header_of("0", ~0UL) == 24);
  CHECK_HAS(thrown_by([] {
              node{{{{"imm_nbits_tag", "17"}}}};
            }).what(),
            "is 17 and TROUPE_IMM_NBITS_RCOMP is 15, but together they may be at most 31");
}

TEST_CASE("packet_size: the shorter of two ends moves the start of rendezvous") {
  const unequal_lanes job{{}, {{"packet_size", "1k"}}};
  check_transfer(job.from, job.to, 1000);
  CHECK(job.network->seen().large_packets == 0);
  check_transfer(job.from, job.to, 1001);
  CHECK(job.network->seen().large_packets == 1);
}

TEST_CASE("alloc_default_device: without it only lanes that are made reach other nodes") {
  const job ranks{2, {{{"alloc_default_device", "off"}}}};
  CHECK_HAS(failure_of(ranks[0].send(1, 0, bytes{})).what(), "alloc_default_device is off");
  check_transfer(ranks[0].on(lane{ranks.nodes[0], "side"}),
                 ranks[1].on(lane{ranks.nodes[1], "side"}), large);
}

TEST_CASE("alloc_default_matching_engine: without it only a group with a matcher receives") {
  const job ranks{1, {{{"alloc_default_matching_engine", "off"}}}};
  CHECK_HAS(failure_of(ranks[0].recv_new(0, 0)).what(), "give the group a matcher");
  const group matched = ranks[0].with(matcher{ranks.nodes[0], "own"});
  check_transfer(matched, matched, 8);
  finish(ranks[0].barrier());
}

TEST_CASE("backend narrows the drivers, and one that is absent is an error") {
  const auto refusal = [](const setting_values& settings) {
    return std::string{thrown_by([&] { node{{settings}}; }).what()};
  };
  CHECK_HAS(refusal({{"drivers", "ofi"}, {"backend", "none"}}), "backend is none");
  CHECK_HAS(refusal({{"drivers", "verbs"}, {"backend", "OFI"}}), "backend is ofi");
  CHECK_HAS(refusal({{"backend", "ibv"}, {"interface", "no such"}}), "backend is ibv, but");
  CHECK_HAS(refusal({{"backend", "ucx"}}), "one of auto, tcp, ibv, ofi, none");
  const job ranks{2, {{{"drivers", "ofi"}, {"backend", "ofi"}}}};
  check_transfer(ranks[0], ranks[1], 8);
}

TEST_CASE_FIXTURE(nic_job, "alloc_default_endpoint: with it a NIC opens before any link") {
  start();
  CHECK(wire.endpoints == 0);
  start("auto_select", {{"alloc_default_endpoint", "on"}});
  CHECK(wire.endpoints == 2);
}

TEST_CASE_FIXTURE(nic_job, "max_msg_size: a rendezvous takes that many writes") {
  const job ranks = start("write", {{"max_msg_size", "100k"}});
  check_transfer(ranks[0], ranks[1], large);
  CHECK(wire.transfers == (large + 102'399) / 102'400);
}

TEST_CASE_FIXTURE(nic_job, "net_max_recvs: that many receives are posted") {
  const job ranks = start("auto_select", {{"net_max_recvs", "2"}});
  check_transfer(ranks[0], ranks[1], 8);
  CHECK(wire.most_receives == 2);
}

TEST_CASE_FIXTURE(nic_job, "ofi_lock_mode: with 8, memory is registered under the node's lock") {
  for (const std::string mode : {"7", "15"}) {
    const job ranks = start("read", {{"ofi_lock_mode", mode}});
    catch_up(ranks[0], ranks[1]);
    wire.enrolments_in_turn = 0;
    check_transfer(ranks[0], ranks[1], large);
    CHECK((wire.enrolments_in_turn != 0) == (mode == "15"));
  }
}

} // namespace
} // namespace troupe::test
