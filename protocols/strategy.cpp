#include "protocols/strategy.hpp"

#include <algorithm>
#include <array>

#include "protocols/strategies/aggregate.hpp"
#include "protocols/strategies/fifo.hpp"
#include "protocols/strategies/priority.hpp"

namespace troupe::protocols {
namespace {

struct registration {
  std::string_view name;
  std::unique_ptr<strategy> (*make)();
};

template <class Strategy>
std::unique_ptr<strategy> make() {
  return std::make_unique<Strategy>();
}

constexpr std::array strategies{
    registration{"fifo", make<fifo_strategy>},
    registration{"aggregate", make<aggregate_strategy>},
    registration{"priority", make<priority_strategy>},
};

} // namespace

std::vector<std::string_view> strategy_names() {
  std::vector<std::string_view> names(strategies.size());
  std::ranges::transform(strategies, names.begin(), &registration::name);
  return names;
}

std::unique_ptr<strategy> make_strategy(std::string_view name) {
  const auto* const found = std::ranges::find(strategies, name, &registration::name);
  return found == strategies.end() ? nullptr : found->make();
}

} // namespace troupe::protocols
