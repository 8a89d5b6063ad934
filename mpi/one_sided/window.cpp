#include "mpi/one_sided/window.hpp"

#include <climits>
#include <cstring>

#include "implementations.hpp"
#include "mpi/collectives/operators.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/environment/memory.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/one_sided/shared_memory.hpp"
#include "mpi/one_sided/update.hpp"

namespace troupe::mpi {
namespace {

std::shared_ptr<window> begin_window(int flavor, MPI_Aint size, MPI_Aint unit,
                                     const hints& given_hints, communicator& parent) {
  if (size < 0)
    refuse(MPI_ERR_SIZE, "the size is {}", size);
  if (unit <= 0 || unit > INT_MAX)
    refuse(MPI_ERR_DISP, "the unit of displacements is {}", unit);
  auto made = make<window>();
  made->ranks = parent.intra().fork("a window of " + parent.label);
  const auto named = [&](const group& ranks, const char* call) {
    return ranks.named(fmt::format("{}, on {}", call, made->ranks->label));
  };
  made->for_fences = named(made->ranks->ranks, "MPI_Win_fence");
  made->for_posts = named(made->ranks->ranks, "MPI_Win_start, until that rank's MPI_Win_post");
  made->for_completions =
      named(made->ranks->ranks, "MPI_Win_wait, until that rank's MPI_Win_complete");
  made->for_locks = named(made->ranks->internal, "MPI_Win_lock, while another rank holds the lock");
  made->flavor = flavor;
  made->size = size;
  made->unit = static_cast<int>(unit);
  made->assertions = {{{"no_locks", "false"},
                       {"accumulate_ordering", "rar,raw,war,waw"},
                       {"accumulate_ops", "same_op_no_op"},
                       {"same_size", "false"},
                       {"same_disp_unit", "false"},
                       {"alloc_shared_noncontig", "false"}}};
  made->assertions.update(given_hints);
  return made;
}

std::size_t allocated_bytes(MPI_Aint size) {
  return static_cast<std::size_t>(sum_of(update_lock_offset(size), update_lock_bytes));
}

/// Whether every rank has the memory of all others mapped. It is a collective of `makers`.
bool can_update_in_place(const window& made, std::span<const window_part> all,
                         const group& makers) {
  const auto has_lock = [&](const window_part& each) {
    return made.flavor == MPI_WIN_FLAVOR_ALLOCATE || each.lock_key.bytes != 0;
  };
  if (std::ranges::none_of(all, has_lock) ||
      std::ranges::any_of(all, [&](const auto& each) { return each.size != 0 && !has_lock(each); }))
    return false;
  // If each rank maps the next that has memory, all share a host.
  auto next = static_cast<std::size_t>(makers.rank());
  do
    next = (next + 1) % all.size();
  while (!has_lock(all[next]));
  int are_mapped = is_mapped(made.ranks->ranks, all[next].key) ? 1 : 0;
  makers.allreduce(value(are_mapped), min).wait();
  return are_mapped != 0;
}

/// Opens the window's memory to the other ranks, and learns of theirs. That is a collective of
/// the parent's, whose revocation must end it.
MPI_Win open_window(window& made, const communicator& parent) try {
  const group& ranks = made.ranks->ranks;
  const group& traffic = made.traffic.emplace(window_traffic(*made.ranks->local));
  const std::span memory{static_cast<std::byte*>(made.base), static_cast<std::size_t>(made.size)};
  made.target = window_target::open(*made.ranks, memory, made.flavor == MPI_WIN_FLAVOR_DYNAMIC);
  if (made.flavor == MPI_WIN_FLAVOR_ALLOCATE)
    made.exposed = ranks.expose(std::span{memory.data(), allocated_bytes(made.size)});
  else if (made.base != nullptr && made.size != 0 && made.flavor != MPI_WIN_FLAVOR_SHARED)
    made.exposed = ranks.expose(wherever(memory));
  if (made.flavor == MPI_WIN_FLAVOR_CREATE && !memory.empty() && is_from_alloc_mem(memory)) {
    made.lock_page = this_process().host.allocate(update_lock_bytes);
    std::ranges::fill(made.lock_page, std::byte{});
    made.exposed_lock = ranks.expose(made.lock_page);
  }
  const window_part mine{made.exposed.key(),
                         made.exposed_lock.key(),
                         reinterpret_cast<std::uintptr_t>(made.base) % 64,
                         made.size,
                         made.unit,
                         traffic.rank()};
  std::vector<window_part> all(static_cast<std::size_t>(ranks.size()));
  const group makers = parent.ranks.named("the creation of " + made.ranks->label);
  makers.allgather(std::span{&mine, 1}, all).wait();
  made.is_updated_by_origins = can_update_in_place(made, all, makers);
  made.touched.resize(all.size());
  auto* next =
      static_cast<std::byte*>(made.flavor == MPI_WIN_FLAVOR_SHARED ? made.memory.get() : nullptr);
  for (int rank = 0; const window_part& each : all) {
    made.origins.emplace_back(*made.ranks, traffic, rank++, each).mapped = next;
    next = next != nullptr ? next + each.size : nullptr;
  }
  return hand_out(made);
} catch (const error&) {
  // It may have succeeded on other ranks, which would wait for this one's answers.
  made.ranks->failures.revoke();
  throw;
}

void give_address(void* result, const void* address) {
  std::memcpy(&out(static_cast<char*>(result), "baseptr"), &address, sizeof address);
}

window_target& dynamic_target(const window& changed) {
  if (changed.flavor != MPI_WIN_FLAVOR_DYNAMIC)
    refuse(MPI_ERR_RMA_FLAVOR, "the window is not from MPI_Win_create_dynamic");
  return *changed.target;
}

} // namespace

void operator_memo::look_up(MPI_Op how, MPI_Datatype type) {
  const auto builtin = builtin_for(how, mpi::find<datatype>(type));
  found_ = builtin ? std::optional{builtin->on_bytes()} : std::nullopt;
  how_ = how;
  type_ = type;
}

window::~window() {
  if (target != nullptr)
    target->close();
}

void* window::predefined_attribute(int key) {
  switch (key) {
  case MPI_WIN_BASE:
    return base;
  case MPI_WIN_SIZE:
    return &size;
  case MPI_WIN_DISP_UNIT:
    return &unit;
  case MPI_WIN_CREATE_FLAVOR:
    return &flavor;
  default:
    return &model;
  }
}

void win_create(void* base, MPI_Aint size, MPI_Aint unit, const hints& given_hints,
                communicator& ranks, MPI_Win& handle) {
  const auto made = begin_window(MPI_WIN_FLAVOR_CREATE, size, unit, given_hints, ranks);
  made->base = base;
  handle = open_window(*made, ranks);
}

void win_allocate(MPI_Aint size, MPI_Aint unit, const hints& given_hints, communicator& ranks,
                  void* result, MPI_Win& handle) {
  const auto made = begin_window(MPI_WIN_FLAVOR_ALLOCATE, size, unit, given_hints, ranks);
  const auto pages = std::make_shared<shared_array<std::byte>>(
      this_process().host.allocate(allocated_bytes(size)));
  made->memory = pages;
  std::memset(pages->data() + update_lock_offset(size), 0, update_lock_bytes);
  give_address(result, made->base = pages->data());
  handle = open_window(*made, ranks);
}

void win_allocate_shared(MPI_Aint size, MPI_Aint unit, const hints& given_hints,
                         communicator& ranks, void* result, MPI_Win& handle) {
  const auto made = begin_window(MPI_WIN_FLAVOR_SHARED, size, unit, given_hints, ranks);
  std::vector<MPI_Aint> sizes(static_cast<std::size_t>(ranks.size()));
  ranks.ranks.allgather(value(size), sizes).wait();
  MPI_Aint total = 0;
  MPI_Aint before = 0;
  for (int rank = 0; const MPI_Aint each : sizes) {
    before = rank++ == ranks.rank() ? total : before;
    total = sum_of(total, each);
  }
  made->memory = map_shared(ranks.ranks, static_cast<std::size_t>(total));
  give_address(result, made->base = moved(made->memory.get(), before));
  handle = open_window(*made, ranks);
}

void win_create_dynamic(const hints& given_hints, communicator& ranks, MPI_Win& handle) {
  handle = open_window(*begin_window(MPI_WIN_FLAVOR_DYNAMIC, 0, 1, given_hints, ranks), ranks);
}

void win_shared_query(window& asked, int rank, MPI_Aint& size, MPI_Aint& unit, void* result) {
  if (asked.flavor == MPI_WIN_FLAVOR_DYNAMIC)
    refuse(MPI_ERR_RMA_FLAVOR, "a dynamic window shares no memory");
  if (rank == MPI_PROC_NULL) {
    const auto first =
        std::ranges::find_if(asked.origins, [](auto& each) { return each.part.size != 0; });
    rank = first != asked.origins.end() ? static_cast<int>(first - asked.origins.begin()) : 0;
  }
  const window_origin& its = asked.origin_for(rank);
  void* const address = rank == asked.ranks->rank() ? asked.base : its.mapped;
  size = address != nullptr ? its.part.size : 0;
  unit = its.part.unit;
  const std::lock_guard lock{asked.mutex};
  const bool is_apart = asked.assertions.value_of("alloc_shared_noncontig") == "true";
  give_address(result, size != 0 || !is_apart ? address : nullptr);
}

void win_attach(window& changed, void* first, MPI_Aint size) {
  if (size < 0)
    refuse(MPI_ERR_SIZE, "the size is {}", size);
  dynamic_target(changed).attach(first, size);
}

void win_detach(window& changed, const void* first) {
  dynamic_target(changed).detach(first);
}

void win_free(MPI_Win& handle) {
  auto& freed = find<window>(handle);
  failure_record& failures = freed.ranks->failures;
  if ((freed.locks != 0 || freed.has_locked_all || freed.is_started || freed.is_posted ||
       freed.has_fenced_accesses) &&
      !failures.is_revoked() && !failures.has_any())
    refuse(MPI_ERR_RMA_SYNC, "the window has an epoch that has not been ended");
  try {
    // Another rank may have yet to lock this one's part.
    freed.ranks->ranks.named("MPI_Win_free, on " + freed.ranks->label).barrier().wait();
  } catch (const error& thrown) {
    if (!is_survivable(thrown))
      throw;
    // Others may still be at work, and this rank will answer them no more.
    failures.revoke();
    for (window_origin& each : freed.origins)
      each.abandon();
  }
  freed.exposed.release().wait();
  freed.exposed_lock.release().wait();
  free_holder<window>(handle);
}

void win_get_group(window& asked, MPI_Group& made) {
  made = hand_out(*asked.ranks->local);
}

void win_set_info(window& changed, const hints& given) {
  const std::lock_guard lock{changed.mutex};
  changed.assertions.update(given);
}

void win_get_info(window& asked, MPI_Info& made) {
  const std::lock_guard lock{asked.mutex};
  made = hand_out(asked.assertions);
}

} // namespace troupe::mpi
