#include "drivers/join/open_session.hpp"

#include <cstdlib>

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "drivers/join/bootstrap.hpp"
#include "drivers/join/gather.hpp"
#include "drivers/join/pmix.hpp"
#include "drivers/join/service.hpp"

namespace troupe::drivers {
namespace {

int number_in(const char* variable) {
  const char* const text = std::getenv(variable);
  int number = 0;
  return text != nullptr && absl::SimpleAtoi(text, &number) ? number : 0;
}

/// Several jobs of one would each compute a wrong answer, so another launcher's ranks refuse.
void refuse_other_launchers() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})
    if (number_in(variable) > 1)
      throw error{
          errc::cannot_join,
          fmt::format("an MPI launcher without PMIx started {} processes ({}); use Troupe's "
                      "mpiexec or troupe run, or give the node an allgather in node_options::job",
                      number_in(variable), variable)};
  // A batch script has the job's variables, but is one process and belongs to no step.
  const bool script =
      std::getenv("SLURM_STEP_ID") == nullptr &&
      (std::getenv("SLURM_GTIDS") != nullptr || std::getenv("SLURM_PROCID") == nullptr) &&
      std::getenv("SLURM_SUBMIT_DIR") != nullptr;
  for (const char* variable : {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"}) {
    if (number_in(variable) > 1 && !script)
      throw error{errc::cannot_join, fmt::format("Slurm started {} tasks ({}), but they cannot "
                                                 "find each other; start them with srun --mpi=pmix",
                                                 number_in(variable), variable)};
    if (number_in(variable) == 1)
      return;
  }
}

std::string invitation_name() {
  const char* const name = std::getenv(protocols::job_variable);
  return name != nullptr ? name : "";
}

job_session invited_or_alone(const protocols::settings& settings) {
  const std::string name = invitation_name();
  job_session place = name.empty() ? std::move(make_job(1).front()) : accept_invitation(name);
  if (settings.partition.empty())
    return place;
  if (place.pass.size == 1)
    place.programs = {own_label(settings.partition)};
  // The other ranks have heard only the launcher's name for it.
  const protocols::partition_table table{place.pass.universe(), place.programs};
  if (const std::string& given = table.of(place.pass.self()).name; given != settings.partition)
    throw error{errc::invalid_setting,
                fmt::format("{} is {:?}, but troupe run has named this program {:?}; use --name",
                            settings.origin_of("partition"), settings.partition, given)};
  return place;
}

} // namespace

bool is_launched(const protocols::settings& settings) {
  return (!settings.join.empty() && settings.job_size) || !invitation_name().empty() || has_pmix();
}

job_session open_session(const protocols::settings& settings, const node_options& options) {
  const bool member =
      !settings.listen.empty() || (!settings.join.empty() && !settings.job_size && !options.job);
  if (member) {
    if (options.job || settings.job_size || settings.rank)
      throw error{errc::invalid_setting,
                  fmt::format("a member of a cluster is a job of one, so {} does not go with {}",
                              settings.origin_of(settings.listen.empty() ? "join" : "listen"),
                              options.job
                                  ? "node_options::job"
                                  : settings.origin_of(settings.rank ? "rank" : "job_size"))};
    return open_service_session(settings, invited_or_alone(settings));
  }
  if (options.job)
    return gather_session(*options.job, {}, own_label(settings.partition), settings);
  if (!settings.join.empty())
    return join_at_address(settings, invited_or_alone(settings));
  if (settings.job_size.value_or(1) > 1 || settings.rank.value_or(0) > 0)
    throw error{errc::invalid_setting,
                fmt::format("{} needs {} too",
                            settings.origin_of(settings.rank ? "rank" : "job_size"),
                            settings.origin_of("join"))};
  if (invitation_name().empty() && has_pmix())
    return join_by_pmix(settings);
  if (invitation_name().empty())
    refuse_other_launchers();
  return invited_or_alone(settings);
}

} // namespace troupe::drivers
