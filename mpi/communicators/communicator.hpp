#pragma once

#include <atomic>
#include <map>
#include <optional>

#include <troupe/group.hpp>

#include "mpi/communicators/process_group.hpp"
#include "mpi/environment/error_handlers.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/fault_tolerance/failure_record.hpp"
#include "mpi/objects/attributes.hpp"
#include "mpi/objects/info.hpp"
#include "mpi/point_to_point/quick_tables.hpp"

namespace troupe::mpi {

class send_buffer;
struct communicator;
struct topology;

/// What all ranks of a new communicator agree on.
struct communicator_plan {
  /// The id and the members name the engine's group, so no process may use that pair twice.
  std::uint64_t id;
  std::shared_ptr<process_group> local;
  std::shared_ptr<process_group> remote = {}; ///< Only an intercommunicator has one.
};

/// Mixes `value` into `id`, alike on every host.
std::uint64_t mix(std::uint64_t id, std::uint64_t value) noexcept;
std::uint64_t mix(std::uint64_t id, const process_group& members) noexcept;
std::uint64_t mix(std::uint64_t id, std::string_view text) noexcept;

/// The high bits of a tag in a communicator's `internal` scope.
enum class internal_tag : std::uint8_t { exchange, leaders, partitioned };

struct communicator : attribute_holder, error_owner {
  static constexpr handle_kind kind{MPI_COMM_NULL, MPI_ERR_COMM, "communicator"};

  /// `text` is the communicator's name in errors and stall reports.
  communicator(const communicator_plan& plan, std::string text);

  ~communicator() override;

  /// Enters the communicator in `tables`, for the paths of quick.hpp, if its place there is free.
  void open_route();

  void note(failure& thrown) override { failures.note(thrown); }
  void* predefined_attribute(int key) override;

  int rank() const noexcept { return local->rank; }
  int size() const noexcept { return local->size(); }
  bool is_inter() const noexcept { return remote != nullptr; }

  /// Refuses an intercommunicator.
  communicator& intra();

  /// Refuses an intracommunicator.
  communicator& inter();

  /// The rank in `ranks` of the peer that a call names. Refuses a wrong rank with `error_class`.
  int peer_at(int named, int error_class = MPI_ERR_RANK) const {
    if (static_cast<unsigned>(named) >= static_cast<unsigned>(peers)) [[unlikely]]
      refuse_rank(named, error_class);
    return first_peer + named;
  }

  [[noreturn, gnu::cold, gnu::noinline]] void refuse_rank(int named, int error_class) const;

  /// The id of the next communicator that all ranks make from this communicator.
  std::uint64_t next_id() noexcept { return mix(id, ++children); }

  /// A duplicate for the library's own use, with no attributes. It counts as a collective call, but
  /// does not wait.
  std::shared_ptr<communicator> fork(std::string text);

  /// The duplicate on which non-blocking collectives run. They never match blocking ones, and
  /// programs rely on other MPIs letting ranks start the two kinds in different orders.
  communicator& nonblocking();

  /// A communicator for the user, which inherits the error handler.
  std::shared_ptr<communicator> make_child(const communicator_plan& plan, const char* call) const;

  static std::uint64_t tag_for(internal_tag use, std::uint64_t number) noexcept {
    return std::uint64_t{static_cast<std::uint8_t>(use)} << 62 | (number << 2 >> 2);
  }

  std::uint64_t id;
  std::shared_ptr<process_group> local;
  std::shared_ptr<process_group> remote;
  std::string label;
  int peers;      ///< The ranks that a message can name: those of the remote side, if there is one.
  int first_peer; ///< Where they start in `ranks`.
  group ranks;    ///< For users' messages, and collectives. It has both sides.
  group internal; ///< The same ranks, for the library's own messages.
  std::optional<group> own_side; ///< Of an intercommunicator.
  std::shared_ptr<const topology> shape;
  bool outlives_losses = false; ///< Whether this process may go on when one of its ranks fails.

  // Only collective calls touch these five, and the application orders those.
  std::uint64_t children = 0;
  std::uint64_t exchanges = 0;
  std::uint64_t shrinks = 0;       ///< Apart from `children`, which a failure may leave unequal.
  troupe::counts sent_counts = {}; ///< Scratch space, which saves each call an allocation.
  troupe::counts received_counts = {};

  std::optional<std::size_t> place_in_tables;
  std::once_flag nonblocking_once;
  std::shared_ptr<communicator> nonblocking_duplicate;
  failure_record failures{*this};

  // Under `objects_mutex`.
  hints assertions;
  std::shared_ptr<send_buffer> attached;
  /// Counts `MPI_Comm_create_group` and partitioned requests, by a hash of their arguments.
  std::map<std::uint64_t, std::uint64_t> counts;
};

/// Does what `MPI_Comm_split` does, on behalf of `call`. Null for the color `MPI_UNDEFINED`.
std::shared_ptr<communicator> split(communicator& parent, int color, int key, const char* call);

inline MPI_Comm hand_out(const std::shared_ptr<communicator>& made) {
  return made != nullptr ? hand_out(*made) : MPI_COMM_NULL;
}

} // namespace troupe::mpi
