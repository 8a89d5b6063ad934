#include "cli/check/verdict.hpp"

#include <algorithm>
#include <map>

#include "cli/figures.hpp"
#include "protocols/link_plan.hpp"
#include "protocols/rank_text.hpp"

namespace troupe::cli {
namespace {

/// Declared figures are those of a link at its best, so only a large gap means anything.
constexpr std::uint64_t tolerated_factor = 4;

std::string name_of(const json& rail) {
  return fmt::format("{} between ranks {} and {}", rail.at("name").get<std::string>(),
                     rail.at("from").get<int>(), rail.at("to").get<int>());
}

std::string remedy_for_failure(std::string_view rail) {
  const std::string_view driver = protocols::driver_of(rail);
  if (driver == "verbs")
    return "see that both ports are on one fabric and have a subnet manager or an address, and "
           "that their MTUs, ibv_gid_idx and ibv_pkey agree; or leave it out with TROUPE_INTERFACE";
  if (driver == "ofi")
    return "run again with FI_LOG_LEVEL=warn, which has the provider say why; or leave it out with "
           "TROUPE_INTERFACE";
  return "run again with TROUPE_LOG_LEVEL=debug, and report it with the output of --json";
}

std::string remedy_for_slowness(std::string_view rail) {
  std::string common = "give each rank a core of its own on a quiet host";
  if (protocols::driver_of(rail) == "shm")
    return common;
  return common + ", and look at the link's speed and its PCI slot; if the figures are right, save "
                  "them with troupe calibrate";
}

/// Findings in the order in which they came. One that several ranks share stands once.
class findings {
public:
  void add(const std::string& finding, const std::string& remedy, std::optional<int> rank = {}) {
    const auto [place, is_new] = places_.try_emplace(finding, all_.size());
    if (is_new)
      all_.push_back({{"finding", finding}, {"remedy", remedy}, {"ranks", json::array()}});
    if (rank)
      all_[place->second]["ranks"].push_back(*rank);
  }

  const json& all() const noexcept { return all_; }

private:
  json all_ = json::array();
  std::map<std::string, std::size_t> places_;
};

void judge_rail(const json& rail, findings& failures, findings& advice) {
  const std::string name = rail.at("name");
  if (rail.contains("error"))
    failures.add(fmt::format("{}: {}", name_of(rail), rail.at("error").get<std::string>()),
                 remedy_for_failure(name));
  else if (rail.at("memories").empty())
    advice.add(name_of(rail) + " was not tried, since the time had run out",
               "check fewer rails at a time, with TROUPE_INTERFACE");
  if (rail.at("memories").empty())
    return;
  const json& found = rail.at("memories").front();
  const json& declared = rail.at("declared");
  const auto is_far_above = [](const json& one, const json& other) {
    return one.get<std::uint64_t>() > tolerated_factor * other.get<std::uint64_t>();
  };
  if (is_far_above(found.at("latency"), declared.at("latency")) ||
      is_far_above(declared.at("bandwidth"), found.at("bandwidth")))
    advice.add(name_of(rail) + " is much slower than its driver declares",
               remedy_for_slowness(name));
}

std::string figures_in(const json& figures) {
  return fmt::format("{:>10} {:>12}",
                     describe_latency(std::chrono::nanoseconds{figures.at("latency")}),
                     describe_bandwidth(figures.at("bandwidth")));
}

std::string describe_rails(const json& rails) {
  const auto row = [](const std::string& ranks, std::string_view rail, std::string_view memory,
                      const std::string& rest) {
    return fmt::format("{:<12} {:<20} {:<7} {}\n", ranks, rail, memory, rest);
  };
  std::string text =
      row("ranks", "rail", "memory", fmt::format("{:>23}   {:>23}", "measured", "declared"));
  for (const json& rail : rails) {
    const std::string ranks =
        fmt::format("{} and {}", rail.at("from").get<int>(), rail.at("to").get<int>());
    const std::string name = rail.at("name");
    for (const json& each : rail.at("memories"))
      text += row(ranks, name, each.at("kind").get<std::string>(),
                  figures_in(each) + "   " + figures_in(rail.at("declared")));
    if (rail.contains("error") || rail.at("memories").empty())
      text += row(ranks, name, "", rail.contains("error") ? "FAILED" : "not tried");
  }
  return text;
}

std::string describe_findings(std::string_view heading, const json& all) {
  std::string text = all.empty() ? "" : fmt::format("\n{}\n", heading);
  for (const json& each : all) {
    const std::set<int> ranks = each.at("ranks");
    text += fmt::format(
        "  {}{}\n    remedy: {}\n", ranks.empty() ? "" : protocols::name_ranks(ranks) + ": ",
        each.at("finding").get<std::string>(), each.at("remedy").get<std::string>());
  }
  return text;
}

/// Namespaces of one machine share its name, so the rails tell too.
bool has_stayed_on_one_host(const json& report) {
  const json& ranks = report.at("ranks");
  return std::ranges::all_of(
             ranks,
             [&](const json& each) { return each.at("host") == ranks.front().at("host"); }) &&
         std::ranges::all_of(report.at("rails"),
                             [](const json& each) { return each.at("name") == "shm"; });
}

} // namespace

void judge(json& report) {
  findings failures;
  findings advice;
  for (const json& rank : report.at("ranks")) {
    for (const json& each : rank.at("errors"))
      failures.add(each, remedy_for_failure(""), rank.at("rank").get<int>());
    for (const json& each : rank.at("advice"))
      advice.add(each.at("finding"), each.at("remedy"), rank.at("rank").get<int>());
  }
  for (const json& rail : report.at("rails"))
    judge_rail(rail, failures, advice);
  report["failures"] = failures.all();
  report["advice"] = advice.all();
  report["verdict"] = !failures.all().empty() ? "failed" : advice.all().empty() ? "good" : "slow";
}

std::string describe_report(const json& report) {
  const std::map<std::string, std::string_view> sentences{
      {"good", "all data arrived intact, and nothing is off or slow"},
      {"slow", "all data arrived intact, but see the advice"},
      {"failed", "see the failures"}};
  const std::string verdict = report.at("verdict");
  return fmt::format("{}{}{}{}\nVerdict: {}; {}.\n",
                     report.at("rails").empty() ? "" : describe_rails(report.at("rails")),
                     has_stayed_on_one_host(report)
                         ? "\nNo network was tried. For that, run this as a job on two hosts.\n"
                         : "",
                     describe_findings("Failures", report.at("failures")),
                     describe_findings("Advice", report.at("advice")), verdict,
                     sentences.at(verdict));
}

} // namespace troupe::cli
