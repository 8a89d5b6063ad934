#include <random>

#include "protocols/copies/channel_graph.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;
using copies::memory_id;
using copies::selector;
using copies::stop;
using copies::transfer_kind;

constexpr peer near{1};
constexpr peer far{2};

TEST_CASE("each of the six selectors takes just its own stops") {
  const memory_id own{near, memory_kind::registered};
  const memory_id theirs{far, memory_kind::registered};
  const memory_id gpu{near, memory_kind::gpu, 3};
  const std::vector<stop> stops{{}, {own}, {theirs}, {gpu}, {gpu, true}};
  const auto taken = [&](const selector& by) {
    std::string marks;
    for (const stop& each : stops)
      marks += by.selects(each, near) ? 'x' : '-';
    return marks;
  };
  CHECK(taken(selector::specific({})) == "x----");
  CHECK(taken(selector::specific(gpu)) == "---xx");
  CHECK(taken(selector::local(memory_kind::registered)) == "-x---");
  CHECK(taken(selector::global(memory_kind::registered)) == "-xx--");
  CHECK(taken({selector::type::local_rdma}) == "-x---");
  CHECK(taken({selector::type::remote_rdma}) == "--x--");
  CHECK(taken(selector::among(std::array{own, theirs, gpu}).at(0)) == "-x-xx");
  CHECK(taken(selector::among(std::array{own, theirs, gpu}).at(1)) == "--x--");
  CHECK(taken(selector::among(std::array{gpu}, false).at(0)) == "---x-");
}

TEST_CASE("chained setters apply to a whole family of paths, and to no other") {
  copies::channel made;
  const auto both = selector::among(std::array{memory_id{near}, memory_id{far}});
  made.add({selector::specific({})}, both, transfer_kind::fill).bandwidth(7);
  made.add(both, both, transfer_kind::copy)
      .bandwidth(9)
      .latency(5ns)
      .max_dimensions(2, 3)
      .allow_reductions();
  REQUIRE(made.paths.size() == 6);
  for (const copies::path& each : made.paths) {
    const bool copies = each.transfer == transfer_kind::copy;
    CHECK(each.bandwidth == (copies ? 9 : 7));
    CHECK(each.latency == (copies ? 5ns : 0ns));
    CHECK(each.to_dimensions == (copies ? 3 : 1));
    CHECK(each.reduces == copies);
    CHECK_FALSE(each.serializes);
  }
}

TEST_CASE("a route costs its latencies, one chunk on each hop, and the rest on the slowest") {
  const std::array<copies::hop, 3> hops{
      {{.latency = 1, .busy = 400}, {.latency = 20, .busy = 800}, {.latency = 300, .busy = 40}}};
  CHECK(cost_of(hops, 100) == 321 + 1240);
  CHECK(cost_of(hops, 4 * copies::chunk_bytes) == 321 + 1240 / 4 + 3 * 800 / 4);
}

/// Two nodes with random buffers and paths, and a copy between them or within one.
class random_cluster {
public:
  explicit random_cluster(std::mt19937& random) : random_{random} {
    const peer last = draw(4) == 0 ? near : far;
    for (const peer node : {near, far}) {
      for (const memory_kind kind : memory_kinds)
        if (draw(3) != 0 && (node == near || node == last))
          all.buffers.push_back({node, kind});
      for (int i = 0; i < 3; ++i)
        add_paths(all.channels.emplace_back(copies::channel{{}, node}));
    }
    copy = {memory_id{near, kind()},
            {last, kind()},
            std::uint64_t{1} << draw(32),
            {},
            {},
            draw(4) == 0,
            draw(6) == 0};
    if (last == near && draw(3) == 0)
      copy.from.reset();
    for (auto* const counts : {&copy.from_fragments, &copy.to_fragments})
      for (std::uint64_t left = copy.bytes; std::uint64_t & each : *counts)
        each = left = left / (1 + draw(200)) + 1;
  }

  /// Tries every sequence of different buffers, with every channel for each hop.
  std::optional<double> cheapest() {
    search({copy.from});
    return best_;
  }

  copies::advert all;
  copies::query copy;

private:
  std::uint64_t draw(std::uint64_t below) { return random_() % below; }
  memory_kind kind() { return memory_kinds.at(draw(memory_kinds.size())); }
  memory_id memory() { return {draw(2) == 0 ? near : far, kind()}; }

