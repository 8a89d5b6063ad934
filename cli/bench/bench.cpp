#include <troupe/troupe.hpp>

#include "cli/bench/report.hpp"

namespace troupe::cli {
namespace {

class troupe_pair {
public:
  using request = troupe::request;

  explicit troupe_pair(group world) : world_{std::move(world)}, other_{1 - world_.rank()} {}

  int rank() const { return world_.rank(); }

  request start_send(std::span<char> data, unsigned tag) { return world_.send(other_, tag, data); }
  request start_recv(std::span<char> data, unsigned tag) { return world_.recv(other_, tag, data); }
  static void wait_all(std::vector<request>& requests) { troupe::wait_all(requests); }

  void send(std::span<char> data) { start_send(data, 0).wait(); }
  void recv(std::span<char> data) { start_recv(data, 0).wait(); }
  void barrier() { world_.barrier().wait(); }

  void sum(const std::vector<double>& in, std::vector<double>& out) {
    world_.allreduce(in, out, troupe::sum).wait();
  }

  auto strided_exchange(std::span<double> from, std::span<double> to, std::size_t count,
                        std::size_t stride) {
    return [this, out = strided(from, {{count, stride}}), in = strided(to, {{count, stride}})] {
      request received = world_.recv(other_, 0, in);
      troupe::wait_all(world_.send(other_, 0, out), received);
    };
  }

private:
  group world_;
  int other_;
};

} // namespace

int bench(const bench_options& options) {
  const node self;
  const group world = self.world();
  if (!start_report(world, options))
    return 1;
  troupe_pair pair{world};
  workloads{pair, options.scale}.run(std::bind_front(report, options));
  return 0;
}

} // namespace troupe::cli
