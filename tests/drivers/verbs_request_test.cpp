// What each setting makes the verbs driver ask of a library that is a mock.

#include "drivers/registry.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/mock_verbs.hpp"
#include "tests/support/test_device.hpp"

namespace troupe::test {
namespace {

/// A verbs driver with two links, which lead to each other.
struct mocked_driver {
  explicit mocked_driver(const setting_values& given) {
    asked = {};
    for (const auto& [name, text] : given)
      settings.set(name, text, name);
    verbs = std::move(drivers::make_verbs_drivers({settings, {}}).at(0).instance);
    const std::array offers{verbs->offer(link), verbs->offer(link_id{1})};
    verbs->connect(link, offers[1]);
    verbs->connect(link_id{1}, offers[0]);
    asked.registrations.clear();
  }

  /// Exposes two payloads, and the first again.
  void expose() {
    for (const std::size_t offset : {0U, 4096U, 0U})
      verbs->conceal(link, verbs->expose(link, std::span{memory}.subspan(offset, 4096)).value());
  }

  verbs_requests& asked = verbs_asked();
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
    CHECK(mock.asked.posted_to == std::vector{second ? 2U : 1U});
  }
  const driver_offer single = mocked_driver{{}}.verbs->offer(link_id{2});
  mocked_driver mock{{{"alloc_progress_endpoint", "on"}}};
  mock.verbs->offer(link_id{2});
  mock.verbs->connect(link_id{2}, single);
  mock.verbs->write(link_id{2}, {}, mock.memory, false, 0);
  CHECK(mock.asked.posted_to == std::vector{5U});
}

TEST_CASE("use_dmabuf: a device's region is registered by its dma-buf, until that fails") {
  const test_device gpu{address_space::cuda, 8192};
  const auto opens = [&](const mocked_driver& mock, std::size_t offset) {
    return mock.verbs->open_region(mock.link, gpu.span(offset, 100), true).has_value();
  };
  CHECK_FALSE(opens(mocked_driver{{{"use_dmabuf", "off"}}}, 0));
  CHECK(verbs_asked().dma_buf_offsets.empty());
  const mocked_driver mock{{}};
  CHECK(opens(mock, 4096));
  mock.asked.refuses_dma_bufs = true;
  CHECK_FALSE(opens(mock, 100));
  CHECK_FALSE(opens(mock, 200));
  CHECK(mock.asked.dma_buf_offsets == std::vector<std::uint64_t>{4096, 100});
}

TEST_CASE("gpu_direct: verbs takes device pointers, and registers each device_span once") {
  const test_device gpu{address_space::cuda, 8192};
  CHECK_FALSE(mocked_driver{{}}.verbs->declare().supports_cuda);
  const mocked_driver mock{{{"gpu_direct", "on"}}};
  CHECK(mock.verbs->declare().supports_cuda);
  const layout kept = gpu.span(4096, 1000);
  for (const layout& each : {kept, kept, gpu.span(4096, 1000)})
    mock.verbs->conceal(mock.link, mock.verbs->expose(mock.link, each).value());
  CHECK(mock.asked.dma_buf_offsets == std::vector<std::uint64_t>{4096, 4096});
  CHECK(mock.asked.registrations.empty());
}

} // namespace
} // namespace troupe::test
