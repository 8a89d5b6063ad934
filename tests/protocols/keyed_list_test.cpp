#include <deque>
#include <random>

#include <doctest/doctest.h>

#include "protocols/keyed_list.hpp"

namespace troupe::protocols {
namespace {

TEST_CASE("a keyed list keeps its order, whatever is taken from it") {
  keyed_list<unsigned> tested;
  std::deque<unsigned> model;
  std::mt19937 random{5};
  for (unsigned step = 0; step < 20'000; ++step) {
    if (const auto choice = random() % 16; choice < 6 || model.empty()) {
      tested.push_back(model.emplace_back(step));
    } else if (choice < 9) {
      REQUIRE(tested.pop_front() == model.front());
      model.pop_front();
    } else if (choice == 9) {
      const auto is_odd = [](unsigned each) { return each % 2 == 1; };
      tested.erase_if(is_odd);
      std::erase_if(model, is_odd);
    } else {
      const auto wanted = static_cast<unsigned>(step - random() % 12);
      REQUIRE(tested.take(wanted).has_value() == (std::erase(model, wanted) != 0));
    }
    REQUIRE(std::ranges::equal(tested, model));
  }
}

} // namespace
} // namespace troupe::protocols
