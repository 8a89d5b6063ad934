#include <cstdint>
#include <set>
#include <vector>

#include "protocols/agreement_table.hpp"
#include "tests/support/checks.hpp"

namespace troupe::protocols {
namespace {

/// The tables of a group's two ranks.
struct agreeing_tables {
  using kind = agreement_table::action::kind;
  using kinds = std::vector<kind>;

  static constexpr std::uint64_t group = 8;

  static agreement_message report(std::uint64_t number) {
    return {{group, number}, agreement::message{agreement::message::purpose::report}};
  }

  /// Takes the actions of `from`, and gives its messages to the other table.
  kinds step(agreement_table& from) {
    const bool leads = &from == &leader;
    kinds taken;
    for (const auto& each : from.take_actions()) {
      taken.push_back(each.what);
      if (each.what == kind::send)
        (leads ? follower : leader).receive(members.peer_of(leads ? 0 : 1), each.content);
      if (each.what == kind::deliver)
        decision = *each.content.body;
    }
    return taken;
  }

  membership members{peer{10}, 2};
  agreement_table leader{peer{10}};
  agreement_table follower{peer{11}};
  agreement::message decision{};
};

TEST_CASE_FIXTURE(agreeing_tables, "a report that comes before the call of agree is kept for it") {
  follower.agree(group, members, 0b110);
  CHECK(step(follower) == kinds{kind::send});
  CHECK(step(leader).empty());
  leader.agree(group, members, 0b011);
  CHECK(step(leader) == kinds{kind::send, kind::send, kind::deliver});
  CHECK(decision.flags == 0b010);
}

TEST_CASE_FIXTURE(agreeing_tables, "an agree starts only when the one before has its decision") {
  const agreement_key first = leader.agree(group, members, 1);
  const agreement_key second = leader.agree(group, members, 2);
  CHECK(step(leader) == kinds{kind::send});
  CHECK(leader.awaited(first) == std::set{1});
  CHECK(!leader.awaited(second));
  leader.lose(peer{11});
  CHECK(leader.take_actions().back().content.which == second);
}

TEST_CASE_FIXTURE(agreeing_tables, "a shrink waits for its group's collectives, and then settles") {
  leader.lose(peer{11});
  leader.shrink(group, members);
  CHECK(step(leader).empty());
  leader.retire(group, {});
  CHECK(step(leader) == kinds{kind::deliver, kind::settle});
  CHECK(decision.lost == std::set{1});
}

TEST_CASE_FIXTURE(agreeing_tables, "a rank that shrinks stands in for an agree that it left out") {
  leader.shrink(group, members);
  follower.agree(group, members, 7);
  step(follower);
  step(leader);
  CHECK(step(follower) == kinds{kind::deliver});
  CHECK(decision.flags == 0);
  CHECK(decision.lost.empty());
}

TEST_CASE_FIXTURE(agreeing_tables, "an agreement goes on without a node that closes before it") {
  leader.agree(group, members, 5);
  step(leader);
  follower.close();
  CHECK(step(follower) == kinds{kind::send});
  CHECK(step(leader) == kinds{kind::deliver});
  CHECK(decision.closing == std::set{1});
}

TEST_CASE_FIXTURE(agreeing_tables, "a peer that begins too many agreements loses its link") {
  for (std::uint64_t number = 1; number <= agreement_table::max_early; ++number)
    leader.receive(peer{11}, report(number));
  CHECK(step(leader).empty());
  leader.receive(peer{11}, report(agreement_table::max_early + 1));
  CHECK(step(leader) == kinds{kind::break_link});
}

} // namespace
} // namespace troupe::protocols
