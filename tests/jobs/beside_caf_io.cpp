// Rank 1 serves one actor over caf::io and over Troupe, and rank 0 uses both.

#include <cstdio>

#include <caf/all.hpp>
#include <caf/io/all.hpp>
#include <troupe/actors.hpp>

namespace {

caf::behavior measurer(caf::event_based_actor* self) {
  return {[](const troupe::buffer& bytes) { return std::uint64_t{bytes.size()}; },
          [=](caf::close_atom) { self->quit(); }};
}

void caf_main(caf::actor_system& system, const troupe::config& /*config*/) {
  const troupe::node node{system};
  std::uint16_t port = 0;
  if (node.world().rank() == 1) {
    const caf::actor shared = system.spawn(measurer);
    port = *system.middleman().publish(shared, 0, "127.0.0.1");
    node.publish(shared, "shared");
    node.world().send(0, 0, troupe::value(port)).wait();
    return;
  }
  node.world().recv(1, 0, troupe::value(port)).wait();
  const caf::actor old_way = *system.middleman().remote_actor("127.0.0.1", port);
  const caf::actor new_way = node.lookup(1, "shared");
  const caf::scoped_actor self{system};
  for (const caf::actor& way : {old_way, new_way, old_way})
    self->request(way, std::chrono::minutes{1}, troupe::buffer{std::string(10'000, 'x')})
        .receive([](std::uint64_t size) { std::printf("%lu\n", size); },
                 [](const caf::error& why) { std::puts(troupe::describe(why).c_str()); });
  std::puts(old_way == new_way ? "one actor" : "two actors");
  self->send(new_way, caf::close_atom_v);
}

} // namespace

CAF_MAIN(caf::io::middleman)
