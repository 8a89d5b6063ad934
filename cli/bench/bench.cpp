#include <troupe/troupe.hpp>

#include "cli/bench/lanes.hpp"
#include "cli/bench/report.hpp"
#include "cli/bench/streams.hpp"
#include "cli/bench/workloads.hpp"

namespace troupe::cli {
namespace {

class troupe_ranks {
public:
  explicit troupe_ranks(group all) : all_{std::move(all)} {}

  int rank() const { return all_.rank(); }
  int size() const { return all_.size(); }
  void barrier() const { all_.barrier().wait(); }

  using values = std::span<double>;
  void broadcast(int root, values data) const { all_.broadcast(root, data).wait(); }
  void scatter(int root, values in, values out) const { all_.scatter(root, in, out).wait(); }
  void gather(int root, values in, values out) const { all_.gather(root, in, out).wait(); }
  void allgather(values in, values out) const { all_.allgather(in, out).wait(); }
  void alltoall(values in, values out) const { all_.alltoall(in, out).wait(); }
  void reduce(int root, values in, values out) const { all_.reduce(root, in, out, sum).wait(); }
  void allreduce(values in, values out) const { all_.allreduce(in, out, sum).wait(); }
  void reduce_scatter(values in, values out) const { all_.reduce_scatter(in, out, sum).wait(); }
  void scan(values in, values out) const { all_.scan(in, out, sum).wait(); }

private:
  group all_;
};

class troupe_pair : public troupe_ranks {
public:
  using request = troupe::request;

  explicit troupe_pair(const node& self)
      : troupe_ranks{self.world()}, world_{self.world()}, other_{1 - world_.rank()},
        lane_{self.main_lane()}, word_{self.allocate<std::uint64_t>(1)},
        region_{world_.expose(word_)}, on_lanes_{world_.on(lane{self, "first"}),
                                                 world_.on(lane{self, "second"})} {
    const region_key mine = region_.key();
    troupe::wait_all(world_.recv(other_, 0, value(theirs_)), world_.send(other_, 0, value(mine)));
  }

  request start_send(std::span<char> data, unsigned tag) { return world_.send(other_, tag, data); }
  request start_recv(std::span<char> data, unsigned tag) { return world_.recv(other_, tag, data); }
  static void wait_all(std::vector<request>& requests) { troupe::wait_all(requests); }

  void send(std::span<char> data) { start_send(data, 0).wait(); }
  void recv(std::span<char> data) { start_recv(data, 0).wait(); }

  auto strided_exchange(std::span<double> from, std::span<double> to, std::size_t count,
                        std::size_t stride) {
    return [this, out = strided(from, {{count, stride}}), in = strided(to, {{count, stride}})] {
      request received = world_.recv(other_, 0, in);
      troupe::wait_all(world_.send(other_, 0, out), received);
    };
  }

  template <class Handler>
  void on_active(Handler handle) {
    world_.on_active(ping, [handle](const active_message& message) { handle(message.data); });
  }

  /// A handler cannot wait. The payload lasts until the answer has come.
  void send_active(std::span<char> data) {
    world_.send_active(other_, ping, 0, borrow(data)).detach();
  }

  void handle_until(const std::function<bool()>& done) { lane_.progress_until(done); }

  void put(const std::uint64_t& word) {
    world_.put(theirs_, 0, std::span{&word, 1}).wait();
    world_.flush(other_).wait();
  }

  void get(std::uint64_t& word) {
    world_.get(theirs_, 0, std::span{&word, 1}).wait();
    world_.flush(other_).wait();
  }

  std::uint64_t fetch_add(std::uint64_t amount) {
    return world_.fetch_add(theirs_, 0, amount).take();
  }

  static bool has_threads() { return true; }
  void sleep_in_barrier() { barrier(); }

  request start_send_to_self(std::size_t thread, std::span<char> data) const {
    return on_lanes_[thread].send(1 - other_, 1, data);
  }

  request start_recv_from_self(std::size_t thread, std::span<char> data) const {
    return on_lanes_[thread].recv(1 - other_, 1, data);
  }

private:
  static constexpr handler_name ping{"ping"};

  group world_;
  int other_;
  lane lane_;
  shared_array<std::uint64_t> word_;
  region region_;
  region_key theirs_;
  std::array<group, 2> on_lanes_;
};

class troupe_lanes : public troupe_ranks {
public:
  using request = troupe::request;

  explicit troupe_lanes(const node& self) : troupe_ranks{self.world()}, other_{1 - rank()} {
    for (std::size_t thread = 0; thread < most_bench_lanes; ++thread)
      on_lanes_.push_back(self.world().on(lane{self, std::to_string(thread)}));
  }

  request start_send(std::size_t thread, std::span<char> data) const {
    return on_lanes_[thread].send(other_, 1, data);
  }

  request start_recv(std::size_t thread, std::span<char> data) const {
    return on_lanes_[thread].recv(other_, 1, data);
  }

  static void wait_all(std::vector<request>& requests) { troupe::wait_all(requests); }

private:
  int other_;
  std::vector<group> on_lanes_;
};

} // namespace

int bench(const bench_options& options) {
  const node self;
  const group world = self.world();
  return report(world, options, [&](const reporter& say) {
    if (options.collectives) {
      troupe_ranks ranks{world};
      return collective_workloads{ranks, options.scale}.run_all(say);
    }
    if (options.lanes) {
      troupe_lanes lanes{self};
      return lane_workloads{lanes, options.scale}.run(say);
    }
    troupe_pair pair{self};
    workloads between{pair, options.scale};
    if (options.streams) {
      say(between.bandwidth());
      measure_streams(self, say, options.scale);
    } else {
      options.sweep ? between.sweep(say) : between.run(say);
    }
  });
}

} // namespace troupe::cli
