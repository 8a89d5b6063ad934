// What each setting makes the verbs driver ask of a library that is a mock.

#include <filesystem>

#include "drivers/registry.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/mock_verbs.hpp"
#include "tests/support/test_device.hpp"

namespace troupe::test {
namespace {

/// A verbs driver with two links, which lead to each other.
struct mocked_driver {
  explicit mocked_driver(const setting_values& given, const verbs_world& world = {}) {
    asked = world;
    for (const auto& [name, text] : given)
      settings.set(name, text, name);
    verbs = std::move(drivers::make_verbs_drivers({settings, {}}).at(0).instance);
    const std::array offers{verbs->offer(link), verbs->offer(link_id{1})};
    verbs->connect(link, offers[1]);
    verbs->connect(link_id{1}, offers[0]);
    asked.registrations.clear();
  }

  mocked_driver(const mocked_driver&) = delete;
  mocked_driver& operator=(const mocked_driver&) = delete;

  ~mocked_driver() {
    verbs.reset();
    CHECK(asked.refusals.empty());
  }

  /// Exposes two payloads, and the first again.
  void expose() {
    for (const std::size_t offset : {0U, 4096U, 0U})
      verbs->conceal(link, verbs->expose(link, std::span{memory}.subspan(offset, 4096)).value());
  }

