// Registered memory on real NICs: libfabric's TCP, or under tests/soft-roce, RDMA.

#include "drivers/registry.hpp"
#include "tests/support/job.hpp"
#include "tests/support/pages.hpp"
#include "tests/support/rdma.hpp"

namespace troupe::test {
namespace {

std::vector<setting_values> nics() {
  if (wants_rdma())
    return {{{"drivers", "verbs"}}, {{"drivers", "ofi"}, {"ofi_provider_name", "verbs"}}};
  if (fabric_profile() != nullptr)
    return {{{"drivers", "ofi"}, {"ofi_provider_name", fabric_profile()}, {"interface", "all"}}};
  return {{{"drivers", "ofi"}, {"ofi_provider_name", "tcp"}, {"interface", "lo"}}};
}

/// Two drivers that are linked, with no engine above them.
class bare_link {
public:
  explicit bare_link(const setting_values& given) {
    for (const auto& [name, value] : given)
      settings_.set(name, value, name);
    owner = make();
    reader = make();
    const driver_offer first = owner->offer(link);
    owner->connect(link, reader->offer(link));
    reader->connect(link, first);
  }

  /// How a read with `key` ends.
  driver_event::type read(const remote_key& key, bytes& into) const {
    REQUIRE(reader->read(link, key, into, 0, into.size(), 0));
    std::array<driver_event, 1> events{};
    for (const auto limit = std::chrono::steady_clock::now() + patience;
         std::chrono::steady_clock::now() < limit;) {
      owner->source().poll(events);
      if (reader->source().poll(events) != 0)
        return events[0].what;
    }
    return driver_event::type::progressed;
  }

  static constexpr link_id link{};
  std::unique_ptr<driver> owner;
  std::unique_ptr<driver> reader;

private:
  std::unique_ptr<driver> make() const {
    auto rails = drivers::make_drivers({settings_, {}}, {}).rails;
    return std::move(
        std::ranges::find_if(rails, [](auto& each) { return each.end.name != "self"; })->instance);
  }

  protocols::settings settings_;
};

TEST_SUITE_BEGIN("drivers");

TEST_CASE("memory that is mapped anew at the same address is transferred afresh") {
  for (setting_values settings : nics()) {
    for (const char* protocol : {"read", "writeimm"}) {
      settings["rdv_protocol"] = protocol;
      const job ranks{2, {settings}};
      pages from{large};
      pages to{large};
      for (std::uint64_t seed = 2; seed < 6; ++seed) {
        (seed % 2 == 0 ? from : to).replace(1);
        from.fill(seed);
        request received = ranks[1].recv(0, 0, to.memory());
        finish(ranks[0].send(1, 0, from.memory()));
        finish(received);
        REQUIRE(same(to.memory(), pattern(large, seed)));
      }
    }
  }
}

TEST_CASE("the key of memory that has been unmapped is refused") {
  const bare_link ends{nics().front()};
  pages memory{medium};
  bytes copy(medium);
  const remote_key old = ends.owner->expose(bare_link::link, memory.memory()).value();
  CHECK(ends.read(old, copy) == driver_event::type::read_done);
  CHECK(same(copy, pattern(medium, 1)));
  ends.owner->conceal(bare_link::link, old);
  if (wants_rdma()) {
    INFO("the registration is kept while the memory stays");
    const remote_key again = ends.owner->expose(bare_link::link, memory.memory()).value();
    CHECK(again.words[1] == old.words[1]);
    ends.owner->conceal(bare_link::link, again);
  }
  memory.replace(2);
  const remote_key fresh = ends.owner->expose(bare_link::link, memory.memory()).value();
  CHECK(ends.read(fresh, copy) == driver_event::type::read_done);
  CHECK(same(copy, pattern(medium, 2)));
  CHECK(ends.read(old, copy) == driver_event::type::failed);
}

TEST_SUITE_END();

} // namespace
} // namespace troupe::test
