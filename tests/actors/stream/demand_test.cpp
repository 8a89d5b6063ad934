// Streams in actors.

#include "tests/support/actor_nodes.hpp"
#include "tests/support/streams.hpp"

namespace troupe::test {
namespace {

stream actors_end(actor_job& ranks, bool writes) {
  const peer_map other{ranks[writes ? 1 : 0]->id()};
  return {
      *ranks[writes ? 0 : 1].node,
      "test",
      {.from = writes ? peer_map{} : other, .to = writes ? other : peer_map{}, .block_size = 64}};
}

/// Writes the numbers from `next` below `last`, and never blocks.
void produce_numbers(caf::event_based_actor* self, const stream& out, int next, int last) {
  while (next < last && out.try_append(next))
    ++next;
  const auto quit = [self](const caf::error& why) { self->quit(why); };
  if (next < last)
    out.room().then(
        self, [=] { produce_numbers(self, out, next, last); }, quit);
  else
    out.close().then(
        self, [] {}, quit);
}

TEST_CASE("an actor writes as there is room, and another gets the blocks that it demands") {
  actor_job ranks{2};
  ranks[0].system.spawn([out = actors_end(ranks, true)](caf::event_based_actor* self) {
    produce_numbers(self, out, 0, 2000);
  });
  const caf::actor boss{ranks[1].self};
  ranks[1].system.spawn([boss, in = actors_end(ranks, false)](caf::event_based_actor* self) {
    in.demand(self, 2);
    return caf::behavior{[=, total = std::make_shared<int>()](const block& next) {
      for (const int each : next.records<int>())
        *total += each;
      if (next)
        return in.demand(self);
      caf::anon_send(boss, *total);
      self->quit();
    }};
  });
  CHECK(ranks[1].receive<int>() == 1999 * 1000);
}

TEST_CASE("an append that would block an actor names the calls that do not") {
  actor_job ranks{2};
  const caf::actor boss{ranks[0].self};
  ranks[0].system.spawn([boss, out = actors_end(ranks, true)] {
    caf::anon_send(boss, std::string{thrown_by([&] {
                                       for (;;)
                                         out.append(1);
                                     }).what()});
  });
  CHECK_HAS(ranks[0].receive<std::string>(), "use try_append, and room().then");
  const stream in = actors_end(ranks, false);
}

TEST_CASE("an actor gets no more blocks than it has demanded, and one that has quit gets none") {
  actor_job ranks{2};
  const stream out = actors_end(ranks, true);
  const stream in = actors_end(ranks, false);
  const caf::actor gone = ranks[1].system.spawn(mirror);
  in.demand(gone, 5);
  caf::anon_send_exit(gone, caf::exit_reason::kill);
  ranks[1].self->wait_for(gone);
  in.demand(ranks[1].self, 1);
  put(out, 1, 11);
  put(out, 2);
  const auto first = ranks[1].receive<block>();
  CHECK(first.key == 11);
  CHECK(first.records<int>()[0] == 1);
  CHECK(next_number(in) == 2);

  const caf::actor echo = ranks.share(
      ranks[0].system.spawn([] { return caf::behavior{[](const block& same) { return same; }}; }),
      0, 1);
  const auto echoed = ranks[1].ask<block>(echo, first);
  CHECK((echoed.kind == block_kind::data && echoed.writer == first.writer &&
         same(echoed.data, first.data)));
}

TEST_CASE("to an actor a lost writer is a block, and then an error in place of the end") {
  actor_job ranks{2};
  const stream in = actors_end(ranks, false);
  in.demand(ranks[1].self, 5);
  ranks[0].system.spawn([out = actors_end(ranks, true)](caf::event_based_actor* self) {
    self->quit(caf::exit_reason::kill);
  });
  CHECK(ranks[1].receive<block>().kind == block_kind::writer_lost);
  const auto last = ranks[1].receive<caf::error>();
  CHECK(code_of(last) == errc::peer_lost);
  CHECK_HAS(describe(last), R"(the stream "test" has not ended cleanly: rank 0 has left)");
}

TEST_CASE("an actor's demand ends when its stream stops reading") {
  actor_job ranks{2};
  const stream in = actors_end(ranks, false);
  in.demand(ranks[1].self, 5);
  finish(in.close());
  CHECK(ranks[1].receive<block>().reason == "it has been closed");
  CHECK(thrown_by([&] { in.demand(ranks[1].self); }).code() == errc::closed);
}

} // namespace
} // namespace troupe::test
