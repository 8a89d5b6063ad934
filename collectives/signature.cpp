#include "collectives/signature.hpp"

#include <fmt/format.h>

#include "collectives/algorithm.hpp"

namespace troupe {

std::string_view to_string(collective_kind kind) noexcept {
  constexpr std::array<std::string_view, collectives::kind_count> names{
      "barrier",  "waitall",    "broadcast", "scatter",        "gather",      "allgather",
      "alltoall", "reduce",     "allreduce", "reduce_scatter", "scan",        "scatterv",
      "gatherv",  "allgatherv", "alltoallv", "split",          "load_driver", "exscan"};
  const auto index = static_cast<std::size_t>(kind);
  return index < names.size() ? names[index] : "an unknown collective";
}

namespace collectives {
namespace {

std::string type_of(const signature& sign) {
  constexpr std::array<std::string_view, 8> families{"", "int", "uint", "float", "bfloat"};
  if (sign.type == 0)
    return fmt::format("elements of {} bytes", sign.element);
  return fmt::format("{}{}", families[sign.type >> 4 & 7], sign.type % 16 * 8);
}

std::string_view operator_of(const signature& sign) {
  constexpr std::array<std::string_view, 8> names{"none", "sum",     "product", "min",
                                                  "max",  "bit_and", "bit_or",  "bit_xor"};
  if (sign.how < names.size())
    return names[sign.how];
  return sign.how == signature::own_function ? "a function" : "a commutative function";
}

std::string_view algorithm_of(const signature& sign) {
  const std::size_t index = sign.algorithm - std::size_t{1};
  return index < algorithms().size() ? algorithms()[index]->name : "none forced";
}

bool counts_blocks(collective_kind kind) {
  using enum collective_kind;
  return kind == scatter || kind == gather || kind == allgather || kind == alltoall ||
         kind == split;
}

} // namespace

std::string describe(const signature& sign) {
  using enum collective_kind;
  std::string text{to_string(sign.kind)};
  if (sign.bytes != 0 && sign.kind != split)
    text += fmt::format(" of {} bytes{}", sign.bytes, counts_blocks(sign.kind) ? " a rank" : "");
  if (has_root(sign.kind))
    text += fmt::format(" with root {}", sign.root);
  return text;
}

std::string difference(int one, const signature& its, int other, const signature& theirs) {
  if (other < one)
    return difference(other, theirs, one, its);
  const auto sentence = [&](std::string_view topic, auto value_of) {
    return fmt::format("ranks disagree on the {}: rank {} has {}, but rank {} has {}", topic, one,
                       value_of(its), other, value_of(theirs));
  };
  if (its.kind != theirs.kind)
    return sentence("call", [](const signature& sign) { return to_string(sign.kind); });
  if (its.root != theirs.root)
    return sentence("root", [](const signature& sign) { return sign.root; });
  if (its.how != theirs.how)
    return sentence("operator", operator_of);
  if (its.element != theirs.element ||
      (its.type != theirs.type && its.type != 0 && theirs.type != 0))
    return sentence("type", type_of);
  if (its.bytes != theirs.bytes)
    return sentence("size",
                    [](const signature& sign) { return fmt::format("{} bytes", sign.bytes); });
  if (its.algorithm != theirs.algorithm)
    return sentence("algorithm", algorithm_of);
  return fmt::format("ranks {} and {} disagree on the counts", one, other);
}

std::string count_difference(int giver, std::uint64_t given, int taker, std::uint64_t taken) {
  return fmt::format("ranks disagree on a count: rank {} gives {} bytes, but rank {} takes {}",
                     giver, given, taker, taken);
}

task task_of(const signature& sign, const team& ranks) {
  using enum collective_kind;
  task job{sign.kind, ranks, sign.root, sign.bytes};
  if (counts_blocks(sign.kind))
    job.bytes *= static_cast<std::uint64_t>(ranks.size);
  if (sign.kind == barrier || sign.kind == load_driver)
    job.kind = allreduce;
  else if (sign.kind == waitall)
    job.kind = reduce;
  else if (sign.kind == allgatherv || sign.kind == split)
    job.kind = allgather;
  if (sign.how != 0)
    job.element = sign.element != 0 ? sign.element : sign.type % 16;
  job.commutes = sign.how != signature::own_function;
  job.blocks = job.out_blocks = {job.bytes, job.element, ranks.size};
  return job;
}

task sample_of(const signature& sign) {
  static const levels two_pairs{{0, 0, 1, 1}, 2, 2, true};
  return task_of(sign, {4, 0, {}, {}, &two_pairs});
}

forced_algorithms parse_forced(std::span<const std::string> entries, std::string_view origin) {
  forced_algorithms forced{};
  std::uint8_t for_all = 0;
  for (const std::string_view entry : entries) {
    const std::size_t colon = entry.find_first_of(":=");
    const std::string_view name = entry.substr(colon + 1);
    const std::uint8_t number = number_of(name);
    if (number == 0)
      throw error{errc::invalid_setting,
                  fmt::format("{} names the algorithm {:?}, but there are only {}", origin, name,
                              algorithm_names())};
    if (colon == std::string_view::npos) {
      for_all = number;
      continue;
    }
    std::size_t kind = 0;
    while (kind < kind_count &&
           to_string(static_cast<collective_kind>(kind)) != entry.substr(0, colon))
      ++kind;
    if (kind == kind_count)
      throw error{errc::invalid_setting, fmt::format("{} names {:?}, which is not a collective",
                                                     origin, entry.substr(0, colon))};
    const task sample = sample_of({static_cast<collective_kind>(kind)});
    if (!algorithms()[number - 1]->cost(sample))
      throw error{errc::invalid_setting, fmt::format("{} has {:?}, but that collective has only {}",
                                                     origin, entry, algorithm_names(&sample))};
    forced[kind] = number;
  }
  for (std::size_t kind = 0; for_all != 0 && kind < kind_count; ++kind)
    if (forced[kind] == 0 &&
        algorithms()[for_all - 1]->cost(sample_of({static_cast<collective_kind>(kind)})))
      forced[kind] = for_all;
  return forced;
}

std::string algorithm_names(const task* job) {
  std::vector<std::string_view> names;
  for (const algorithm* each : algorithms())
    if (job == nullptr || each->cost(*job))
      names.push_back(each->name);
  return fmt::to_string(fmt::join(names, ", "));
}

} // namespace collectives
} // namespace troupe
