#include <thread>

#include <doctest/doctest.h>

#include "actors/runtime/lane.hpp"

namespace troupe::actors {
namespace {

struct number {
  int value;
};

struct count_to {
  int last;
};

class recorder;

struct pass_to {
  recorder* next;
  int value;
};

class recorder : public pinned_actor {
public:
  template <class Message>
  static constexpr bool accepts = true;

  using pinned_actor::pinned_actor;

  void on(number message) {
    seen.push_back(message.value);
    through_mailbox += current_mailbox_element() != nullptr ? 1 : 0;
  }

  void on(pass_to message) { home().deliver(*message.next, number{message.value}); }

  void on(count_to message) {
    for (int value = 1; value <= message.last; ++value)
      home().deliver(*this, number{value});
    seen.push_back(0);
  }

  std::vector<int> seen;
  std::size_t through_mailbox = 0;
};

struct stage {
  explicit stage(bool mailboxes_only) : home{system, mailboxes_only} {}
  ~stage() { home.retire(); }

  static caf::actor_system_config& prepared(caf::actor_system_config& config) {
    seam::prepare(config);
    seam::make_minimal(config);
    return config;
  }

  caf::actor_system_config config;
  caf::actor_system system{prepared(config)};
  lane home;
  recorder& actor = home.spawn<recorder>(home);
};

TEST_CASE("a busy actor gets its messages afterwards and in order, by either delivery") {
  for (const bool mailboxes_only : {false, true}) {
    stage one{mailboxes_only};
    CHECK(one.home.post(one.actor, count_to{3}));
    CHECK(one.actor.seen == std::vector{0, 1, 2, 3});
    CHECK(one.actor.through_mailbox == (mailboxes_only ? 3 : 0));
  }
}

TEST_CASE("whoever leaves a lane handles the mail that came meanwhile") {
  stage one{false};
  REQUIRE(one.home.try_enter());
  std::thread{[&] { one.home.post(one.actor, number{1}); }}.join();
  CHECK(one.actor.seen.empty());
  one.home.leave();
  CHECK(one.actor.seen == std::vector{1});
  CHECK(one.actor.through_mailbox == 1);
  one.home.retire();
  CHECK_FALSE(one.home.post(one.actor, number{2}));
}

TEST_CASE("mail that another actor passes on overtakes no earlier mail") {
  for (const bool mailboxes_only : {false, true}) {
    stage one{mailboxes_only};
    auto& other = one.home.spawn<recorder>(one.home);
    REQUIRE(one.home.try_enter());
    std::thread{[&] {
      one.home.post(one.actor, number{0});
      one.home.post(other, number{1});
      one.home.post(one.actor, pass_to{&other, 2});
    }}.join();
    one.home.leave();
    CHECK(other.seen == std::vector{1, 2});
  }
}

TEST_CASE("each thread's messages keep their order across calls, mail and leases") {
  constexpr int threads = 3;
  constexpr int each = 60'000;
  stage one{false};
  {
    std::vector<std::jthread> all(threads);
    for (int thread = 0; std::jthread & poster : all)
      poster = std::jthread{[&one, first = each * thread++] {
        for (int i = 0; i < each; ++i) {
          one.home.post(one.actor, number{first + i});
          if (i % 3000 == 0)
            std::this_thread::yield();
        }
      }};
  }
  std::array<int, threads> next{};
  for (const int value : one.actor.seen)
    if (value % each == next.at(static_cast<std::size_t>(value / each)))
      ++next.at(static_cast<std::size_t>(value / each));
  CHECK(next == std::array{each, each, each});
  CHECK(one.actor.seen.size() == threads * each);
}

TEST_CASE("a lease ends safely whether or not its thread is inside") {
  drivers::biased_lock lock;
  const auto other_thread_locks = [&] {
    bool locked = false;
    std::thread{[&] { locked = lock.try_lock() && lock.try_unlock(); }}.join();
    return locked;
  };
  for (const bool inside : {false, true}) {
    for (int turn = 0; turn < 2000; ++turn)
      REQUIRE((lock.try_lock() && lock.try_unlock()));
    if (inside) {
      REQUIRE(lock.try_lock());
      CHECK_FALSE(lock.try_lock());
      CHECK_FALSE(other_thread_locks());
      CHECK(lock.try_unlock());
    }
    CHECK(other_thread_locks());
  }
}

} // namespace
} // namespace troupe::actors
