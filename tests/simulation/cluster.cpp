#include "tests/simulation/cluster.hpp"

#include <absl/cleanup/cleanup.h>
#include <troupe/actors.hpp>

#include "actors/api/engine.hpp"
#include "tests/simulation/wire_driver.hpp"

namespace troupe::simulation {
namespace {

using protocols::lane_key;
using protocols::loss;

/// Only pinned actors run, so a few systems serve every run. Nodes that share one are one to CAF.
caf::actor_system& system_for(int rank) {
  struct host {
    config settings;
    caf::actor_system system{(actors::seam::make_minimal(settings), settings)};
  };
  static auto* const hosts = new std::map<int, host>;
  return (*hosts)[rank % 8].system;
}

thread_local std::uint64_t* failing_here = nullptr;

} // namespace

class cluster::control final : public drivers::control_plane {
public:
  control(cluster& nodes, int rank) noexcept : nodes_{nodes}, rank_{rank} {}

private:
  void start() override {}
  void stop() noexcept override {}
  void share() override {}
  void begin_leaving() override {}
  void meet(const drivers::member_record& /*member*/,
            std::optional<drivers::ip_endpoint> /*reached_at*/) override {
    std::abort();
  }
  drivers::rank_record open_to_other_jobs(bool /*is_on_network*/,
                                          const protocols::settings& /*settings*/) override {
    std::abort();
  }
  void meet_rank(const drivers::rank_record& /*rank*/) override { std::abort(); }
  void spawn(std::span<const drivers::descriptor> /*request_and_pipe*/) override { std::abort(); }
  void dismiss(peer /*member*/, protocols::loss /*why*/) override { std::abort(); }
  peer visit(const drivers::server_record& /*server*/, drivers::keyring /*keys*/) override {
    std::abort();
  }
  void make_socket(peer /*id*/, socket_order /*order*/) override { std::abort(); }
  bool is_restricted(peer /*id*/) const override { return false; }
  void abort(int /*code*/) noexcept override { std::abort(); }
  void forget(peer /*id*/) override {}
  void knock(peer /*id*/, lane_key /*lane*/) override {}
  bool shares_host(peer id) const override { return nodes_.members_.contains(id); }
  bool leads(peer id) const override { return rank_ < nodes_.members_.rank_of(id); }

  /// The engine calls only peers that are not in the job, so each call fails.
  void call(peer id) override {
    nodes_.time_.after(1us, [&own = nodes_.session_of(rank_), id] {
      own.report(id, loss{loss::kind::vanished, "was never known here"});
    });
  }

  void introduce(peer id, drivers::endpoint_address mine) override {
    const int to = nodes_.members_.rank_of(id);
    nodes_.tell(rank_, to,
                [&nodes = nodes_, from = rank_, to,
                 endpoint = std::make_shared<drivers::endpoint_address>(std::move(mine))] {
                  nodes.session_of(to).callers.insert(from);
                  if (nodes.session_of(to).has_left || nodes.parted_.contains({to, from}))
                    nodes.tell(to, from, [&nodes, from, to] {
                      nodes.report(from, to, loss{loss::kind::left, "has ended"});
                    });
                  else
                    nodes.report(to, from, std::move(*endpoint));
                });
  }

  void confirm(peer id, lane_key lane) override {
    send(nodes_.members_.rank_of(id), confirmed{lane});
  }

  void suspect(peer id, std::string complaint, std::optional<lane_key> /*lane*/) override {
    nodes_.time_.after(200ms, [&nodes = nodes_, this, id, complaint] {
      const int other = nodes.members_.rank_of(id);
      if (!nodes.members_.contains(id) || nodes.parted_.contains({rank_, other}))
        return;
      hang_up(id, lane_key::main, complaint);
      nodes.report(rank_, other, loss{loss::kind::vanished, "cannot be reached: " + complaint});
    });
  }

  void hang_up(peer id, lane_key /*lane*/, const std::optional<std::string>& complaint) override {
    const int to = nodes_.members_.rank_of(id);
    if (nodes_.members_.contains(id) && to != rank_ && nodes_.parted_.emplace(rank_, to).second)
      send(to, complaint ? loss{loss::kind::vanished, "has refused the link: " + *complaint}
                         : loss{loss::kind::left, "has closed its node"});
  }

  void leave() override {
    nodes_.session_of(rank_).has_left = true;
    for (const int each : nodes_.session_of(rank_).callers)
      hang_up(nodes_.members_.peer_of(each), lane_key::main, std::nullopt);
  }

  template <class News>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it is kept.
  void send(int to, News what) {
    nodes_.tell(rank_, to, [&nodes = nodes_, from = rank_, to, what] {
      if (!nodes.parted_.contains({to, from}))
        nodes.report(to, from, what);
    });
  }

