#include "tests/simulation/workloads.hpp"
#include "tests/support/pattern.hpp"

namespace troupe::simulation {

void access_region(stage& run) {
  const int owner = run.any_rank();
  const std::size_t size = run.any_size();
  auto& memory = run.keep<bytes>(8 + size);
  const region_key key = run.keep<region>(run.nodes.world(owner).expose(memory)).key();
  auto& tickets = run.keep<std::set<std::uint64_t>>();
  for (int count = 0; count < 4; ++count)
    run.rules.later(spread, [=, &run, &tickets, rank = run.any_rank()] {
      run.rules.follow({"a fetch_add", rank, {rank, owner}},
                       run.nodes.world(rank).fetch_add(key, 0, 1), [&](atomic_request& done) {
                         run.rules.require(tickets.insert(done.take()).second,
                                           "two atomics saw one value");
                       });
    });
  run.rules.later(spread, [=, &run, &memory, rank = run.any_rank()] {
    const group world = run.nodes.world(rank);
    const judge::claim about{"a put, flush or get", rank, {rank, owner}};
    run.rules.follow(
        about, world.put(key, 8, test::pattern(size)), [=, &run, &memory](request& /*put*/) {
          run.rules.follow(about, world.flush(owner), [=, &run, &memory](request& /*flush*/) {
            run.rules.require(test::same(std::span{memory}.subspan(8), test::pattern(size)),
                              "a flushed put has not landed");
            run.rules.follow(
                about, world.get(key, 8, bytes(size)), [=, &run](owning_request<bytes>& done) {
                  run.rules.require(test::same(done.take(), test::pattern(size)), "a get is wrong");
                });
          });
        });
  });
}

void send_active(stage& run) {
  const int from = run.any_rank();
  const int to = run.any_rank();
  const auto& name = run.keep<std::string>(std::to_string(++run.serial));
  auto& next = run.keep<std::uint64_t>();
  run.nodes.world(to).on_active(name, [&, from, to](const active_message& message) {
    // A loss can fail a long message, and spare a short one behind it.
    const std::uint64_t due = std::exchange(next, message.tag + 1);
    run.rules.require(
        (message.tag == due || (message.tag > due && run.rules.is_excused({{}, to, {from, to}}))) &&
            test::same(message.data, test::pattern(message.bytes, message.tag)),
        "an active message is wrong, or out of order");
  });
  run.rules.later(spread, [=, &run, &name] {
    for (std::uint64_t tag = 0; tag < 4; ++tag)
      run.rules.follow(
          {"an active message", from, {from, to}},
          run.nodes.world(from).send_active(to, name, tag, test::pattern(run.any_size(), tag)));
  });
}

/// Every other byte of one rank's region goes to another's.
void copy_by_third(stage& run) {
  const std::vector ranks{run.any_rank(), run.any_rank(), run.any_rank()};
  const std::size_t size = 1 + run.any_size() / 4;
  auto& from = run.keep<bytes>(test::pattern(2 * size));
  auto& to = run.keep<bytes>(size);
  const view<std::byte> source{run.keep<region>(run.nodes.world(ranks[1]).expose(from)).key()};
  const view<std::byte> destination{run.keep<region>(run.nodes.world(ranks[2]).expose(to)).key()};
  run.rules.later(spread, [=, &run, &from, &to] {
    run.rules.follow({"a copy", ranks[0], ranks},
                     run.nodes.world(ranks[0]).copy(source.strided({{size, 2}}), destination),
                     [&, size](request& /*done*/) {
                       bytes expected(size);
                       const_layout{strided(from, {{size, 2}})}.gather(0, expected);
                       run.rules.require(to == expected, "a copy is wrong");
                     });
  });
}

} // namespace troupe::simulation
