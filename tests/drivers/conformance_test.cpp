// What must hold on every driver, and on every path through it.

#include <functional>
#include <random>

#include <fmt/format.h>

#include "tests/support/wirings.hpp"

namespace troupe::test {
namespace {

TEST_SUITE_BEGIN("drivers");

TEST_CASE("on every driver either end can close in the middle of a transfer") {
  const bytes payload = pattern(16 << 20);
  for (const wiring& each : wirings()) {
    if (each.test_driver || each.ranks == 1)
      continue;
    for (const std::size_t closer : {0U, 1U}) {
      INFO(each.name, ", closed by rank ", closer);
      std::vector<node> nodes = node::local_job(2, {each.settings, each.drivers});
      check_transfer(nodes[0].world(), nodes[1].world(), 8);
      bytes room(payload.size());
      std::array ends{nodes[0].world().send(1, 0, payload), nodes[1].world().recv(0, 0, room)};
      [[maybe_unused]] const bool early = ends[1].wait_for(1ms);
      std::error_code cut_short;
      nodes[closer].start_close(0s).wait(cut_short);
      nodes[closer].close();
      REQUIRE(ends[0].wait_for(patience));
      REQUIRE(ends[1].wait_for(patience));
      CHECK((ends[1].failure() || same(room, payload)));
    }
  }
}

TEST_CASE("every driver carries messages of every size, expected or not") {
  on_every_driver([](const group& from, const group& to) {
    for (const std::size_t size :
         {0U, 1U, 7U, 8U, 17U, 2976U, 2977U, 16384U, 16385U, 131071U, 131072U, 3'000'001U}) {
      check_transfer(from, to, size);
      auto sent = to.send(0, 5, pattern(size));
      CHECK(finish(from.probe(to.rank(), 5)).bytes == size);
      CHECK(same(from.recv_new(to.rank(), 5).take(), pattern(size)));
      finish(sent);
    }
  });
}

TEST_CASE("every driver keeps the order of messages whatever their sizes") {
  on_every_driver([](const group& from, const group& to) {
    std::mt19937 random{7};
    std::vector<std::size_t> sizes;
    std::vector<request> sends;
    for (std::uint64_t i = 0; i < 300; ++i) {
      sizes.push_back(random() % (std::size_t{1} << random() % 19));
      sends.push_back(
          from.send(to.rank(), i, pattern(sizes.back(), i), {.synchronous = i % 50 == 0}));
    }
    std::vector<owning_request<bytes>> receives;
    for (std::size_t i = 0; i < sizes.size(); ++i)
      receives.push_back(to.recv_new(i % 2 == 0 ? 0 : any_source, any_tag));
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      REQUIRE(finish(receives[i]).tag == i);
      REQUIRE(same(receives[i].take(), pattern(sizes[i], i)));
    }
    wait_all(sends);
  });
}

TEST_CASE("every driver joins layouts that do not agree") {
  const auto layouts_in = [](bytes& memory, std::size_t size) {
    const std::span all{memory};
    return std::vector<layout>{
        all.first(size), strided(memory, {{size / 8, 16}, {8, 1}}),
        strided(memory, {{2, size}, {size / 200, 130}, {100, 1}}),
        blocks(all.subspan(size, size / 2), all.first(1), all.subspan(3, size / 2 - 1))};
  };
  on_every_driver([&](const group& from, const group& to) {
    for (const std::size_t size : {1000U, 300'000U}) {
      bytes source = pattern(2 * size);
      for (const layout& out : layouts_in(source, size)) {
        bytes packed(size);
        out.gather(0, packed);
        for (std::size_t shape = 0; shape < 4; ++shape) {
          bytes target(2 * size);
          bytes expected(2 * size);
          layouts_in(expected, size)[shape].scatter(0, packed);
          request received = to.recv(0, 1, layouts_in(target, size)[shape]);
          finish(from.send(to.rank(), 1, out));
          finish(received);
          REQUIRE(same(target, expected));
        }
      }
    }
  });
}

TEST_CASE("on every driver a short buffer gets both sizes and no overrun, and the link goes on") {
  on_every_driver([](const group& from, const group& to) {
    for (const auto& [size, room] :
         {std::pair{8U, 4U}, {8U, 0U}, {8U << 20, 4U}, {8U << 20, 0U}, {8U << 20, 4U << 20}}) {
      bytes memory(room + 64);
      request sent = from.send(to.rank(), 3, pattern(size));
      const error failure = failure_of(to.recv(0, 3, std::span{memory}.first(room)));
      CHECK(failure.code() == errc::truncated);
      CHECK(failure.message_bytes() == size);
      CHECK(failure.buffer_bytes() == room);
      CHECK_HAS(failure.what(), "has " + std::to_string(size) + " bytes, but the buffer holds " +
                                    std::to_string(room));
      bytes expected = pattern(room);
      expected.resize(room + 64);
      CHECK(same(memory, expected));
      finish(sent);
      check_transfer(from, to, medium);
    }
  });
}

TEST_CASE("on every driver empty and null buffers complete in every operation") {
  on_every_driver([](const group& from, const group& to) {
    const std::span<int> null;
    for (const bool synchronous : {false, true}) {
      request sent = from.send(to.rank(), 1, null, {.synchronous = synchronous});
      CHECK(finish(to.probe(0, 1)).bytes == 0);
      CHECK(finish(to.recv(0, 1, null)).bytes == 0);
      finish(sent);
    }
    from.send(to.rank(), 2, borrow(layout{})).detach();
    CHECK(to.recv_new(0, 2).take().empty());
    request other = from.rank() != to.rank() ? from.allreduce(null, sum) : request{};
    CHECK(finish(to.allreduce(null, null, sum)).bytes == 0);
    finish(other);
  });
}

TEST_CASE("on every driver a synchronous send waits for its receive") {
  on_every_driver([](const group& from, const group& to) {
    request sent = from.send(to.rank(), 1, pattern(8), {.synchronous = true});
    finish(to.probe(0, 1));
    catch_up(to, from);
    CHECK_FALSE(sent.test());
    finish(to.recv_new(0, 1));
    finish(sent);
  });
}

TEST_CASE("on every driver a send that nobody receives can be cancelled or time out") {
  on_every_driver([](const group& from, const group& to) {
    for (const std::size_t size : {medium, large}) {
      auto cancelled = from.send(to.rank(), 1, pattern(size));
      finish(to.probe(0, 1));
      CHECK(cancelled.cancel());
      CHECK(failure_of(cancelled).code() == errc::cancelled);
      CHECK(same(cancelled.take(), pattern(size)));
      CHECK(failure_of(from.send(to.rank(), 1, pattern(size), {.deadline = 2ms})).code() ==
            errc::timed_out);
      const request next = from.send(to.rank(), 1, pattern(3));
      CHECK(to.recv_new(0, 1).take().size() == 3);
    }
  });
}

TEST_CASE("on every driver the result of a cancel says whether the message was delivered") {
  on_every_driver([](const group& from, const group& to) {
    for (std::uint64_t tag = 0; tag < 60; ++tag) {
      const std::size_t size = std::array{std::size_t{8}, medium, large / 5}.at(tag % 3);
      request sent = from.send(to.rank(), tag, pattern(size, tag));
      if (tag % 4 == 0)
        catch_up(from, to);
      auto received = to.recv_new(0, tag);
      if (sent.cancel())
        REQUIRE(received.cancel());
      else
        REQUIRE(same(received.take(), pattern(size, tag)));
    }
  });
}

TEST_SUITE_END();

} // namespace
} // namespace troupe::test
