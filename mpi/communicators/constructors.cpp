// Ranks name a new communicator by counting their calls on its parent, so most constructors send no
// message, and none has to agree on a free context.

#include "implementations.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/point_to_point/messages.hpp"
#include "mpi/point_to_point/request.hpp"

namespace troupe::mpi {
namespace {

struct split_choice {
  int color;
  int key;
};

/// The members of `side` that have chosen `color`, by their keys.
std::vector<peer> chosen_of(const process_group& side, std::span<const split_choice> choices,
                            int color) {
  std::vector<std::size_t> ranks;
  for (std::size_t rank = 0; rank < side.members.size(); ++rank)
    if (choices[rank].color == color)
      ranks.push_back(rank);
  std::ranges::stable_sort(ranks, {}, [&](std::size_t rank) { return choices[rank].key; });
  std::vector<peer> members(ranks.size());
  std::ranges::transform(ranks, members.begin(),
                         [&](std::size_t rank) { return side.members[rank]; });
  return members;
}

/// The id for the next call with `call_hash`. All ranks of such calls make them in the same order.
std::uint64_t count_call(std::map<std::uint64_t, std::uint64_t>& counts, std::uint64_t call_hash) {
  const std::lock_guard lock{objects_mutex()};
  return mix(call_hash, ++counts[call_hash]);
}

MPI_Comm make_from_groups(std::string_view tag, communicator_plan plan, const hints& given_hints,
                          error_handler& handler, const char* call) {
  static auto& counts = *new std::map<std::uint64_t, std::uint64_t>;
  if (plan.local->rank == MPI_UNDEFINED)
    refuse(MPI_ERR_GROUP, "the calling process is not in the group");
  const std::uint64_t named = mix(0, tag);
  plan.id = count_call(counts, mix(named, *plan.local) +
                                   (plan.remote != nullptr ? mix(named, *plan.remote) : 0));
  const auto made = make<communicator>(plan, fmt::format("a communicator from {}", call));
  set_error_handler(*made, handler);
  made->assertions.update(given_hints);
  return hand_out(made);
}

void require_disjoint(const process_group& local, const process_group& remote) {
  const std::vector<int> ranks = local.ranks_of(remote);
  if (remote.size() == 0 || std::ranges::count(ranks, MPI_UNDEFINED) != remote.size())
    refuse(MPI_ERR_COMM,
           "the two sides of an intercommunicator must have ranks, and none in common");
}

/// Returns what the other side's leader has given.
template <class Value>
std::vector<Value> swap_with_leader(std::span<const Value> mine, MPI_Comm bridge, int leader,
                                    int tag) {
  const auto& over = find<communicator>(bridge);
  const int other = over.peer_at(leader);
  const std::uint64_t marked = communicator::tag_for(internal_tag::leaders, sent_tag(tag));
  auto theirs = over.internal.recv_new<std::vector<Value>>(other, marked);
  over.internal.send(other, marked, mine).wait();
  return theirs.take();
}

} // namespace

std::shared_ptr<communicator> split(communicator& parent, int color, int key, const char* call) {
  if (color < 0 && color != MPI_UNDEFINED)
    refuse(MPI_ERR_ARG, "the color is {}, but must be MPI_UNDEFINED or not negative", color);
  const split_choice mine{color, key};
  std::vector<split_choice> all(static_cast<std::size_t>(parent.ranks.size()));
  communicator_plan plan{parent.next_id(), {}};
  parent.ranks.allgather(std::span{&mine, 1}, all).wait();
  if (color == MPI_UNDEFINED)
    return nullptr;
  const auto from = [&](int first) {
    return std::span{all}.subspan(static_cast<std::size_t>(first));
  };
  plan.local =
      make_group(chosen_of(*parent.local, from(parent.ranks.rank() - parent.rank()), color));
  if (parent.is_inter())
    plan.remote = make_group(chosen_of(*parent.remote, from(parent.first_peer), color));
  return parent.is_inter() && plan.remote->size() == 0 ? nullptr : parent.make_child(plan, call);
}

void comm_dup_with_info(communicator& parent, const hints& given_hints, MPI_Comm& made) {
  made = MPI_COMM_NULL;
  parent.failures.require_unrevoked();
  const auto copy =
      parent.make_child({parent.next_id(), parent.local, parent.remote}, "MPI_Comm_dup");
  copy->shape = parent.shape;
  copy->assertions.update(given_hints);
  copy_attributes(parent, *copy);
  made = hand_out(copy);
}

void comm_dup(communicator& parent, MPI_Comm& made) {
  comm_dup_with_info(parent, {}, made);
}

operation start_dup_with_info(communicator& parent, const hints& given_hints, MPI_Comm& made) {
  comm_dup_with_info(parent, given_hints, made);
  return {};
}

operation start_dup(communicator& parent, MPI_Comm& made) {
  return start_dup_with_info(parent, {}, made);
}

void comm_create(communicator& parent, process_group& members, MPI_Comm& made) {
  parent.local->require_ranks_of(members, "communicator");
  parent.failures.require_unrevoked();
  const bool is_member = members.rank != MPI_UNDEFINED;
  if (parent.is_inter()) {
    made = hand_out(split(parent, is_member ? 0 : MPI_UNDEFINED, members.rank, "MPI_Comm_create"));
    return;
  }
  const communicator_plan plan{parent.next_id(), share(members)};
  made = hand_out(is_member ? parent.make_child(plan, "MPI_Comm_create") : nullptr);
}

void comm_create_group(communicator& parent, process_group& members, int tag, MPI_Comm& made) {
  const std::uint64_t tagged = mix(~parent.id, sent_tag(tag));
  parent.intra().local->require_ranks_of(members, "communicator");
  made = MPI_COMM_NULL;
  parent.failures.require_unrevoked();
  if (members.rank == MPI_UNDEFINED)
    return;
  const std::uint64_t id = count_call(parent.counts, mix(tagged, members));
  made = hand_out(parent.make_child({id, share(members)}, "MPI_Comm_create_group"));
}

void comm_create_from_group(process_group& members, std::string_view tag, const hints& given_hints,
                            error_handler& handler, MPI_Comm& made) {
  made = members.size() == 0 ? MPI_COMM_NULL
                             : make_from_groups(tag, {0, share(members)}, given_hints, handler,
                                                "MPI_Comm_create_from_group");
}

void comm_split(communicator& parent, int color, int key, MPI_Comm& made) {
  made = MPI_COMM_NULL;
  made = hand_out(split(parent, color, key, "MPI_Comm_split"));
}

void comm_split_type(communicator& parent, int type, int key, const hints& given_hints,
                     MPI_Comm& made) {
  constexpr int last_type = MPI_COMM_TYPE_HW_UNGUIDED + 2; // MPICH has two more.
  if (type != MPI_UNDEFINED && (type < MPI_COMM_TYPE_SHARED || type > last_type))
    refuse(MPI_ERR_ARG, "there is no split type {}", type);
  const group host = parent.ranks.split_by_host().take();
  const bool is_by_host =
      type == MPI_COMM_TYPE_SHARED ||
      (type == MPI_COMM_TYPE_HW_UNGUIDED
           ? host.size() < parent.ranks.size()
           : type != MPI_UNDEFINED &&
                 given_hints.value_of("mpi_hw_resource_type") == "mpi_shared_memory");
  const std::vector<peer> all = parent.ranks.peers();
  const auto first = static_cast<int>(std::ranges::find(all, host.peer_of(0)) - all.begin());
  made = hand_out(split(parent, is_by_host ? first : MPI_UNDEFINED, key, "MPI_Comm_split_type"));
}

void intercomm_create(communicator& local, int leader, MPI_Comm bridge, int remote_leader, int tag,
                      MPI_Comm& made) {
  made = MPI_COMM_NULL;
  local.intra().peer_at(leader);
  const std::uint64_t id = local.next_id();
  std::vector<std::uint64_t> mine{id};
  for (const peer each : local.local->members)
    mine.push_back(static_cast<std::uint64_t>(each));
  std::vector<std::uint64_t> theirs;
  std::exception_ptr thrown;
  try {
    if (local.rank() == leader)
      theirs = swap_with_leader<std::uint64_t>(mine, bridge, remote_leader, tag);
  } catch (const std::exception&) {
    thrown = std::current_exception();
  }
  std::uint64_t length = theirs.size();
  local.ranks.broadcast(leader, value(length)).wait();
  if (thrown != nullptr)
    std::rethrow_exception(thrown);
  if (length == 0)
    refuse(MPI_ERR_OTHER, "the leader, rank {}, has failed to meet the other side's", leader);
  theirs.resize(length);
  local.ranks.broadcast(leader, theirs).wait();
  std::vector<peer> members(length - 1);
  std::transform(theirs.begin() + 1, theirs.end(), members.begin(),
                 [](std::uint64_t each) { return peer{each}; });
  const communicator_plan plan{id + theirs.front(), local.local, make_group(std::move(members))};
  require_disjoint(*plan.local, *plan.remote);
  // Ranks of different jobs may never have heard of each other.
  if (!this_process().has_all_of(plan.local->members) ||
      !this_process().has_all_of(plan.remote->members))
    local.ranks.merge(
        [&](auto bytes) { return swap_with_leader(bytes, bridge, remote_leader, tag); },
        plan.local->members.front() < plan.remote->members.front(), leader);
  made = hand_out(local.make_child(plan, "MPI_Intercomm_create"));
}

/// Both sides know both groups, so the leaders have nothing to do.
void intercomm_create_from_groups(process_group& local, int /*leader*/, process_group& remote,
                                  int /*remote_leader*/, std::string_view tag,
                                  const hints& given_hints, error_handler& handler,
                                  MPI_Comm& made) {
  made = MPI_COMM_NULL;
  if (local.size() == 0 || remote.size() == 0)
    return;
  require_disjoint(local, remote);
  made = make_from_groups(tag, {0, share(local), share(remote)}, given_hints, handler,
                          "MPI_Intercomm_create_from_groups");
}

void intercomm_merge(communicator& parent, bool is_high, MPI_Comm& made) {
  parent.inter();
  made = MPI_COMM_NULL;
  const char mine = is_high ? 1 : 0;
  std::vector<char> all(static_cast<std::size_t>(parent.ranks.size()));
  parent.ranks.allgather(std::span{&mine, 1}, all).wait();
  std::vector<peer> members = parent.ranks.peers();
  const int second = parent.first_peer != 0 ? parent.first_peer : parent.peers;
  if (all.front() > all.back())
    std::rotate(members.begin(), members.begin() + second, members.end());
  made = hand_out(
      parent.make_child({parent.next_id(), make_group(std::move(members))}, "MPI_Intercomm_merge"));
}

} // namespace troupe::mpi
