#include <cstdio>
#include <map>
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

int run(const std::vector<std::string>& words) {
  const bool serves = words.size() == 1 && words[0] == "serve";
  if (!serves && !is_command(words)) {
    std::fputs(usage, stderr);
    return 2;
  }
  troupe::config config;
  config.add_actor_type(kv::shard_type, kv::shard);
  caf::actor_system system{config};
  if (!serves) {
    const troupe::node client{system, {.settings = {{"listen", "auto"}, {"join", "auto"}}}};
    return kv::run_command(system, client, words[0], std::span{words}.subspan(1));
  }
  const auto node = std::make_shared<troupe::node>(system);
  if (node->address().empty())
    throw std::runtime_error{"set TROUPE_LISTEN or TROUPE_JOIN, or use troupe run --service"};
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::printf("serving at %s\n", node->address().c_str());
  kv::serve(system, node);
  return 0;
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
