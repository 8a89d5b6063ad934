// Tries a job's links as they are, and then each rail alone: within each host, and from each host
// to the next.

#include <sys/utsname.h>

#include <numeric>
#include <sstream>

#include <fmt/format.h>
#include <troupe/version.hpp>

#include "actors/api/inspection.hpp"
#include "cli/check/exercises.hpp"
#include "cli/check/verdict.hpp"
#include "cli/commands.hpp"
#include "cli/environment_settings.hpp"
#include "cli/host_survey.hpp"
#include "cli/pair_timing.hpp"

namespace troupe::cli {
namespace {

using namespace std::chrono_literals;

/// No rail is started after this, which leaves one that fails the time to do so.
constexpr auto time_for_rails = 40s;

/// `wanted` has short timeouts, so that a dead rail costs only seconds. The user's own values win.
setting_values settings_for_check(const protocols::settings& given, const setting_values& wanted) {
  setting_values chosen{{"log_level", "error"}};
  chosen.insert(wanted.begin(), wanted.end());
  std::erase_if(chosen, [&](const auto& each) { return given.origins.contains(each.first); });
  chosen.insert({{"profile", "none"}, {"gpu_aware", why_no_gpu().empty() ? "on" : "off"}});
  return chosen;
}

json describe_rank(int rank, const protocols::settings& settings) {
  utsname system{};
  ::uname(&system);
  protocols::settings as_declared = settings;
  as_declared.profile = "none";
  const host_survey host = survey_host(as_declared);
  json facts{{"rank", rank},
             {"host", system.nodename},
             {"kernel", system.release},
             {"gpu", why_no_gpu().empty() ? "present" : why_no_gpu()},
             {"rails", json::array()},
             {"unavailable", json::object()},
             {"settings", json::object()},
             {"advice", in_json(host.advised)},
             {"errors", json::array()}};
  for (const drivers::driver_set::rail& each : host.drivers.rails)
    facts["rails"].push_back(each.end.name);
  for (const protocols::link_plan::refusal& each : host.drivers.unavailable)
    facts["unavailable"][each.name] = each.why;
  for (const protocols::setting& each : protocols::setting_table())
    if (settings.origins.contains(each.name))
      facts["settings"][std::string{each.name}] = each.values.show(settings);
  return facts;
}

class site_check {
public:
  /// Returns the report at rank 0, and at a rank that cannot reach it.
  std::optional<json> run() {
    try {
      const group host = world_.split_by_host({.deadline = 30s}).take();
      std::vector<int> has_gpu{why_no_gpu().empty() ? 1 : 0};
      if (world_.allreduce(std::move(has_gpu), min).take().front() != 0)
        gpu_rank_ = host.rank();
      try_own_links();
      for (const int partner : partners(host))
        try_rails_to(partner);
      return collect();
    } catch (const std::runtime_error& failure) {
      own_["errors"].push_back(failure.what());
      return own_report();
    }
  }

private:
  void try_own_links() const {
    const group ring = world_.scope("ring");
    for (const test_memory& each : allocate_each_kind(self_, gpu_rank_)) {
      try {
        verify_messages(ring, each.bytes);
        verify_sum(ring, each.bytes);
      } catch (const std::runtime_error& failure) {
        throw std::runtime_error{fmt::format("in {} memory: {}", each.kind, failure.what())};
      }
    }
  }

  /// The ranks with which this one tries its rails, in an order in which no rank waits for more
  /// than two other pairs.
  std::vector<int> partners(const group& host) const {
    std::vector<int> firsts(static_cast<std::size_t>(world_.size()));
    std::vector<int> neighbours(static_cast<std::size_t>(host.size()));
    const std::vector own{host.rank() == 0 ? world_.rank() : -1};
    world_.allgather(own, firsts).wait();
    host.allgather(std::vector{world_.rank()}, neighbours).wait();
    std::erase(firsts, -1);
    std::vector<int> found;
    if (host.rank() < 2 && host.size() > 1)
      found.push_back(neighbours[host.rank() == 0 ? 1 : 0]);
    const std::size_t hosts = firsts.size();
    const auto place =
        static_cast<std::size_t>(std::ranges::find(firsts, world_.rank()) - firsts.begin());
    if (place == hosts)
      return found;
    for (const std::size_t other :
         place % 2 == 0 ? std::array{place + 1, place - 1} : std::array{place - 1, place + 1})
      if (other < hosts)
        found.push_back(firsts[other]);
    return found;
  }

  /// Both ranks get whichever of their texts is not empty; the lower rank's, if neither is.
  std::string agree_with(int partner, const std::string& mine) const {
    const request sent = world_.send(partner, 1, mine);
    const std::string theirs = world_.recv_new<std::string>(partner, 1).take();
    return theirs.empty() || (!mine.empty() && world_.rank() < partner) ? mine : theirs;
  }

