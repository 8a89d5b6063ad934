#include "mpi/communicators/communicator.hpp"

#include <climits>
#include <cstdlib>

#include "implementations.hpp"
#include "mpi/environment/error_codes.hpp"
#include "mpi/environment/process.hpp"

namespace troupe::mpi {
namespace {

constinit std::mutex tables_mutex;

/// Both sides of an intercommunicator must agree on which side comes first.
bool is_local_side_first(const communicator_plan& plan) noexcept {
  return plan.remote == nullptr || plan.local->members.front() < plan.remote->members.front();
}

std::uint64_t id_of(const communicator_plan& plan) noexcept {
  if (plan.remote == nullptr)
    return mix(plan.id, *plan.local);
  return mix(plan.id, *plan.local) + mix(plan.id, *plan.remote);
}

group engine_group(const std::vector<peer>& members, std::uint64_t id, std::string label) {
  const process& running = this_process();
  const std::string name = fmt::format("mpi {:x}", id);
  // The universe's ranks need no list, which makes messages from any source quicker.
  return (members == running.peers ? running.universe.scope(name)
                                   : running.host.make_group(members, name))
      .one_off()
      .named(std::move(label));
}

group both_sides(const communicator_plan& plan, std::string label) {
  std::vector<peer> all = plan.local->members;
  if (plan.remote != nullptr)
    all.insert(is_local_side_first(plan) ? all.end() : all.begin(), plan.remote->members.begin(),
               plan.remote->members.end());
  return engine_group(all, id_of(plan), std::move(label));
}

/// Under `mpiexec` a job is one partition, however many programs it has.
int program_number() {
  if (const char* const given = std::getenv("MPIEXEC_APPNUM"))
    return std::atoi(given);
  const node& host = this_process().host;
  const std::vector<partition> all = host.partitions();
  return static_cast<int>(std::ranges::find(all, host.own_partition().name, &partition::name) -
                          all.begin());
}

/// `MPI_UNIVERSE_SIZE`, or 0 without mpiexec's `-usize`. Any number of ranks can be spawned.
int usable_processes() {
  const char* const given = std::getenv("MPIEXEC_UNIVERSE_SIZE");
  return given != nullptr ? std::atoi(given) : 0;
}

} // namespace

/// The finaliser of SplitMix64.
std::uint64_t mix(std::uint64_t id, std::uint64_t value) noexcept {
  id = id * 0x9e37'79b9'7f4a'7c15 + value + 1;
  id = (id ^ id >> 30) * 0xbf58'476d'1ce4'e5b9;
  id = (id ^ id >> 27) * 0x94d0'49bb'1331'11eb;
  return id ^ id >> 31;
}

std::uint64_t mix(std::uint64_t id, const process_group& members) noexcept {
  for (const peer each : members.members)
    id = mix(id, static_cast<std::uint64_t>(each));
  return id;
}

std::uint64_t mix(std::uint64_t id, std::string_view text) noexcept {
  for (const char letter : text)
    id = mix(id, static_cast<unsigned char>(letter));
  return id;
}

communicator::communicator(const communicator_plan& plan, std::string text)
    : error_owner{kind.null}, id{id_of(plan)}, local{plan.local}, remote{plan.remote},
      label{std::move(text)}, peers{(is_inter() ? remote : local)->size()},
      first_peer{is_inter() && is_local_side_first(plan) ? size() : 0},
      ranks{both_sides(plan, label)}, internal{ranks.scope("internal")
                                                   .named("a collective or "
                                                          "partitioned call of " +
                                                          label)},
      assertions{{{"mpi_assert_no_any_tag", "false"},
                  {"mpi_assert_no_any_source", "false"},
                  {"mpi_assert_exact_length", "false"},
                  {"mpi_assert_allow_overtaking", "false"}}} {
  // No launcher ends this job when a rank of another job fails.
  const process& running = this_process();
  outlives_losses = running.outlives_losses || !running.has_all_of(local->members) ||
                    (is_inter() && !running.has_all_of(remote->members));
  internal.revoke_with(ranks);
  if (is_inter()) {
    own_side = engine_group(local->members, id, "one side of " + label);
    own_side->revoke_with(ranks);
  }
}

communicator::~communicator() {
  if (!place_in_tables)
    return;
  const std::lock_guard lock{tables_mutex};
  tables.handles[*place_in_tables] ^= 1;
  tables.owners[*place_in_tables] = nullptr;
}

void communicator::open_route() {
  const std::size_t place = quick_tables::place_of(handle);
  if (is_inter() || quick_tables::place_of(tables.handles[place]) == place)
    return;
  const std::lock_guard lock{tables_mutex};
  if (tables.owners[place] != nullptr)
    return;
  tables.sizes[place] = static_cast<unsigned>(peers);
  tables.groups[place] = &ranks;
  tables.owners[place] = this;
  tables.handles[place] = handle;
  place_in_tables = place;
}

void* communicator::predefined_attribute(int key) {
  static int tag_limit = INT_MAX;
  static int host = MPI_PROC_NULL;
  static int with_io = MPI_ANY_SOURCE;
  static int is_clock_global = 0;
  static int universe_size = usable_processes();
  static int is_fault_tolerant = this_process().outlives_losses ? 1 : 0;
  static int program = program_number();
  switch (key) {
  case MPI_TAG_UB:
    return &tag_limit;
  case MPI_HOST:
    return &host;
  case MPI_IO:
    return &with_io;
  case MPI_WTIME_IS_GLOBAL:
    return &is_clock_global;
  case MPI_UNIVERSE_SIZE:
    return universe_size > 0 ? &universe_size : nullptr;
  case MPIX_FT:
    return &is_fault_tolerant;
  case MPI_LASTUSEDCODE:
    return &last_used_code();
  default:
    return &program;
  }
}

communicator& communicator::intra() {
  if (is_inter())
    refuse(MPI_ERR_COMM, "it does not take an intercommunicator");
  return *this;
}

communicator& communicator::inter() {
  if (!is_inter())
    refuse(MPI_ERR_COMM, "{} is not an intercommunicator", label);
  return *this;
}

void communicator::refuse_rank(int named, int error_class) const {
  refuse(error_class, "there is no rank {}; {}{} has ranks 0 to {}", named,
         is_inter() ? "the remote side of " : "", label, peers - 1);
}

std::shared_ptr<communicator> communicator::fork(std::string text) {
  auto made = make<communicator>(communicator_plan{next_id(), local, remote}, std::move(text));
  made->shape = shape;
  return made;
}

communicator& communicator::nonblocking() {
  std::call_once(nonblocking_once, [&] {
    // The ids of other children count from 1.
    nonblocking_duplicate = make<communicator>(communicator_plan{mix(id, 0), local, remote}, label);
    nonblocking_duplicate->shape = shape;
    nonblocking_duplicate->ranks =
        nonblocking_duplicate->ranks.named("the non-blocking collectives of " + label);
    nonblocking_duplicate->ranks.revoke_with(ranks);
  });
  return *nonblocking_duplicate;
}

std::shared_ptr<communicator> communicator::make_child(const communicator_plan& plan,
                                                       const char* call) const {
  auto made = make<communicator>(plan, fmt::format("a communicator from {}", call));
  made->inherit_handler(*this);
  return made;
}

void comm_size(communicator& asked, int& size) {
  size = asked.size();
}

void comm_rank(communicator& asked, int& rank) {
  rank = asked.rank();
}

void comm_group(communicator& asked, MPI_Group& made) {
  made = hand_out(*asked.local);
}

void comm_test_inter(communicator& asked, bool& flag) {
  flag = asked.is_inter();
}

void comm_remote_size(communicator& asked, int& size) {
  size = asked.inter().peers;
}

void comm_remote_group(communicator& asked, MPI_Group& made) {
  made = hand_out(*asked.inter().remote);
}

void comm_compare(communicator& one, communicator& other, int& result) {
  if (&one == &other || one.is_inter() != other.is_inter()) {
    result = &one == &other ? MPI_IDENT : MPI_UNEQUAL;
    return;
  }
  // `MPI_IDENT`, `MPI_CONGRUENT`, `MPI_SIMILAR` and `MPI_UNEQUAL` are in ascending order.
  result = std::max({MPI_CONGRUENT, compare(*one.local, *other.local),
                     one.is_inter() ? compare(*one.remote, *other.remote) : MPI_IDENT});
}

void comm_set_info(communicator& changed, const hints& given) {
  const std::lock_guard lock{objects_mutex()};
  changed.assertions.update(given);
}

void comm_get_info(communicator& asked, MPI_Info& made) {
  std::unique_lock lock{objects_mutex()};
  const hints values = asked.assertions;
  lock.unlock();
  made = hand_out(values);
}

void comm_set_name(communicator& changed, std::string_view name) {
  set_name(changed, name);
  // Another thread could be sending on the group that this replaces.
  if (is_multithreaded || name.empty())
    return;
  changed.label = fmt::format("the communicator {:?}", changed.name);
  changed.ranks = changed.ranks.named(changed.label);
}

void comm_free(MPI_Comm& handle) {
  free_holder<communicator>(handle);
}

} // namespace troupe::mpi