  cluster& nodes_;
  int rank_;
};

cluster::cluster(timeline& time, int size, std::vector<rail_manners> rails,
                 const setting_values& settings)
    : time_{time}, members_{peer{1 << 20}, size}, rails_{std::move(rails)},
      sessions_(static_cast<std::size_t>(size)) {
  for (int rank = 0; job_session & each : sessions_) {
    node_options options{settings};
    options.settings.insert({{"drivers", "wire"}, {"profile", "none"}});
    for (std::size_t rail = 0; rail < rails_.size(); ++rail)
      options.drivers["wire:" + std::to_string(rail)] = [&, rail] {
        auto made = std::make_unique<wire_driver>(*this, rank, rail);
        each.drivers.push_back(made.get());
        return made;
      };
    drivers::job_session place{
        .pass = {protocols::wire_version, rank, size, size, members_.first, {}},
        .programs = {drivers::own_label("simulation", 0, size)}};
    each.handle = detail::access::make_node(detail::engine::start(
        &system_for(rank), options, std::move(place), [&](drivers::control_plane::reporter report) {
          each.report = std::move(report);
          return std::make_shared<control>(*this, rank);
        }));
    ++rank;
  }
}

cluster::~cluster() {
  for (job_session& each : sessions_)
    detail::access::engine_of(*each.handle)->stop();
}

bool cluster::is_cut(int one, int other) const {
  return is_dead(one) || is_dead(other) || side_.contains(one) != side_.contains(other);
}

void cluster::tell(int from, int to, const std::function<void()>& arrival) {
  time_.in_order(last_told_[{from, to}], 5us + time_.up_to(300us), [=, this] {
    if (!is_cut(from, to))
      arrival();
  });
}

void cluster::report(int to, int about, drivers::control_plane::news what) {
  if (time_.now() < session_of(to).thaws)
    return time_.at(session_of(to).thaws,
                    [=, this, kept = std::make_shared<decltype(what)>(std::move(what))] {
                      report(to, about, std::move(*kept));
                    });
  if (std::holds_alternative<loss>(what))
    parted_.emplace(to, about);
  if (!session_of(to).has_left)
    wake(to).report(members_.peer_of(about), std::move(what));
}

bool cluster::fails_allocation() noexcept {
  if (failing_here == nullptr || *failing_here == 0 || actors::lane::served() == nullptr)
    return false;
  --*failing_here;
  return true;
}

void cluster::poll_awake() {
  failing_here = &failing_allocations_;
  const absl::Cleanup afterwards = [] { failing_here = nullptr; };
  while (!awake_.empty())
    for (const job_session& each = session_of(awake_.extract(awake_.begin()).value());
         detail::access::engine_of(*each.handle)->progress().serve_once();) {
    }
}

/// Deadlines and the watchdog's timers are seen at the next round, in which every node polls.
bool cluster::run(const std::function<bool()>& done, duration patience) {
  for (const moment limit = time_.now() + patience; time_.now() < limit;) {
    for (int rank = 0; rank < size(); ++rank)
      wake(rank);
    const moment round = time_.now() + std::clamp<duration>(time_.elapsed() / 8, 500us, 50ms);
    do
      poll_awake();
    while (time_.step(round));
    if (done())
      return true;
  }
  return false;
}

/// The engine runs on, cut off from all, so that it can be taken down at the end.
void cluster::kill(int rank, loss::kind how, duration delay) {
  session_of(rank).is_dead = true;
  for (int other = 0; other < size(); ++other)
    if (other != rank)
      time_.after(time_.up_to(delay), [=, this] {
        report(other, rank, loss{how, "has died"});
        report(rank, other, loss{loss::kind::crashed, "is out of reach of the dead"});
      });
}

void cluster::partition(const std::set<int>& side, duration delay) {
  if (!side_.empty())
    return;
  side_ = side;
  for (int one = 0; one < size(); ++one)
    for (int other = 0; other < size(); ++other)
      if (side.contains(one) != side.contains(other))
        time_.after(delay + time_.up_to(delay), [=, this] {
          report(one, other, loss{loss::kind::crashed, "has not answered"});
        });
}

void cluster::freeze(int rank, duration pause, bool is_given_up) {
  job_session& its = session_of(rank);
  its.thaws = std::max(its.thaws, time_.now() + pause);
  time_.at(its.thaws, [=, this] { wake(rank); });
  for (int other = 0; is_given_up && other < size(); ++other) {
    if (other == rank)
      continue;
    time_.after(time_.up_to(pause), [=, this] {
      report(other, rank, loss{loss::kind::crashed, "has not answered"});
      report(rank, other, loss{loss::kind::vanished, "has refused the link"});
    });
  }
}

void cluster::break_link(int one, int other) {
  session_of(one).drivers.front()->add_event(other, driver_event::type::failed, track_kind::small);
}

void cluster::break_driver(int rank, std::size_t rail) {
  wake(rank).drivers.at(rail % rails_.size())->break_down();
}

void cluster::close(int rank) {
  if (job_session& its = wake(rank); !its.closing)
    its.closing = its.handle->start_close(30s);
}

std::vector<int> cluster::close_all(duration patience) {
  for (int rank = 0; rank < size(); ++rank)
    time_.after(time_.up_to(1ms), [this, rank] { close(rank); });
  std::vector<int> open;
  run(
      [&] {
        open.clear();
        for (int rank = 0; rank < size(); ++rank)
          if (!is_closed(rank) || !session_of(rank).closing->test())
            open.push_back(rank);
        return open.empty();
      },
      patience);
  return open;
}

} // namespace troupe::simulation