  verbs_world& asked = mock_verbs();
  protocols::settings settings;
  link_id link{0};
  std::vector<std::byte> memory = std::vector<std::byte>(8192);
  std::unique_ptr<driver> verbs;
};

TEST_CASE("net_max_sends, net_max_recvs, net_max_cqes and max_inject_size shape verbs' queues") {
  const mocked_driver mock{{{"net_max_sends", "33"},
                            {"net_max_recvs", "44"},
                            {"net_max_cqes", "555"},
                            {"max_inject_size", "66"}}};
  CHECK(mock.asked.pairs.at(0).max_send_wr == 33);
  CHECK(mock.asked.receive_depths == std::vector{44U});
  CHECK(mock.asked.queue_depths == std::vector{555});
  CHECK(mock.asked.pairs.at(0).max_inline_data == 66);
}

TEST_CASE("a link cannot connect once its endpoint has failed, and the next endpoint works") {
  const mocked_driver mock{{}};
  const driver_offer offered = mock.verbs->offer(link_id{2});
  mock.verbs->source().batch(true);
  mock.asked.fails_polls = true;
  std::array<driver_event, 8> events{};
  CHECK(mock.verbs->source().poll(events) == 3);
  mock.asked.fails_polls = false;
  mock.verbs->source().batch(false);
  CHECK_THROWS_WITH(mock.verbs->connect(link_id{2}, offered),
                    "its endpoint has failed since it was opened");
  const std::size_t before = mock.asked.refills;
  mock.verbs->offer(link_id{3});
  CHECK(mock.asked.refills > before);
}

TEST_CASE("ibv_td_strategy: no thread domain, one for the device, or one for each queue pair") {
  for (const auto& [strategy, count] : {std::pair{"none", 0U}, {"all_qp", 1U}, {"per_qp", 2U}})
    CHECK(mocked_driver{{{"ibv_td_strategy", strategy}}}.asked.thread_domains == count);
}

TEST_CASE("ibv_gid_idx and ibv_force_gid_auto_select put a GID in InfiniBand's paths") {
  const auto path_of = [](const setting_values& given) {
    return mocked_driver{given}.asked.paths.at(0);
  };
  CHECK(path_of({}).is_global == 0);
  CHECK(path_of({{"ibv_force_gid_auto_select", "true"}}).is_global == 1);
  CHECK(path_of({{"ibv_gid_idx", "3"}}).is_global == 1);
  CHECK(path_of({{"ibv_gid_idx", "3"}}).grh.sgid_index == 3);
}

TEST_CASE("a port that requires a global route header gets one, and stays in its subnet") {
  const mocked_driver mock{{}, {.ports = {{.flags = IBV_QPF_GRH_REQUIRED}}}};
  CHECK(mock.asked.paths.at(0).is_global == 1);
  CHECK_HAS(mock.verbs->describe().fabric, "InfiniBand subnet ");
}

TEST_CASE("with ibv_force_gid_auto_select, ports of different subnets meet") {
  CHECK(mocked_driver{{{"ibv_force_gid_auto_select", "on"}}}.verbs->describe().fabric ==
        "routed InfiniBand");
}

TEST_CASE("ibv_service_level and ibv_traffic_class are in every path") {
  const mocked_driver mock{{{"ibv_service_level", "3"}, {"ibv_traffic_class", "106"}}};
  CHECK(mock.asked.paths.at(1).sl == 3);
  CHECK(mock.asked.paths.at(1).grh.traffic_class == 106);
}

TEST_CASE("ibv_pkey names a partition, and without it the first with full membership is taken") {
  const verbs_world world{.ports = {{.partitions = {0x7fff, 0, 0x8012, 0x0034, 0x8034}}}};
  const auto index_for = [&](const char* key) {
    return mocked_driver{{{"ibv_pkey", key}}, world}.asked.partition_indexes.at(0);
  };
  CHECK(index_for("auto") == 2);
  for (const char* typed : {"0x8034", "0X34", " 8034 "})
    CHECK(index_for(typed) == 4);
  CHECK(index_for("0xFFFF") == 0);
  CHECK_HAS(mocked_driver({}, world).verbs->describe().fabric, ", partition 0x0012");
  CHECK_THROWS_WITH(index_for("0x99"), "no RDMA port is fit: mock0:1 (its partitions are: 0x7fff, "
                                       "0x8012, 0x0034, 0x8034)");
}

TEST_CASE("ibv_relaxed_ordering is for payloads, and never for a region that peers write") {
  for (const bool relaxes : {false, true}) {
    mocked_driver mock{{{"ibv_relaxed_ordering", relaxes ? "on" : "off"}}};
    CHECK(mock.verbs->admit(mock.link, mock.memory, 0));
    CHECK(mock.verbs->open_region(mock.link, mock.memory, true));
    CHECK(((mock.asked.registrations.at(0).access & IBV_ACCESS_RELAXED_ORDERING) != 0) == relaxes);
    CHECK((mock.asked.registrations.at(1).access & IBV_ACCESS_RELAXED_ORDERING) == 0);
  }
}

TEST_CASE("verbs is made safe for a fork only where the kernel needs that") {
  CHECK(mocked_driver{{}}.asked.forking == IBV_FORK_ENABLED);
  CHECK(mocked_driver({}, {.forking = IBV_FORK_UNNEEDED}).asked.forking == IBV_FORK_UNNEEDED);
}

TEST_CASE("a NIC has more receives for more peers") {
  const mocked_driver mock{{}};
  CHECK(mock.asked.receives == 64);
  for (std::uint32_t link = 2; link < 300; ++link) {
    mock.verbs->offer(link_id{link});
    REQUIRE(mock.asked.receives >= std::min(8 * link, 1024U));
  }
  CHECK(mock.asked.receives == 1024);
}

TEST_CASE("ibv_odp_strategy: payloads are locked, paged one by one, or under one key") {
  for (const std::string strategy : {"none", "explicit_odp", "implicit_odp"}) {
    mocked_driver mock{{{"ibv_odp_strategy", strategy}, {"use_reg_cache", "off"}}};
    mock.expose();
    const bool implicit = strategy == "implicit_odp";
    REQUIRE(mock.asked.registrations.size() == (implicit ? 1 : 3));
    const auto [address, size, access] = mock.asked.registrations.front();
    CHECK(((access & IBV_ACCESS_ON_DEMAND) != 0) == (strategy != "none"));
    CHECK((address == 0 && size == SIZE_MAX) == implicit);
    CHECK(mock.asked.advice.size() == (strategy == "explicit_odp" ? 3 : 0));
  }
}

TEST_CASE("ibv_prefetch_strategy is the advice for each paged registration") {
  using advice = std::vector<ibv_advise_mr_advice>;
  const auto given_for = [](const char* strategy) {
    mocked_driver mock{{{"ibv_odp_strategy", "explicit_odp"}, {"ibv_prefetch_strategy", strategy}}};
    CHECK(mock.verbs->admit(mock.link, mock.memory, 0));
    return mock.asked.advice;
  };
  CHECK(given_for("none").empty());
  CHECK(given_for("prefetch") == advice{IBV_ADVISE_MR_ADVICE_PREFETCH});
  CHECK(given_for("prefetch_write") == advice{IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE});
  CHECK(given_for("prefetch_no_fault") == advice{IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT});
}

TEST_CASE("use_reg_cache: a buffer that is used again is registered once") {
  mocked_driver mock{{{"use_reg_cache", "on"}}};
  SKIP_UNLESS(mock.verbs->declare().supports_send_prefetch,
              "the kernel does not tell of unmapping");
  mock.expose();
  CHECK(mock.asked.registrations.size() == 2);
}

TEST_CASE("alloc_progress_endpoint: writes take a second queue pair, if both ends have one") {
  for (const bool second : {false, true}) {
    mocked_driver mock{{{"alloc_progress_endpoint", second ? "on" : "off"}}};
    CHECK(mock.asked.pairs.size() == (second ? 4 : 2));
    mock.verbs->write(mock.link, {}, mock.memory, false, 0);
    CHECK(mock.asked.posted.at(0).pair == (second ? 2U : 1U));
  }
  const driver_offer single = mocked_driver{{}}.verbs->offer(link_id{2});
  mocked_driver mock{{{"alloc_progress_endpoint", "on"}}};
  mock.verbs->offer(link_id{2});
  mock.verbs->connect(link_id{2}, single);
  mock.verbs->write(link_id{2}, {}, mock.memory, false, 0);
  CHECK(mock.asked.posted.at(0).pair == 5U);
}

TEST_CASE("use_dmabuf: a device's region is registered by its dma-buf, until that fails") {
  const test_device gpu{address_space::cuda, 8192};
  const auto opens = [&](const mocked_driver& mock, std::size_t offset) {
    return mock.verbs->open_region(mock.link, gpu.span(offset, 100), true).has_value();
  };
  CHECK_FALSE(opens(mocked_driver{{{"use_dmabuf", "off"}}}, 0));
  CHECK(mock_verbs().dma_buf_offsets.empty());
  const mocked_driver mock{{}};
  CHECK(opens(mock, 4096));
  mock.asked.dma_buf_error = ENOMEM;
  CHECK_FALSE(opens(mock, 50));
  mock.asked.dma_buf_error = EINVAL;
  CHECK_FALSE(opens(mock, 100));
  CHECK_FALSE(opens(mock, 200));
  CHECK(mock.asked.dma_buf_offsets == std::vector<std::uint64_t>{4096, 50, 100});
}

TEST_CASE(
    "gpu_direct: verbs registers a device's allocation once, and anew once it has been freed") {
  const test_runtime runtime;
  CHECK_FALSE(mocked_driver{{}}.verbs->declare().supports_cuda);
  const mocked_driver mock{{{"gpu_direct", "on"}}};
  CHECK(mock.verbs->declare().supports_cuda);
  const std::size_t own = mock.asked.live_registrations;
  std::set<const void*> addresses;
  for (const bool pinned : {false, false, true}) {
    const auto memory = runtime.gpus()->allocate(0, pinned, 8192);
    addresses.insert(memory.get());
    for (const std::size_t bytes : {1000U, 1000U, 500U}) {
      const layout span{
          drivers::place_on(runtime.gpus(), {static_cast<std::byte*>(memory.get()) + 4096, bytes})};
      mock.verbs->conceal(mock.link, mock.verbs->expose(mock.link, span).value());
    }
  }
  CHECK(addresses.size() == 1);
  CHECK(mock.asked.dma_buf_offsets == std::vector<std::uint64_t>{4096, 4096});
  CHECK(mock.asked.registrations.size() == 1);
  mock.verbs->source().arm();
  CHECK(mock.asked.live_registrations == own);
}

TEST_CASE("gpu_direct: without dma-bufs verbs tries peer memory, and with neither it says so") {
  const test_device gpu{address_space::cuda, 8192};
  {
    const mocked_driver mock{{{"gpu_direct", "on"}},
                             {.dma_buf_error = EINVAL, .has_peer_memory = true}};
    CHECK(mock.verbs->expose(mock.link, gpu.span(0, 1000)));
    CHECK(mock.asked.registrations.size() == 1);
  }
  SKIP_UNLESS(!std::filesystem::exists("/sys/module/nvidia_peermem"), "this machine has a GPU");
  const mocked_driver mock{{{"gpu_direct", "on"}}, {.knows_dma_bufs = false}};
  CHECK_FALSE(mock.verbs->declare().supports_cuda);
  CHECK_HAS(drivers::make_verbs_drivers({mock.settings, {}}).at(0).advised.at(0).remedy,
            "nvidia_peermem");
}

} // namespace
} // namespace troupe::test
