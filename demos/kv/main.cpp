#include <cstdio>
#include <map>
#include <thread>
#include <vector>

#include "kv.hpp"

namespace {

constexpr const char* usage = R"(usage: troupe run --service -n 3 kv serve
       kv ADDRESS[,ADDRESS...] put KEY VALUE | get KEY | delete KEY | shards

A client exits with 1 if there is no such key, and with 2 if it gets no answer.
)";

bool is_command(const std::vector<std::string>& words) {
  const std::map<std::string, std::size_t> lengths{
      {"put", 4}, {"get", 3}, {"delete", 3}, {"shards", 2}};
  return words.size() >= 2 && lengths.contains(words[1]) && lengths.at(words[1]) == words.size();
}

/// Publishes the store under each new identity, and has each shard copy itself after each change.
/// SIGTERM ends it.
[[noreturn]] void serve(caf::actor_system& system, const troupe::node& node) {
  const troupe::cluster all{node};
  const caf::actor store = system.spawn(kv::store, &node);
  all.add_entity_type(kv::shard_type, [&](const troupe::activation& own) {
    return system.spawn(kv::shard, &node, own);
  });
  const caf::scoped_actor self{system};
  node.watch_state(caf::actor_cast<caf::actor>(self));
  troupe::peer published{};
  for (std::uint64_t copied_in = 0;;) {
    const troupe::cluster_state now = node.state();
    try {
      if (now.is_serving && published != now.self) {
        node.publish(store, kv::store_name(now.self));
        published = now.self;
      }
      if (now.is_serving && copied_in != now.view) {
        // Any request makes a shard bring its copies up to date.
        for (int each = 0; each < kv::shard_count; ++each)
          kv::ask<std::string>(*self, all.entity(kv::shard_type, std::to_string(each)),
                               caf::get_atom_v);
        if (std::exchange(copied_in, now.view) == 0)
          std::printf("serving at %s\n", node.address().c_str());
      }
      self->receive([](const troupe::cluster_state& /*news*/) {});
    } catch (const troupe::error&) {
      std::this_thread::sleep_for(std::chrono::milliseconds{20});
    }
  }
}

int run(const std::vector<std::string>& words) {
  const bool serves = words.size() == 1 && words[0] == "serve";
  if (!serves && !is_command(words)) {
    std::fputs(usage, stderr);
    return 2;
  }
  troupe::config config;
  caf::actor_system system{config};
  if (!serves)
    return kv::run_command(system, words[0], std::span{words}.subspan(1));
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  serve(system, troupe::node{system});
}

} // namespace

int main(int argc, char** argv) {
  try {
    return run({argv + 1, argv + argc});
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "kv: %s\n", failure.what());
    return 2;
  }
}
