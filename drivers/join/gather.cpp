#include "drivers/join/gather.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>

#include <fmt/format.h>
#include <sodium.h>

#include "drivers/cpu_quota.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/join/listening.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
namespace {

/// What each rank says first. It has this size, and starts with the version, in every version.
struct greeting {
  std::uint32_t version;
  std::int32_t rank;
  std::uint64_t machine;
  std::uint64_t host;
  std::uint64_t processors; ///< Identifies the set on which it may run.
  protocols::peer_id first; ///< Only rank 0's is used, as with `salt`.
  job_key salt;
};

/// What each rank of a job that spans hosts says next.
struct introduction {
  protocols::program_label label;
  contact at;
};

std::uint64_t digest(std::span<const std::byte> bytes) {
  std::array<std::uint64_t, 2> hash{};
  ::crypto_generichash(reinterpret_cast<unsigned char*>(hash.data()), sizeof hash,
                       reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), nullptr,
                       0);
  return hash[0];
}

std::uint64_t machine_identity() {
  std::string boot;
  if (!(std::ifstream{"/proc/sys/kernel/random/boot_id"} >> boot))
    throw error{errc::cannot_join, "cannot tell hosts apart without /proc; mount it"};
  return digest(std::as_bytes(std::span{boot}));
}

std::uint64_t processors_identity() {
  const affinity_mask allowed = own_affinity();
  return digest(std::as_bytes(std::span{allowed}));
}

template <class Record>
std::vector<Record> gather(const job_exchange& with, const Record& mine) {
  static_assert(std::has_unique_object_representations_v<Record>, "padding would leak memory");
  std::vector<Record> all(static_cast<std::size_t>(with.size));
  with.allgather(std::as_bytes(std::span{&mine, 1}), std::as_writable_bytes(std::span{all}));
  return all;
}

void check_greetings(const std::vector<greeting>& all) {
  for (int rank = 0; const greeting& each : all) {
    if (each.rank != rank || each.version == 0)
      throw error{errc::cannot_join,
                  fmt::format("the allgather did not put the part of rank {} in its place", rank)};
    if (each.version != protocols::wire_version)
      throw error{errc::cannot_join, fmt::format("rank {} has wire version {}, but this one has {}",
                                                 rank, each.version, protocols::wire_version)};
    ++rank;
  }
}

} // namespace

std::uint64_t host_identity() {
  const std::uint64_t machine = machine_identity();
  struct stat facts {};
  checked(::stat("/proc/thread-self/ns/net", &facts), "cannot identify the network namespace");
  return machine ^ facts.st_ino;
}

job_session gather_session(const job_exchange& with, const job_key& secret,
                           const protocols::program_label& label,
                           const protocols::settings& settings) {
  if (!with.allgather || with.size > protocols::max_job_size || with.rank < 0 ||
      with.rank >= with.size)
    throw error{
        errc::invalid_argument,
        fmt::format("a job needs an allgather, 1 to {} ranks and a rank below their number, "
                    "but this is rank {} of {}",
                    protocols::max_job_size, with.rank, with.size)};
  checked(::sodium_init(), "cannot start libsodium");
  greeting mine{protocols::wire_version,
                with.rank,
                machine_identity(),
                host_identity(),
                processors_identity(),
                {},
                {}};
  mine.first = fresh_identity();
  ::randombytes_buf(mine.salt.data(), mine.salt.size());
  const std::vector<greeting> all = gather(with, mine);
  check_greetings(all);

  job_session place{{protocols::wire_version, with.rank, with.size, 0, all[0].first, {}}};
  ::crypto_auth(place.pass.key.data(), all[0].salt.data(), all[0].salt.size(), secret.data());
  place.neighbours = static_cast<int>(std::ranges::count(all, mine.machine, &greeting::machine));
  place.local_rank = static_cast<int>(
      std::ranges::count(all.begin(), all.begin() + with.rank, mine.machine, &greeting::machine));
  place.shares_processors =
      std::ranges::count_if(all, [&](const greeting& each) {
        return each.machine == mine.machine && each.processors == mine.processors;
      }) > allowed_processors();
  if (with.size > 1)
    place.listeners.push_back(listen_as(place.pass.self()));
  if (std::ranges::count(all, mine.host, &greeting::host) == with.size) {
    // Nobody may call before everybody listens.
    place.programs = gather(with, label);
  } else {
    const contact reachable = listen_on_network(place.listeners, settings);
    for (const introduction& each : gather(with, introduction{label, reachable})) {
      place.programs.push_back(each.label);
      place.contacts.push_back(each.at);
    }
  }
  return place;
}

} // namespace troupe::drivers
