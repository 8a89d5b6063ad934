// Searches an undirected graph breadth first, and prints how many vertices each level has:
//
//   troupe run -n 4 build/demos/bfs EDGES SOURCE
//
// Each vertex belongs to one rank. Rank 0 reads EDGES and hands out the edges; then, level by
// level, each rank tells the owners of its frontier's neighbours. Both go as active messages.

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <string>
#include <unordered_map>
#include <vector>

#include <troupe/troupe.hpp>

#include "edge_list.hpp"

namespace bfs {
namespace {

/// Carries records to the ranks that own them, in batches and in rounds.
template <class Record>
class exchange {
public:
  exchange(const troupe::node& node, troupe::handler_name name)
      : world_{node.world()}, name_{name}, arrivals_{node.main_lane(), {{"cq_type", "lcrq"}}},
        batches_(static_cast<std::size_t>(world_.size())), sent_(batches_.size()) {
    world_.on_active(name_, arrivals_);
    world_.barrier().wait();
  }

  void send(vertex about, const Record& record) {
    // Mixed first, since real ids are often multiples of something.
    const std::size_t owner = (about * 0x9e37'79b9'7f4a'7c15 >> 32) % batches_.size();
    batches_[owner].push_back(record);
    if (batches_[owner].size() * sizeof(Record) >= batch_bytes)
      send_batch(owner);
  }

  /// Passes each record of this round to `take`. It is collective.
  template <class Take>
  void end_round(Take take) {
    for (std::size_t owner = 0; owner < batches_.size(); ++owner)
      if (!batches_[owner].empty())
        send_batch(owner);
    world_.allreduce(sent_, troupe::sum).wait();
    for (auto left = sent_[static_cast<std::size_t>(world_.rank())]; left != 0; --left) {
      const troupe::buffer batch = arrivals_.pop().data;
      for (std::size_t at = 0; at < batch.size(); at += sizeof(Record)) {
        Record record{};
        std::memcpy(&record, batch.data() + at, sizeof record);
        take(record);
      }
    }
    sent_.assign(sent_.size(), 0);
  }

private:
  static constexpr std::size_t batch_bytes = 8192;

  void send_batch(std::size_t owner) {
    world_.send_active(static_cast<int>(owner), name_, 0, batches_[owner]).wait();
    batches_[owner].clear();
    ++sent_[owner];
  }

  troupe::group world_;
  troupe::handler_name name_;
  troupe::completion_queue arrivals_;
  std::vector<std::vector<Record>> batches_;
  std::vector<std::uint64_t> sent_;
};

struct edge {
  vertex from;
  vertex to;
};

/// The neighbours of this rank's vertices that have yet to be reached.
using graph = std::unordered_map<vertex, std::vector<vertex>>;

graph load(const troupe::node& node, const std::string& path) {
  exchange<edge> edges{node, "edge"};
  if (node.world().rank() == 0) {
    read_edges(path, [&](vertex one, vertex other) {
      edges.send(one, {one, other});
      edges.send(other, {other, one});
    });
  }
  graph mine;
  edges.end_round([&](const edge& each) { mine[each.from].push_back(each.to); });
  return mine;
}

/// Returns the size of each level.
std::vector<std::uint64_t> search(const troupe::node& node, graph unreached, vertex source) {
  const troupe::group world = node.world();
  exchange<vertex> visits{node, "visit"};
  if (world.rank() == 0)
    visits.send(source, source);
  for (std::vector<std::uint64_t> levels;;) {
    std::vector<std::vector<vertex>> frontier;
    visits.end_round([&](vertex reached) {
      if (auto found = unreached.extract(reached))
        frontier.push_back(std::move(found.mapped()));
    });
    // This also keeps the next round's messages from a rank that is still in this one.
    const std::uint64_t count =
        world.allreduce(std::vector{frontier.size()}, troupe::sum).take()[0];
    if (count == 0)
      return levels;
    levels.push_back(count);
    for (const std::vector<vertex>& neighbours : frontier)
      for (const vertex each : neighbours)
        visits.send(each, each);
  }
}

int run(const troupe::node& node, const std::vector<std::string>& arguments) {
  const bool first = node.world().rank() == 0;
  const auto source = arguments.size() == 2 ? parse<vertex>(arguments[1]) : std::nullopt;
  if (!source) {
    if (first)
      std::fputs("usage: troupe run -n N bfs EDGES SOURCE\nSOURCE is a vertex's number\n", stderr);
    return first ? 2 : 0;
  }
  const std::vector<std::uint64_t> levels = search(node, load(node, arguments[0]), *source);
  if (first && levels.empty())
    throw std::runtime_error{arguments[0] + " has no vertex " + arguments[1]};
  for (std::size_t depth = 0; first && depth < levels.size(); ++depth)
    std::printf("%zu %" PRIu64 "\n", depth, levels[depth]);
  return 0;
}

} // namespace
} // namespace bfs

int main(int argc, char** argv) {
  std::optional<troupe::node> node;
  try {
    return bfs::run(node.emplace(), {argv + 1, argv + argc});
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "bfs: %s\n", failure.what());
    if (node)
      node->abort(1);
    return 1;
  }
}