  void try_rails_to(int partner) {
    const protocols::link_plan plan = actors::inspect(self_, partner);
    const auto entry_for = [&](const std::string& name) {
      return json{
          {"from", world_.rank()}, {"to", partner}, {"name", name}, {"memories", json::array()}};
    };
    // Both ends report these, since only its own end knows of a NIC that cannot be opened.
    for (const protocols::link_plan::refusal& each : plan.passed_over)
      if (each.has_failed)
        rails_.emplace_back(entry_for(each.name))["error"] = each.why;
    note_unused_nics(plan, partner);
    json tried = json::array();
    for (const std::string& name : plan.alternatives) {
      json& entry = tried.emplace_back(entry_for(name));
      if (!agree_with(partner, std::chrono::steady_clock::now() > end_ ? "late" : "").empty())
        continue;
      if (const std::string why = agree_with(partner, try_rail(name, partner, entry)); !why.empty())
        entry["error"] = why;
    }
    if (world_.rank() < partner)
      rails_.insert(rails_.end(), tried.begin(), tried.end());
  }

  /// NICs that work may still meet none of the peer's, as in separate partitions or subnets.
  void note_unused_nics(const protocols::link_plan& plan, int partner) {
    if (protocols::driver_of(plan.rails.front().joint.name) != "tcp")
      return;
    for (const protocols::link_plan::refusal& each : plan.passed_over)
      if (const std::string_view driver = protocols::driver_of(each.name);
          (driver == "verbs" || driver == "ofi") && !each.has_failed &&
          own_.at("rails").get<std::set<std::string>>().contains(each.name) &&
          std::ranges::count(plan.alternatives, each.name) == 0)
        own_["advice"].push_back(
            {{"finding", fmt::format("the link to rank {} takes TCP and not {}, since {}", partner,
                                     each.name, each.why)},
             {"remedy", "put both hosts' NICs on one fabric, and give both the same drivers, "
                        "ibv_pkey and ibv_gid_idx"}});
  }

  /// Returns why the rail has failed, or an empty text.
  std::string try_rail(const std::string& name, int partner, json& entry) const {
    std::string stage;
    try {
      setting_values only = settings_for_check(
          settings_,
          {{"connect_timeout", "3s"}, {"failure_timeout", "5s"}, {"close_timeout", "2s"}});
      only["drivers"] = name;
      const node alone{{.settings = only, .job = exchange_with(world_, partner)}};
      const group pair = alone.world();
      const rail_traits declared =
          actors::inspect(alone, 1 - pair.rank()).rails.front().joint.traits;
      entry["declared"] = {{"latency", declared.latency.count()},
                           {"bandwidth", declared.bandwidth}};
      for (const test_memory& each : allocate_each_kind(alone, gpu_rank_)) {
        stage = fmt::format("in {} memory: ", each.kind);
        verify_messages(pair, each.bytes);
        verify_accesses(pair, each.bytes);
        const protocols::measurement found = measure(pair, each.bytes, 100ms);
        entry["memories"].push_back({{"kind", each.kind},
                                     {"latency", found.latency.count()},
                                     {"bandwidth", found.bandwidth}});
      }
      return {};
    } catch (const std::runtime_error& failure) {
      return stage + failure.what();
    }
  }

  json own_report() const { return {{"ranks", json::array({own_})}, {"rails", rails_}}; }

  std::optional<json> collect() {
    json report = own_report();
    const std::string text = text_of(report);
    std::vector<std::int64_t> sizes(static_cast<std::size_t>(world_.size()));
    world_.allgather(std::vector<std::int64_t>{std::ssize(text)}, sizes).wait();
    std::string all(
        world_.rank() == 0 ? static_cast<std::size_t>(std::reduce(sizes.begin(), sizes.end())) : 0,
        ' ');
    world_.gatherv(0, text, all, sizes).wait();
    if (world_.rank() != 0)
      return std::nullopt;
    std::istringstream parts{all.substr(text.size())};
    for (int rank = 1; rank < world_.size(); ++rank) {
      json part;
      parts >> part;
      for (const char* const list : {"ranks", "rails"})
        report[list].insert(report[list].end(), part[list].begin(), part[list].end());
    }
    return report;
  }

  std::chrono::steady_clock::time_point end_ = std::chrono::steady_clock::now() + time_for_rails;
  protocols::settings settings_ = rank_settings();
  node self_{{.settings = settings_for_check(
                  settings_, {{"probe_timeout", "2s"}, {"connect_timeout", "10s"}})}};
  group world_ = self_.world();
  std::optional<int> gpu_rank_; ///< On its host, if all ranks have a GPU.
  json own_ = describe_rank(world_.rank(), settings_);
  json rails_ = json::array();
};

} // namespace

int check(const check_options& options) {
  std::optional<json> found = site_check{}.run();
  if (!found)
    return 0;
  json report{{"version", TROUPE_VERSION}, {"verdict", ""}};
  report.update(*found);
  judge(report);
  options.json ? print_json(report) : fmt::print("{}", describe_report(report));
  return report.at("verdict") == "failed" ? 1 : 0;
}

} // namespace troupe::cli