  selector any_selector() {
    const auto by = static_cast<selector::type>(draw(6));
    if (by == selector::type::memory_bitmask)
      return selector::among(std::array{memory(), memory(), memory()}, draw(4) != 0).front();
    return {by, draw(4) == 0 ? std::nullopt : std::optional{memory()}, kind()};
  }

  void add_paths(copies::channel& to) {
    for (int i = 0; i < 5; ++i) {
      const auto family = to.add({any_selector()}, {any_selector()}, {})
                              .bandwidth(std::uint64_t{100'000'000} << draw(11))
                              .latency(10ns * (1 << draw(14)))
                              .per_fragment(1ns * (1 << draw(12)))
                              .max_dimensions(static_cast<std::uint8_t>(draw(5)),
                                              static_cast<std::uint8_t>(draw(5)));
      if (draw(2) == 0)
        family.allow_reductions();
      if (draw(2) == 0)
        family.allow_serialization();
    }
  }

  void search(const stop& at) {
    std::vector<stop> next{{copy.to}};
    const bool has_arrived = !at.memory || at.memory->node == copy.to.node;
    for (const memory_id& each : all.buffers)
      if (std::ranges::count(hops_, each, &copies::hop::to) == 0 &&
          (!has_arrived || each.node == copy.to.node))
        next.push_back({each, true});
    for (const stop& to : next) {
      for (const copies::channel& by : all.channels) {
        if (const auto step = price(by, copy, at, to)) {
          hops_.push_back(*step);
          if (to.is_buffer)
            search(to);
          else if (const double cost = cost_of(hops_, copy.bytes); !best_ || cost < *best_)
            best_ = cost;
          hops_.pop_back();
        }
      }
    }
  }

  static constexpr std::array memory_kinds{memory_kind::host, memory_kind::registered,
                                           memory_kind::gpu};

  std::mt19937& random_;
  std::vector<copies::hop> hops_;
  std::optional<double> best_;
};

TEST_CASE("the planner finds what an exhaustive search does") {
  std::mt19937 random{3};
  std::array<int, 8> by_hops{};
  for (int round = 0; round < 3000; ++round) {
    random_cluster cluster{random};
    const auto expected = cluster.cheapest();
    const auto found = find_plan(std::array<const copies::advert*, 1>{&cluster.all}, cluster.copy);
    REQUIRE(found.has_value() == expected.has_value());
    ++by_hops.at(found ? found->hops.size() : 0);
    if (!found)
      continue;
    REQUIRE(found->cost == doctest::Approx(*expected).epsilon(1e-12));
    REQUIRE(found->cost == cost_of(found->hops, cluster.copy.bytes));
    REQUIRE((found->hops.size() > 1 || !cluster.copy.serializes));
    std::optional<memory_id> at = cluster.copy.from;
    for (const copies::hop& each : found->hops)
      REQUIRE(std::exchange(at, each.to) == each.from);
    REQUIRE(at == cluster.copy.to);
  }
  CHECK(std::ranges::min(std::span{by_hops}.first(5)) >= 10);
}

TEST_CASE("short rows are packed into registered buffers, and long ones sent as they lie") {
  copies::channel_graph known;
  known.equip({near, 1, 0, true, true, 8'000'000'000});
  known.learn(far, {2us, 12'000'000'000},
              advert_of(copies::equipment{far, 1, 0, true, true, 8'000'000'000}));
  const auto for_rows = [&](std::uint64_t rows, std::uint64_t bytes) {
    const auto counts = fragments_of(copies::pattern{bytes, 0, {{rows, 2 * bytes}}});
    return known.find({memory_id{near}, {far}, rows * bytes, counts, counts});
  };
  const copies::plan* const packed = for_rows(1000, 64);
  REQUIRE(packed->hops.size() == 3);
  CHECK(packed->hops[1].transfer == transfer_kind::rdma);
  CHECK(for_rows(1000, 64) == packed);
  CHECK(for_rows(1000, 1 << 20)->hops.size() == 1);
  known.forget(far);
  CHECK_FALSE(known.knows({far}));
  CHECK(for_rows(1000, 64) == nullptr);
}

} // namespace
} // namespace troupe::test
