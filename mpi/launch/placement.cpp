// Which ranks run on which host, and the arguments of each host's troupe run.

#include <fmt/format.h>

#include "mpi/launch/job.hpp"

namespace troupe::mpi::launch {
namespace {

constexpr int most_ranks = 1 << 20;

/// A host that is listed again gains slots. If no host has any, they share the ranks evenly.
std::vector<host> merged(const std::vector<host>& listed, int ranks_per_host) {
  std::vector<host> all;
  std::map<std::string, std::size_t> places;
  for (const host& each : listed) {
    const auto [place, is_new] =
        places.emplace(is_local(each.name) ? "localhost" : each.name, all.size());
    if (is_new)
      all.push_back({each.name, 0});
    int& slots = all[place->second].slots;
    slots = ranks_per_host != 0 ? ranks_per_host : slots + std::max(each.slots, 1);
    slots = std::min(slots, most_ranks);
  }
  return all;
}

std::int64_t slots_of(const std::vector<host>& hosts) {
  std::int64_t total = 0;
  for (const host& each : hosts)
    total += each.slots;
  return total;
}

/// Fills the hosts in turn, and goes round again for any more. The result is a host for each rank,
/// with each host's together.
std::vector<std::string> assign_hosts(const std::vector<host>& hosts, std::int64_t ranks) {
  if (ranks > most_ranks)
    throw usage_error{fmt::format("a job has up to {} ranks, and not {}", most_ranks, ranks)};
  std::vector<std::string> by_rank;
  const std::int64_t rounds = ranks / std::max<std::int64_t>(slots_of(hosts), 1);
  std::int64_t rest = ranks - rounds * slots_of(hosts);
  for (const host& each : hosts) {
    const std::int64_t more = std::min<std::int64_t>(rest, each.slots);
    rest -= more;
    by_rank.insert(by_rank.end(), static_cast<std::size_t>(rounds * each.slots + more), each.name);
  }
  return by_rank;
}

void add_program(std::vector<std::string>& arguments, const job& whole, std::size_t number,
                 int ranks) {
  const program& wanted = whole.programs[number];
  if (!arguments.empty())
    arguments.emplace_back(":");
  // One name makes all programs one world.
  arguments.insert(arguments.end(), {"-n", std::to_string(ranks)});
  if (whole.programs.size() > 1)
    arguments.insert(arguments.end(), {"--name", "mpi"});
  if (whole.programs.size() > 1 || !wanted.folder.empty() || !wanted.variables.empty()) {
    arguments.insert(arguments.end(), {"env", "-C", wanted.folder.empty() ? "." : wanted.folder,
                                       fmt::format("MPIEXEC_APPNUM={}", number)});
    for (const auto& [name, value] : wanted.variables)
      arguments.push_back(fmt::format("{}={}", name, value));
    // env would take such a path for one more variable.
    if (wanted.command.front().find('=') != std::string::npos)
      arguments.insert(arguments.end(), {"sh", "-c", R"(exec "$0" "$@")"});
  }
  arguments.insert(arguments.end(), wanted.command.begin(), wanted.command.end());
}

} // namespace

std::pair<std::vector<host_share>, int> place_ranks(const job& wanted) {
  const auto hosts_in = [&](const std::vector<host>& listed) {
    return merged(listed.empty() ? std::vector<host>{{"localhost"}} : listed,
                  wanted.ranks_per_host);
  };
  const auto ranks_of = [&](const program& each) {
    if (each.ranks != 0 || (each.hosts.empty() && wanted.programs.size() > 1))
      return std::int64_t{std::max(each.ranks, 1)};
    return slots_of(hosts_in(each.hosts.empty() ? wanted.hosts : each.hosts));
  };
  std::int64_t shared = 0;
  for (const program& each : wanted.programs)
    shared += each.hosts.empty() ? ranks_of(each) : 0;
  const std::vector<std::string> common = assign_hosts(hosts_in(wanted.hosts), shared);
  auto next = common.begin();
  std::vector<host_share> shares;
  int rank = 0;
  for (std::size_t number = 0; const program& each : wanted.programs) {
    const std::vector<std::string> hosts = each.hosts.empty()
                                               ? std::vector(next, next + ranks_of(each))
                                               : assign_hosts(hosts_in(each.hosts), ranks_of(each));
    next += each.hosts.empty() ? std::ssize(hosts) : 0;
    for (auto first = hosts.begin(); first != hosts.end();) {
      const auto last =
          std::find_if(first, hosts.end(), [&](auto& name) { return name != *first; });
      if (shares.empty() ||
          (shares.back().host != *first && !(is_local(shares.back().host) && is_local(*first))))
        shares.push_back({*first, rank});
      add_program(shares.back().arguments, wanted, number, static_cast<int>(last - first));
      rank += static_cast<int>(last - std::exchange(first, last));
    }
    ++number;
  }
  return {shares, rank};
}

} // namespace troupe::mpi::launch
