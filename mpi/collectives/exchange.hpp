#pragma once

#include "mpi/collectives/blocks.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {

/// A collective that is a set of direct messages, as those between two sides or among neighbours
/// are. Ranks are those that a message on the communicator would name.
class exchange {
public:
  /// It takes the communicator's next turn.
  explicit exchange(communicator& ranks) noexcept;

  /// Messages between two ranks match in order, among those of the same `slot`.
  exchange& send(int rank, const data& block, int slot = 0);
  exchange& receive(int rank, const data& block, int slot = 0);

  // These are for the remote side of an intercommunicator.
  exchange& send_to_all(const data& block);
  exchange& send_to_each(const blocks& all);
  exchange& receive_from_each(const blocks& all);

  /// The tag of slot 0.
  std::uint64_t tag() const noexcept { return tag_; }

  /// Posts all, once every argument has proved right.
  operation start();

private:
  struct transfer {
    int rank;
    std::uint64_t tag;
    layout memory;
  };

  void add(std::vector<transfer>& list, int rank, const data& block, int slot) const;

  const communicator& ranks_;
  std::uint64_t tag_;
  std::vector<transfer> receives_;
  std::vector<transfer> sends_;
  std::optional<layout> for_all_;
};

} // namespace troupe::mpi
