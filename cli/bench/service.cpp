// `troupe bench --service`: a store that answers requests for a key with a record, as people run
// one. All actors are on CAF's own scheduler.

#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include <caf/all.hpp>
#include <troupe/actors.hpp>

#include "cli/bench/report.hpp"

namespace troupe::cli {

struct record {
  std::string name;
  std::vector<std::int32_t> scores;
  double weight = 0;
};

template <class Inspector>
auto inspect(Inspector& inspector, record& fields) {
  return detail::inspect_fields(inspector, fields, "record", std::pair{"name", &fields.name},
                                std::pair{"scores", &fields.scores},
                                std::pair{"weight", &fields.weight});
}

} // namespace troupe::cli

#ifdef CAF_VERSION_MAJOR
CAF_BEGIN_TYPE_ID_BLOCK(troupe_bench, first_custom_type_id)
CAF_ADD_TYPE_ID(troupe_bench, (troupe::cli::record))
CAF_ADD_TYPE_ID(troupe_bench, (std::vector<std::int32_t>))
CAF_END_TYPE_ID_BLOCK(troupe_bench)
#endif

namespace troupe::cli {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;
using microseconds = std::chrono::duration<double, std::micro>;

constexpr std::string_view record_key = "user:0123456789abcdef";
constexpr auto patience = 30s;

/// Both ranks are on one host, and so read the same clock.
std::int64_t time_stamp() {
  return clock::now().time_since_epoch().count();
}

double processor_time() {
  rusage used{};
  ::getrusage(RUSAGE_SELF, &used);
  return static_cast<double>(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1e6 +
         static_cast<double>(used.ru_utime.tv_usec + used.ru_stime.tv_usec);
}

double percentile(std::vector<double>& samples, std::size_t rank) {
  std::ranges::sort(samples);
  return samples.at(samples.size() * rank / 100);
}

/// A string asks for its record, and a bool for the processor time so far. An `int64_t` is the time
/// at which it was sent, and a double asks for the median delay of those. An `int32_t` ends it.
caf::behavior store(caf::event_based_actor* self) {
  const auto delays = std::make_shared<std::vector<double>>();
  return {[](const std::string& key) {
            return record{key, std::vector<std::int32_t>(32, 7), 1.5};
          },
          [](bool /*asked*/) { return processor_time(); },
          [delays](std::int64_t sent) {
            delays->push_back(microseconds{clock::duration{time_stamp() - sent}}.count());
          },
          [delays](double /*asked*/) {
            std::vector<double> all = std::exchange(*delays, {});
            return percentile(all, 50);
          },
          [self](std::int32_t /*end*/) { self->quit(); }};
}

/// Each request keeps it busy for 10 ms.
caf::behavior slow_worker() {
  return {[](bool asked) {
    for (const auto end = clock::now() + 10ms; clock::now() < end;) {
    }
    return asked;
  }};
}

void ask_store(caf::event_based_actor* self, const caf::actor& server, int left) {
  if (left > 0)
    self->request(server, patience, std::string{record_key}).then([=](const record& /*answer*/) {
      ask_store(self, server, left - 1);
    });
}

void keep_busy(caf::event_based_actor* self, const caf::actor& worker, clock::time_point end) {
  if (clock::now() < end)
    self->request(worker, patience, true).then([=](bool /*done*/) {
      keep_busy(self, worker, end);
    });
}

/// Sends the time every millisecond, by CAF's timer, until `end`.
caf::behavior ticker(caf::event_based_actor* self, const caf::actor& server,
                     clock::time_point end) {
  self->send(self, true);
  return {[=](bool tick) {
    self->send(server, time_stamp());
    if (clock::now() < end)
      self->delayed_send(self, 1ms, tick);
    else
      self->request(server, patience, tick).then([=](double /*answer*/) { self->quit(); });
  }};
}

class service_client {
public:
  service_client(const node& self, caf::actor_system& system, const reporter& say, int scale)
      : system_{system}, say_{say}, scale_{scale}, store_{self.lookup(1, "store", {deadline{}})},
        slow_{self.lookup(1, "slow", {deadline{}})} {}

  void run() {
    for (const std::size_t pause : {1000U, 10'000U, 20U, 100U, 300U, 3000U, 100'000U})
      at_steady_pace(pause);
    const int steps = std::max(1, 500 / scale_);
    say_({"blocking_caller", 1, median_batch([&] {
                                  for (int i = 0; i < steps; ++i)
                                    round_trip();
                                }) / steps,
          "us", "a round trip, without a pause"});
    many_callers();
    one_way();
    beside_slow();
    self_->send(store_, std::int32_t{});
  }

private:
  /// The end of a row that starts now.
  clock::time_point row_end() const { return clock::now() + clock::duration{1500ms} / scale_; }

  template <class Answer, class Question>
  Answer ask(Question question) {
    Answer answer{};
    self_->request(store_, patience, std::move(question))
        .receive([&](Answer& got) { answer = std::move(got); },
                 [](const caf::error& why) { throw std::runtime_error{describe(why)}; });
    return answer;
  }

  void round_trip() { ask<record>(std::string{record_key}); }

  std::vector<double> round_trips(std::chrono::microseconds pause, clock::time_point end) {
    std::vector<double> trips;
    do {
      std::this_thread::sleep_for(pause);
      const auto sent = clock::now();
      round_trip();
      trips.push_back(microseconds{clock::now() - sent}.count());
    } while (clock::now() < end);
    return trips;
  }

  void at_steady_pace(std::size_t pause) {
    const auto used = ask<double>(true);
    std::vector<double> trips = round_trips(std::chrono::microseconds{pause}, row_end());
    say_({"pause_median", pause, percentile(trips, 50), "us",
          "a round trip, after such a pause in us"});
    say_({"pause_p99", pause, percentile(trips, 99), "us", "the 99th percentile"});
    say_({"pause_server_cpu", pause, (ask<double>(true) - used) / static_cast<double>(trips.size()),
          "us", "the server's processor time for each"});
  }

  void many_callers() {
    constexpr std::size_t callers = 64;
    const int each = std::max(1, 300 / scale_);
    const double batch = median_batch([&] {
      std::vector<caf::actor> running(callers);
      for (caf::actor& caller : running)
        caller = system_.spawn(ask_store, store_, each);
      self_->wait_for(running);
    });
    say_({"many_callers", callers, static_cast<double>(callers) * each / batch, "M/s",
          "requests of so many actors"});
  }

  void one_way() {
    const auto end = row_end();
    do {
      std::this_thread::sleep_for(1ms);
      self_->send(store_, time_stamp());
    } while (clock::now() < end);
    say_({"one_way", 1000, ask<double>(0.0), "us", "from a thread's send to the handler"});
    self_->wait_for(system_.spawn(ticker, store_, row_end()));
    say_({"timer_driven", 1000, ask<double>(0.0), "us", "the same from an actor with a timer"});
  }

  void beside_slow() {
    const auto end = row_end();
    const caf::actor load = system_.spawn(keep_busy, slow_, end);
    std::vector<double> trips = round_trips(1ms, end);
    self_->wait_for(load);
    say_({"beside_slow", 1000, percentile(trips, 50), "us", "a round trip, beside 10 ms handlers"});
  }

  caf::actor_system& system_;
  const reporter& say_;
  int scale_;
  caf::actor store_;
  caf::actor slow_;
  caf::scoped_actor self_{system_};
};

} // namespace

int bench_service(const bench_options& options) {
#ifdef CAF_VERSION_MAJOR
  caf::init_global_meta_objects<caf::id_block::troupe_bench>();
  config settings;
#else
  config settings;
  settings.add_message_type<record>("record");
#endif
  caf::actor_system system{settings};
  const node self{system};
  return report(self.world(), options, [&](const reporter& say) {
    if (self.world().rank() == 0)
      return service_client{self, system, say, options.scale}.run();
    const caf::actor server = system.spawn(store);
    const caf::actor slow = system.spawn(slow_worker);
    self.publish(server, "store");
    self.publish(slow, "slow");
    const caf::scoped_actor waiter{system};
    waiter->wait_for(server);
    caf::anon_send_exit(slow, caf::exit_reason::user_shutdown);
  });
}

} // namespace troupe::cli
