#include <algorithm>
#include <list>
#include <random>

#include <doctest/doctest.h>

#include "protocols/posted_table.hpp"
#include "protocols/unexpected_table.hpp"

namespace troupe::protocols {
namespace {

bool fits(const queued& receive, const match_key& message) {
  return receive.context == message.context && receive.tag == (message.tag & receive.mask) &&
         (receive.link == any_link || receive.link == message.link);
}

/// The tables, beside two plain lists that are searched from the oldest.
class model {
public:
  explicit model(unsigned seed) : random_{seed}, tags_{2 + seed % 40} {}

  void step() {
    const std::uint64_t choice = below(20);
    if (choice < 9)
      post();
    else if (choice < 18)
      arrive();
    else if (choice == 18 && !receives_.empty())
      cancel(std::next(receives_.begin(), static_cast<long>(below(receives_.size()))));
    else if (!messages_.empty())
      take(std::next(messages_.begin(), static_cast<long>(below(messages_.size()))));
    REQUIRE(posted_.empty() == receives_.empty());
    REQUIRE(unexpected_.empty() == messages_.empty());
  }

  int matches = 0;

private:
  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }

  match_key random_key() {
    return {below(2), below(tags_) | below(2) << 63, link_id{static_cast<std::uint32_t>(below(3))}};
  }

  void post() {
    constexpr std::array<std::uint64_t, 7> masks{whole_tag, whole_tag, whole_tag, 0,
                                                 1,         6,         1ULL << 63};
    const match_key key = random_key();
    queued receive{.hook = {}, .context = key.context, .mask = masks.at(below(masks.size()))};
    receive.tag = key.tag & receive.mask;
    receive.link = below(4) == 0 ? any_link : key.link;
    const auto oldest = std::ranges::find_if(
        messages_, [&](const unexpected* message) { return fits(receive, message->key); });
    REQUIRE(unexpected_.find(receive) == (oldest != messages_.end() ? *oldest : nullptr));
    if (oldest != messages_.end())
      take(oldest);
    else
      posted_.add(receives_.emplace_back(receive));
  }

  void arrive() {
    const match_key key = random_key();
    const auto oldest =
        std::ranges::find_if(receives_, [&](const queued& each) { return fits(each, key); });
    REQUIRE(posted_.take(key) == (oldest != receives_.end() ? &*oldest : nullptr));
    if (oldest == receives_.end()) {
      const std::vector<std::byte> body(below(300), static_cast<std::byte>(key.tag));
      messages_.push_back(&unexpected_.add(key, item_kind::eager, body));
    } else {
      receives_.erase(oldest);
      ++matches;
    }
  }

  void cancel(std::list<queued>::iterator receive) {
    posted_.remove(*receive);
    receives_.erase(receive);
  }

  void take(std::list<unexpected*>::iterator message) {
    const auto body = (*message)->body();
    REQUIRE(std::ranges::count(body, static_cast<std::byte>((*message)->key.tag)) ==
            std::ssize(body));
    unexpected_.remove(**message);
    messages_.erase(message);
  }

  std::mt19937_64 random_;
  std::uint64_t tags_;
  posted_table posted_;
  unexpected_table unexpected_;
  std::list<queued> receives_;
  std::list<unexpected*> messages_;
};

TEST_CASE("matching agrees with a search from the oldest, under wildcards, masks and cancels") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    model both{seed};
    for (int step = 0; step < 1500; ++step)
      both.step();
    CHECK(both.matches > 50);
  }
}

} // namespace
} // namespace troupe::protocols
