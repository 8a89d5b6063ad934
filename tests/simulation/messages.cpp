#include <numeric>

#include <caf/all.hpp>
#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "tests/simulation/workloads.hpp"
#include "tests/support/pattern.hpp"

namespace troupe::simulation {
namespace {

using test::pattern;
using test::same;

/// What one writer has given a stream, and what the readers have got of it.
struct stream_account {
  std::uint64_t written = 0;
  std::set<std::uint64_t> read = {};
  std::map<int, std::uint64_t> next_at = {}; ///< By reader.
  bool has_closed = false;
};

struct pouring {
  std::vector<int> involved;
  std::map<peer, stream_account> accounts = {};
  std::size_t block_size = 0;
};

void read_on(stage& run, pouring& whole, int rank, const stream& in, int failures) {
  run.rules.follow(
      {"a stream's read", rank, whole.involved}, in.borrow(),
      [&run, &whole, rank, &in, failures](owning_request<block>& done) {
        const block next = done.take();
        if (!next)
          return run.rules.require(
              failures == 0 &&
                  std::ranges::all_of(whole.accounts,
                                      [](auto& each) { return each.second.has_closed; }),
              "a stream has ended cleanly without its writers");
        stream_account& its = whole.accounts.at(next.writer);
        run.rules.require(same(next.data, pattern(next.key * 997 % whole.block_size, next.key)),
                          "a block is wrong");
        run.rules.require(its.read.insert(next.key).second, "a block was read twice");
        run.rules.require(std::exchange(its.next_at[rank], next.key + 1) <= next.key,
                          "blocks are out of order");
        read_on(run, whole, rank, in, failures);
      },
      [&run, &whole, rank, &in, failures] {
        // A read fails once for each lost writer, and then once in place of the end.
        if (failures < 2)
          read_on(run, whole, rank, in, failures + 1);
      });
}

void write_all(stage& run, pouring& whole, int rank, const stream& out) {
  stream_account& its = whole.accounts.at(run.nodes[rank].id());
  const auto taken = std::make_shared<std::uint64_t>();
  for (const std::uint64_t count = run.time.below(12); its.written < count; ++its.written)
    run.rules.follow(
        {"a stream's write", rank, whole.involved},
        out.write(pattern(its.written * 997 % whole.block_size, its.written), {its.written}),
        [taken](request& /*done*/) { ++*taken; });
  its.has_closed = true;
  run.rules.follow({"a stream's close", rank, whole.involved}, out.close(),
                   [&run, &its, taken](request& /*done*/) {
                     // A read may have finished in the same round.
                     run.rules.later(1ms, [&run, &its, taken] {
                       run.rules.require(its.read.size() == *taken,
                                         "a stream has closed well, but has lost blocks");
                     });
                   });
}

} // namespace

std::vector<int> stage::everyone() const {
  std::vector<int> ranks(static_cast<std::size_t>(nodes.size()));
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

void send_in_order(stage& run) {
  const int from = run.any_rank();
  const int to = run.any_rank();
  const std::string scope = std::to_string(++run.serial);
  std::vector<std::size_t> sizes(1 + run.time.below(6));
  std::ranges::generate(sizes, [&] { return run.any_size(); });
  run.rules.later(spread, [=, &run] {
    for (std::uint64_t tag = 0; tag < sizes.size(); ++tag)
      run.rules.follow({"a send", from, {from, to}},
                       run.nodes.world(from).scope(scope).send(
                           to, tag, pattern(sizes[tag], tag), {.synchronous = run.time.one_in(5)}));
  });
  run.rules.later(spread, [=, &run] {
    for (std::uint64_t tag = 0; tag < sizes.size(); ++tag)
      run.rules.follow(
          {"a receive", to, {from, to}}, run.nodes.world(to).scope(scope).recv_new(from, any_tag),
          [=, &run](owning_request<bytes>& done) {
            run.rules.require(done.wait().tag == tag && same(done.take(), pattern(sizes[tag], tag)),
                              "a message is wrong, or out of order");
          });
  });
}

/// An empty message follows, so the receive finishes either way.
void cancel_send(stage& run) {
  const int from = run.any_rank();
  const int to = run.any_rank();
  const std::string scope = std::to_string(++run.serial);
  auto& decisions = run.keep<std::set<bool>>();
  const auto note = [&run, &decisions, from, to](bool was_delivered) {
    decisions.insert(was_delivered);
    run.rules.require(decisions.size() == 1 || run.rules.is_excused({{}, to, {from, to}}),
                      "the two ends differ on whether a late send was delivered");
  };
  run.rules.later(spread, [=, &run] {
    const group ranks = run.nodes.world(from).scope(scope);
    run.rules.follow(
        {"a send with a deadline", from, {from, to}, true},
        ranks.send(to, 1, pattern(run.any_size()),
                   {.deadline = run.time.up_to(spread), .synchronous = true}),
        [=](request& /*done*/) { note(true); },
        [=, &run] {
          note(false);
          run.rules.follow({"a send in its place", from, {from, to}}, ranks.send(to, 2, bytes{}));
        });
  });
  // A sender that has given up on a frozen receiver fails the receive that had matched.
  const auto receive = [=, &run](const std::function<void()>& otherwise) {
    run.rules.follow(
        {"a receive of a late send", to, {from, to}, bool{otherwise}},
        run.nodes.world(to).scope(scope).recv_new(from, any_tag),
        [=](request& done) { note(done.wait().tag == 1); }, otherwise);
  };
  run.rules.later(spread, [=] { receive([=] { receive({}); }); });
}

/// No request of the sender's is kept, and the receiver drops a few of its own first.
void drop_requests(stage& run) {
  const int from = run.any_rank();
  const int to = run.any_rank();
  const std::string scope = std::to_string(++run.serial);
  const std::array sizes{run.any_size(), run.any_size(), run.any_size()};
  for (int count = 0; count < 2; ++count)
    static_cast<void>(run.nodes.world(to).scope(scope).recv_new(from, any_tag));
  run.rules.later(spread, [=, &run] {
    request last;
    for (const std::size_t size : sizes)
      last = run.nodes.world(from).scope(scope).send(to, 0, pattern(size));
  });
  run.rules.later(spread, [=, &run] {
    for (const std::size_t size : sizes)
      run.rules.follow({"a receive of a dropped send", to, {from, to}},
                       run.nodes.world(to).scope(scope).recv_new(from, 0),
                       [=, &run](owning_request<bytes>& done) {
                         run.rules.require(same(done.take(), pattern(size)),
                                           "a dropped send is lost");
                       });
  });
}

void multicast(stage& run) {
  const int root = run.any_rank();
  const std::string scope = std::to_string(++run.serial);
  const std::size_t size = run.any_size();
  std::vector<int> recipients = run.everyone();
  std::erase_if(recipients, [&](int /*rank*/) { return run.time.one_in(4); });
  std::vector<int> involved = recipients;
  involved.push_back(root);
  run.rules.later(spread, [=, &run] {
    run.rules.follow(
        {"a multicast", root, involved},
        run.nodes.world(root).scope(scope).multicast(
            recipients, 0, pattern(size), {.tree = run.time.among({"flat", "binomial", "chain"})}));
  });
  for (const int rank : recipients)
    run.rules.later(spread, [=, &run] {
      run.rules.follow({"a multicast's receive", rank, involved},
                       run.nodes.world(rank).scope(scope).recv_new(root, 0),
                       [=, &run](owning_request<bytes>& done) {
                         run.rules.require(same(done.take(), pattern(size)),
                                           "a multicast is wrong");
                       });
    });
}

void pour_stream(stage& run) {
  const std::set writers{run.any_rank(), run.any_rank()};
  const std::set readers{run.any_rank(), run.any_rank()};
  auto& whole = run.keep<pouring>();
  whole.block_size = 1 + run.any_size();
  stream_options reading{.block_size = whole.block_size,
                         .reading = static_cast<balance>(run.time.below(5))};
  stream_options writing{.block_size = whole.block_size,
                         .writing = static_cast<balance>(run.time.below(5))};
  for (const int rank : writers) {
    reading.from += peer_map{run.nodes[rank].id()};
    whole.accounts[run.nodes[rank].id()];
  }
  for (const int rank : readers)
    writing.to += peer_map{run.nodes[rank].id()};
  std::ranges::set_union(writers, readers, std::back_inserter(whole.involved));
  const std::string name = std::to_string(++run.serial);
  for (const int rank : writers)
    run.rules.later(spread, [=, &run, &whole] {
      if (!run.nodes.is_closed(rank))
        write_all(run, whole, rank, run.keep<stream>(run.nodes[rank], name, writing));
    });
  for (const int rank : readers)
    run.rules.later(spread, [=, &run, &whole] {
      if (!run.nodes.is_closed(rank))
        read_on(run, whole, rank, run.keep<stream>(run.nodes[rank], name, reading), 0);
    });
}

/// Every request gets its answer, or an error.
void ask_actor(stage& run) {
  const int client = run.any_rank();
  const int server = run.any_rank();
  const std::string name = std::to_string(++run.serial);
  const judge::claim about{"a request to an actor", client, {client, server}};
  const caf::actor echo = run.nodes[server].spawn_pinned(
      []() -> caf::behavior { return {[](const std::string& text) { return text; }}; });
  run.rules.follow({"a publication", server, {server}},
                   run.nodes[server].start_publish(echo, name));
  const auto ask = [&run, about](caf::event_based_actor* self, const caf::actor& remote) {
    for (int count = 0; count < 3; ++count) {
      const std::string text(run.any_size(), static_cast<char>('a' + count));
      const auto open = std::make_shared<std::shared_ptr<void>>(run.rules.await(about.what));
      self->request(remote, caf::infinite, text)
          .then(
              [&run, text, open](const std::string& answer) {
                run.rules.require(answer == text, "an actor's answer is wrong");
                open->reset();
              },
              [&run, about, open](const caf::error& failure) {
                run.rules.require(run.rules.is_excused(about),
                                  "a request has failed: " + describe(failure));
                open->reset();
              });
    }
  };
  run.rules.later(spread, [=, &run] {
    run.rules.follow({"a lookup", client, {client, server}},
                     run.nodes[client].start_lookup(server, name, {deadline{}}),
                     [=, &run](owning_request<caf::actor>& done) {
                       if (!run.nodes.is_closed(client))
                         run.nodes[client].spawn_pinned(ask, done.take());
                     });
  });
}

} // namespace troupe::simulation
